//! Plays GitHub's runner. Scripts and our own action run as they are; other actions are played with git and copies.

use std::{
    env, fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::{
    CheckEnv, entries,
    expression::{expand, expand_all, holds},
    fixture::{Fixture, copy},
    items, text,
};
use crate::exec;

/// How the workflows name this repository's action.
pub(super) const THIS_ACTION: &str = "REPLACE_OWNER/REPLACE_REPO@REPLACE_COMMIT";
pub(super) const KEY: &str = "sk-ant-dummy-key-from-the-secret";

/// A fresh machine that runs one job.
pub(super) struct Runner<'a> {
    check: &'a CheckEnv<'a>,
    fixture: &'a Fixture,
    pub workspace: PathBuf,
    pub temp: PathBuf,
    /// What expressions can read.
    pub context: Value,
    /// All that the scripts printed.
    pub log: String,
}

/// Writes a shell script that jobs find on their path.
pub(super) fn add_program(fixture: &Fixture, name: &str, commands: &str) -> Result<()> {
    let file = fixture.folder("runner-programs")?.join(name);
    fs::write(&file, format!("#!/bin/sh -eu\n{commands}\n"))?;
    Ok(fs::set_permissions(file, fs::Permissions::from_mode(0o755))?)
}

/// Runs every job whose condition holds. Gives each job's `result`, `outputs` and `log`.
pub(super) fn run_workflow(check: &CheckEnv, fixture: &Fixture, workflow: &Value, context: &Value) -> Result<Value> {
    fs::remove_dir_all(fixture.folder("artifacts")?)?;
    let mut jobs = json!({});
    for (name, job) in entries(&workflow["jobs"]) {
        let mut runner = Runner::new(check, fixture, context.clone())?;
        let needs: Vec<_> = items(&job["needs"]).map(text).chain(job["needs"].as_str()).collect();
        runner.context["needs"] = needs.iter().map(|name| (*name, jobs[name].clone())).collect();
        let results: Vec<_> = needs.iter().map(|name| text(&jobs[name]["result"])).collect();
        let result = match holds(&job["if"], &runner.context, &results)? {
            true => outcome(runner.job(workflow, name)?),
            false => "skipped",
        };
        jobs[name] =
            json!({"result": result, "outputs": expand_all(&job["outputs"], &runner.context)?, "log": runner.log});
    }
    Ok(jobs)
}

fn outcome(code: i32) -> &'static str {
    if code == 0 { "success" } else { "failure" }
}

