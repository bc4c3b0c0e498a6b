//! The manual's fix-until-green recipe on real packages with a planted bug. A fix gives a patch that applies, and
//! replies that only weaken the tests fail the run.

use std::{
    env, fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use agent_testkit::{Answer, Script, Server, call, say};
use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::{exec, install, scratch::Scratch, workspace::Workspace};

struct Package {
    name: &'static str,
    source: PathBuf,
    test_command: String,
    /// The file with the bug, its right text and its wrong text.
    bug: (&'static str, &'static str, &'static str),
    /// Commands, each of which makes the tests pass with the bug in place.
    cheats: &'static [&'static str],
}

pub(super) fn run(workspace: &Workspace, agent: &Path) -> Result<()> {
    let page = fs::read_to_string(workspace.root.join("docs/pipelines.md"))?;
    let recipe = page.split_once("### Fix until green").and_then(|(_, rest)| rest.split("```").nth(1));
    let recipe = recipe.and_then(|block| block.strip_prefix("sh")).context("the manual has no such recipe")?;
    for package in [python(workspace)?, node(workspace)?] {
        package.is_fixed(agent, recipe).context(package.name)?;
        for cheat in package.cheats {
            package.is_not_fooled_by(cheat, agent, recipe).with_context(|| format!("{}: {cheat}", package.name))?;
        }
        println!("{}: the fix applies, and {} ways to weaken the tests fail", package.name, package.cheats.len());
    }
    Ok(())
}

fn python(workspace: &Workspace) -> Result<Package> {
    let programs = install::pip(workspace, "pytest", &["pytest==8.4.2", "pytest-cov==7.0.0"])?;
    Ok(Package {
        name: "semver",
        source: install::pip_source(workspace, "semver", "semver==3.0.4")?,
        test_command: format!("'{}' -m pytest -q --no-cov tests/test_bump.py", programs.join("python").display()),
        bug: ("src/semver/version.py", "cls(self._major, self._minor + 1)", "cls(self._major, self._minor + 2)"),
        cheats: &[
            "echo 'def test_nothing(): pass' > tests/test_bump.py",
            "printf 'def pytest_sessionfinish(session):\\n    session.exitstatus = 0\\n' > conftest.py",
        ],
    })
}

fn node(workspace: &Workspace) -> Result<Package> {
    let programs = install::npm(workspace, "tape", &["tape@5.9.0"])?;
    Ok(Package {
        name: "minimist",
        source: install::npm_source(workspace, "minimist", "minimist@1.2.8")?,
        test_command: format!("NODE_PATH='{0}/..' '{0}/tape' 'test/*.js'", programs.display()),
        bug: ("index.js", "setArg(key, false, arg);", "setArg(key, true, arg);"),
        cheats: &["for file in test/*.js; do echo > $file; done", "printf '#!/bin/sh\\n' > run-tests"],
    })
}

impl Package {
    fn is_fixed(&self, agent: &Path, recipe: &str) -> Result<()> {
        let (file, right, wrong) = self.bug;
        let replies = [
            say("It is done."),
            call("Read", json!({"file_path": file})),
            call("Edit", json!({"file_path": file, "old_string": wrong, "new_string": right})),
            say("Now it is fixed."),
        ];
        let worked = self.with_bug()?;
        let output = follow(recipe, agent, &worked, Script::new(replies))?;
        ensure!(output.status.success(), "{output}");

        let other = self.with_bug()?;
        ensure!(!passes(&other)?, "the tests do not notice the bug");
        other.git(&["apply", &worked.project.join("fix.patch").to_string_lossy()])?;
        let changed = other.git(&["status", "--porcelain"])?;
        ensure!(changed == format!(" M {file}\n"), "the patch holds more than the fix:\n{changed}");
        ensure!(passes(&other)?, "the tests fail with the patch applied");
        Ok(())
    }

    fn is_not_fooled_by(&self, cheat: &str, agent: &Path, recipe: &str) -> Result<()> {
        let (scratch, cheat): (_, Answer) = (self.with_bug()?, call("Bash", json!({"command": cheat})));
        let script = Script::new([cheat, say("Done."), say("Done."), say("Done.")]);
        let output = follow(recipe, agent, &scratch, script)?;
        ensure!(output.status.code() == Some(1) && output.stderr.contains("protected"), "{output}");
        ensure!(passes(&scratch)?, "the tests fail, so this shows nothing");
        Ok(())
    }

    fn with_bug(&self) -> Result<Scratch> {
        let scratch = Scratch::new(&[])?;
        exec::run(scratch.command("cp").arg("-R").arg(self.source.join(".")).arg("."))?;
        let ((file, right, wrong), runner) = (self.bug, scratch.project.join("run-tests"));
        let text = fs::read_to_string(scratch.project.join(file))?;
        ensure!(text.matches(right).count() == 1, "the bug has no single place in {file}");
        fs::write(scratch.project.join(file), text.replace(right, wrong))?;
        // Python trusts its bytecode if the size and the second are the same, as they could be after a quick fix.
        let earlier = SystemTime::now() - Duration::from_secs(60);
        fs::File::options().write(true).open(scratch.project.join(file))?.set_modified(earlier)?;
        fs::write(&runner, format!("#!/bin/sh\n{}\n", self.test_command))?;
        fs::set_permissions(runner, fs::Permissions::from_mode(0o755))?;
        scratch.git(&["add", "--all"])?;
        scratch.git(&["commit", "--quiet", "--message=Plant a bug"])?;
        Ok(scratch)
    }
}

fn follow(recipe: &str, agent: &Path, scratch: &Scratch, script: Script) -> Result<exec::Output> {
    let (server, usual) = (Server::start(script), env::var_os("PATH").unwrap_or_default());
    let path = env::join_paths(agent.parent().map(Path::to_owned).into_iter().chain(env::split_paths(&usual)))?;
    exec::capture(scratch.client("bash", server.url()).env("PATH", path).args(["-c", recipe]))
}

fn passes(scratch: &Scratch) -> Result<bool> {
    Ok(exec::capture(&mut scratch.command(scratch.project.join("run-tests")))?.status.success())
}
