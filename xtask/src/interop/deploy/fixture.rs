//! A repository of tasks and an API for them, on which each deployment must come to the same results.

use std::{
    env, fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use agent_testkit::{Received, Script, Server, call, error, say};
use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{CheckEnv, text};
use crate::{exec, scratch::Scratch};

/// A name that only works if it is never read as shell text or as a flag.
pub(super) const AWKWARD_NAME: &str = "-my \"tasks\" $(false); `false`.jsonl";
/// The last two are in different shards of four. One meets an outage once, and the other fails for good.
const IDS: [&str; 8] = ["a", "b", "c", "d", "e", "f", "flaky", "hopeless"];
/// How the four shards end the first time, in ascending order.
pub(super) const FIRST_CODES: [i32; 4] = [0, 0, 1, 75];

pub(super) struct Fixture {
    pub scratch: Scratch,
    pub api: Server,
}

impl Fixture {
    pub(super) fn of_batch(check: &CheckEnv, tasks_file: &str) -> Result<Self> {
        let task = |id| format!("{}\n", json!({"id": id, "prompt": format!("Do <<{id}>>."), "worktree": true}));
        let has_done = |id: &'static str| move |request: &Received| id_of(request) == id && has_worked(request);
        let work = |request: &Received| match has_worked(request) {
            true => say("Done.\n::error::A model wrote this."),
            false => call("Bash", json!({"command": format!("echo did {} >> work.txt", id_of(request))})),
        };
        let script = Script::from_fn(work)
            .when(has_done("flaky"), [error(503, "Down").header("retry-after", 3600), say("Done.")])
            .when(has_done("hopeless"), error(400, "No"));
        Self::new(check, &[(tasks_file, &IDS.map(task).concat())], script)
    }

    pub(super) fn new(check: &CheckEnv, files: &[(&str, &str)], script: impl Into<Script>) -> Result<Self> {
        let fixture = Self { scratch: Scratch::new(files)?, api: Server::start(script) };
        let programs = fixture.folder("programs")?;
        symlink(check.agent, programs.join("agent"))?;
        Ok(fixture)
    }

    /// A scratch folder of this name.
    pub(super) fn folder(&self, name: &str) -> Result<PathBuf> {
        let folder = self.scratch.home.with_file_name(name);
        fs::create_dir_all(&folder)?;
        Ok(folder)
    }

    /// A program as a job would run it, with `agent` on its path and a dummy key.
    pub(super) fn command(&self, program: &str) -> Result<Command> {
        let mut command = self.scratch.client(program, self.api.url());
        let path = env::var_os("PATH").unwrap_or_default();
        let folders = [self.folder("programs")?].into_iter().chain(env::split_paths(&path));
        command.env("PATH", env::join_paths(folders)?).env("CI", "true");
        Ok(command)
    }

    /// A shallow clone, as CI systems make.
    pub(super) fn check_out(&self, folder: &Path) -> Result<()> {
        let url = format!("file://{}", self.scratch.project.display());
        exec::run(self.scratch.command("git").args(["clone", "--quiet", "--depth=1", &url]).arg(folder))
    }

    /// Checks the merged results, and that no task was paid for twice.
    pub(super) fn check_results(&self, folder: &Path) -> Result<()> {
        let lines = fs::read_to_string(folder.join("results.jsonl"))?;
        let results = lines.lines().map(str::parse).collect::<Result<Vec<Value>, _>>()?;
        ensure!(results.iter().map(|result| text(&result["id"])).eq(IDS), "not one result a task: {lines}");
        for (id, result) in IDS.into_iter().zip(&results) {
            ensure!(result["status"] == if id == "hopeless" { "failed" } else { "succeeded" }, "wrong: {result}");
            let patch = fs::read_to_string(folder.join(text(&result["patch"])))?;
            ensure!(patch.matches(&format!("+did {id}\n")).count() == 1, "{id} has the wrong patch: {patch}");
        }
        ensure!(folder.join("junit.xml").exists(), "there is no JUnit file");
        ensure!(self.api.request_count() == 2 * IDS.len() + 1, "{} requests were sent", self.api.request_count());
        Ok(())
    }
}

fn id_of(request: &Received) -> &'static str {
    IDS.into_iter().find(|id| request.first_user_text().contains(&format!("<<{id}>>"))).unwrap_or_default()
}

fn has_worked(request: &Received) -> bool {
    !request.all_tool_results().is_empty()
}

/// Copies what a folder holds, but for what these patterns name, as a store of artifacts or caches would.
pub(super) fn copy(from: &Path, to: &Path, excluded: &[&str]) -> Result<()> {
    fs::create_dir_all(to)?;
    let archive = tempfile::NamedTempFile::new()?;
    let exclusions = excluded.iter().map(|pattern| format!("--exclude=./{pattern}"));
    exec::run(Command::new("tar").arg("-chf").arg(archive.path()).args(exclusions).arg("-C").arg(from).arg("."))?;
    exec::run(Command::new("tar").arg("-xf").arg(archive.path()).arg("-C").arg(to))
}