impl<'a> Runner<'a> {
    pub(super) fn new(check: &'a CheckEnv, fixture: &'a Fixture, mut context: Value) -> Result<Self> {
        fs::remove_dir_all(fixture.folder("runner")?)?;
        let (workspace, temp) = (fixture.folder("runner/work")?, fixture.folder("runner/temp")?);
        context["runner"]["temp"] = json!(temp);
        context["secrets"]["ANTHROPIC_API_KEY"] = KEY.into();
        fs::write(temp.join("event.json"), context["github"]["event"].to_string())?;
        // In place of a release build. It keeps the variables that a build script could read.
        let cargo = r#"test "$1 $2 $3" = "install --locked --path" && grep -q '^name = "agent-cli"' "$4/Cargo.toml"
            mkdir -p "$6/bin" && cat /proc/$$/environ /proc/$PPID/environ >"$6/build-variables""#;
        add_program(fixture, "cargo", &format!("{cargo}\nln -s '{}' \"$6/bin/agent\"", check.agent.display()))?;
        // No check may change this machine's settings.
        add_program(fixture, "sysctl", "echo 1")?;
        add_program(fixture, "sudo", r#"echo "sudo $*""#)?;
        Ok(Self { check, fixture, workspace, temp, context, log: String::new() })
    }

    /// Gives the exit code of the first step that fails.
    pub(super) fn job(&mut self, workflow: &Value, name: &str) -> Result<i32> {
        let job = &workflow["jobs"][name];
        // The token spells out its rights, for the stand-in of GitHub to check.
        let rights = entries(job.get("permissions").unwrap_or(&workflow["permissions"]));
        let token: String = rights.map(|(scope, level)| format!("{scope}={},", text(level))).collect();
        self.context["github"]["token"] = format!("rights,{token}").into();
        self.add_variables(&workflow["env"])?;
        self.add_variables(&job["env"])?;
        self.steps(&job["steps"]).with_context(|| format!("the job {name}"))
    }

    pub(super) fn steps(&mut self, steps: &Value) -> Result<i32> {
        let mut first_failure = 0;
        for step in items(steps) {
            let (mut result, mut outputs) = ("skipped", json!({}));
            if holds(&step["if"], &self.context, &[outcome(first_failure)])? {
                let outer = self.context["env"].clone();
                self.add_variables(&step["env"])?;
                let with = expand_all(&step["with"], &self.context)?;
                let code;
                (code, outputs) = match step["uses"].as_str() {
                    None => self.script(step)?,
                    Some(THIS_ACTION) => self.this_action(&with)?,
                    Some(action) => (0, self.other_action(action, &with)?),
                };
                self.context["env"] = outer;
                (result, first_failure) = (outcome(code), if first_failure == 0 { code } else { first_failure });
            }
            self.context["steps"][text(&step["id"])] = json!({"outcome": result, "outputs": outputs});
        }
        Ok(first_failure)
    }

    fn add_variables(&mut self, variables: &Value) -> Result<()> {
        for (name, value) in entries(&expand_all(variables, &self.context)?) {
            self.context["env"][name] = value.clone();
        }
        Ok(())
    }

    fn script(&mut self, step: &Value) -> Result<(i32, Value)> {
        let script = text(&step["run"]);
        ensure!(!script.contains("${{"), "an expression would become shell text in: {script}");
        let file = |name| self.temp.join(name);
        let added = fs::read_to_string(file("path")).unwrap_or_default();
        let own = [self.fixture.folder("runner-programs")?, self.check.programs.clone()];
        let inherited = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths(added.lines().map(PathBuf::from).chain(own).chain(env::split_paths(&inherited)))?;
        fs::write(file("outputs"), "")?;

        let mut bash = self.fixture.command("bash")?;
        bash.args(["--noprofile", "--norc", "-eo", "pipefail", "-c", script]).env_remove("ANTHROPIC_API_KEY");
        bash.env("PATH", path).env("RUNNER_TEMP", &self.temp).env("GITHUB_ACTION_PATH", &self.check.workspace.root);
        bash.envs([("GITHUB_OUTPUT", file("outputs")), ("GITHUB_PATH", file("path"))]);
        bash.envs([("GITHUB_STEP_SUMMARY", file("summary")), ("GITHUB_EVENT_PATH", file("event.json"))]);
        for name in ["repository", "run_id", "server_url", "sha"] {
            bash.env(format!("GITHUB_{}", name.to_uppercase()), text(&self.context["github"][name]));
        }
        bash.envs(entries(&self.context["env"]).map(|(name, value)| (name, text(value))));
        let output =
            exec::capture(bash.current_dir(self.workspace.join(expand(&step["working-directory"], &self.context)?)))?;
        ensure!(!output.to_string().contains("::error::"), "a model's words reached the log: {output}");
        eprint!("{}", output.stderr);
        self.log += &(output.stdout + &output.stderr);
        Ok((output.status.code().context("a script was killed")?, read_outputs(&fs::read_to_string(file("outputs"))?)))
    }

    fn this_action(&mut self, with: &Value) -> Result<(i32, Value)> {
        let (action, outer) = (self.check.yaml("action.yml")?, self.context.clone());
        let unknown = entries(with).find(|(name, _)| action["inputs"].get(name).is_none());
        ensure!(unknown.is_none(), "the action has no input {unknown:?}");
        let value =
            |(name, input): (&String, &Value)| (name.clone(), with.get(name).unwrap_or(&input["default"]).clone());
        self.context["inputs"] = entries(&action["inputs"]).map(value).collect();
        let code = self.steps(&action["runs"]["steps"])?;
        let output = |(name, output): (&String, &Value)| Ok((name.clone(), expand(&output["value"], &self.context)?));
        let outputs = entries(&action["outputs"]).map(output).collect::<Result<_>>()?;
        self.context = outer;
        Ok((code, outputs))
    }

    /// Gives its outputs. An artifact's name serves as its id.
    fn other_action(&self, action: &str, with: &Value) -> Result<Value> {
        let (artifacts, caches) = (self.fixture.folder("artifacts")?, self.fixture.folder("caches")?);
        let input = |name: &str| text(&with[name]);
        let path = &self.workspace.join(input("path").lines().next().unwrap_or_default());
        let starting_with = |store: &Path, prefix: &str| {
            let names = fs::read_dir(store).into_iter().flatten().flatten().flat_map(|it| it.file_name().into_string());
            names.filter(|name| name.starts_with(prefix)).collect::<Vec<_>>()
        };
        match action.split_once('@').map_or(action, |(name, _)| name) {
            "actions/checkout" => self.check_out(input("ref"), input("fetch-depth") == "0")?,
            "actions/upload-artifact" if !path.exists() => {}
            "actions/upload-artifact" => {
                let (target, exclusion) = (artifacts.join(input("name")), format!("!{}/", path.display()));
                if target.exists() {
                    ensure!(input("overwrite") == "true", "the artifact {} exists", input("name"));
                    fs::remove_dir_all(&target)?;
                }
                let excluded: Vec<_> = input("path").lines().filter_map(|line| line.strip_prefix(&exclusion)).collect();
                fs::create_dir(&target)?;
                match path.file_name().filter(|_| path.is_file()) {
                    Some(name) => drop(fs::copy(path, target.join(name))?),
                    None => copy(path, &target, &excluded)?,
                }
                return Ok(json!({"artifact-id": input("name")}));
            }
            "actions/download-artifact" => match input("pattern").strip_suffix('*') {
                None => copy(&artifacts.join(input("artifact-ids")), path, &[])?,
                Some(prefix) => (starting_with(&artifacts, prefix).iter())
                    .try_for_each(|name| copy(&artifacts.join(name), &path.join(name), &[]))?,
            },
            "actions/cache/save" => drop(fs::copy(path, caches.join(input("key")))?),
            "actions/cache/restore" => {
                if let Some(key) = starting_with(&caches, input("restore-keys")).into_iter().max() {
                    fs::copy(caches.join(key), path)?;
                }
            }
            _ => bail!("this check cannot play {action}"),
        }
        Ok(json!({}))
    }

    /// Leaves `HEAD` detached, and fetches the branches only with the whole history.
    fn check_out(&self, commit: &str, is_whole: bool) -> Result<()> {
        let git =
            |words: &[&str]| exec::run(self.fixture.scratch.command("git").args(words).current_dir(&self.workspace));
        git(&["init", "--quiet", "--initial-branch=unused"])?;
        git(&["remote", "add", "origin", &format!("file://{}", self.fixture.scratch.project.display())])?;
        let more = if is_whole { "+refs/heads/*:refs/remotes/origin/*" } else { "--depth=1" };
        git(&["fetch", "--quiet", "origin", if commit.is_empty() { "HEAD" } else { commit }, more])?;
        git(&["checkout", "--quiet", "--detach", "FETCH_HEAD"])
    }
}

/// Reads the file that `GITHUB_OUTPUT` names.
fn read_outputs(written: &str) -> Value {
    let (mut lines, mut outputs) = (written.lines(), json!({}));
    while let Some(line) = lines.next() {
        if let Some((name, value)) = line.split_once('=') {
            outputs[name] = value.into();
        } else if let Some((name, delimiter)) = line.split_once("<<") {
            outputs[name] = lines.by_ref().take_while(|line| *line != delimiter).collect::<Vec<_>>().join("\n").into();
        }
    }
    outputs
}
