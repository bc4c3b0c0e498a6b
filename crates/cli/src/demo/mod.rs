//! `agent demo`: the real tools fix a failing test. Only the model is scripted.

use std::{
    env, fs, io,
    path::PathBuf,
    process::{Output, Stdio},
};

use agent_core::{Event, EventKind, off_thread};
use agent_runtime::{Builder, Options, SetupError};
use tempfile::TempDir;
use tokio::process::Command;

use crate::{exit, inspect::print, stderr};

const PROMPT: &str = "A test fails. Find out why, fix it, and check the fix.";
const RULES: [&str; 2] = ["Edit", "Bash(sh test.sh)"];
const SOURCE: &str = "is_leap_year() {\n    [ $(( $1 % 4 == 0 && $1 % 100 != 0 )) = 1 ]\n}\n";
const TEST: &str = r#". ./calendar.sh
for year in 2024 2000; do
    is_leap_year $year || { echo "FAILED: $year is a leap year"; exit 1; }
done
for year in 2023 1900; do
    is_leap_year $year && { echo "FAILED: $year is not a leap year"; exit 1; }
done
echo "4 checks passed"
"#;

pub(crate) async fn run() -> Result<u8, SetupError> {
    let setup_error = |error: io::Error| SetupError::caused_by("the demo cannot be set up", error);
    let scratch = DemoProject::new().await.map_err(setup_error)?;
    let passes = async || scratch.run("sh", &["test.sh"]).await.map(|output| output.status.success());
    let passed_before = passes().await.map_err(setup_error)?;
    print(&format!(
        "The model's replies in this demo are scripted: it needs no key and no network, and costs nothing.\n\
         The agent, its tools and its permission rules are real, and work in a scratch folder.\n\n\
         $ agent -p \"{PROMPT}\" --allowedTools {} '{}' --replay demo.jsonl\n",
        RULES[0], RULES[1]
    ));

    let mut options = Options::default();
    options.replay = Some(scratch.home.join("demo.jsonl"));
    options.allowed_tools = RULES.map(str::to_owned).into();
    options.no_session_persistence = true;
    let mut agent = Builder::new(&scratch.project, scratch.variables().collect()).options(options).build().await?;
    let (mut turn, mut failure) = (agent.submit(PROMPT), None);
    while let Some(event) = turn.next_event().await {
        failure = event.turn_result().and_then(|result| result.error.clone());
        print(&narrate(&event).replace(&format!("{}/", scratch.project.display()), ""));
    }
    drop(turn);
    agent.close(drop).await.map_err(setup_error)?;

    if let Some(diff) = scratch.run("git", &["diff"]).await.ok().filter(|diff| diff.status.success()) {
        print(&format!("\n$ git diff\n{}", String::from_utf8_lossy(&diff.stdout)));
    }
    let is_fixed = !passed_before && passes().await.map_err(setup_error)?;
    if let Some(failure) = failure.or_else(|| (!is_fixed).then(|| "the demo did not fix its test".to_owned())) {
        stderr::print(&failure);
        return Ok(exit::FAILURE);
    }
    Ok(print(
        "\nChecked without the agent: the test failed before the run, and passes now.\n\
         To use a real model, set ANTHROPIC_API_KEY and run: agent -p \"your task\"\n",
    ))
}

fn narrate(event: &Event) -> String {
    match &event.kind {
        EventKind::Reply(reply) => format!("\nmodel (scripted): {}\n", reply.message.text()),
        EventKind::ToolFinished(outcome) => {
            let input = &outcome.call.input;
            let subject = input["command"].as_str().or(input["file_path"].as_str()).unwrap_or_default();
            let output: String = outcome.output.to_text().lines().map(|line| format!("    {line}\n")).collect();
            format!("  {} {subject}\n{output}", outcome.call.name)
        }
        _ => String::new(),
    }
}

/// A temporary project beside a temporary home, so that nothing of the user's takes part.
struct DemoProject {
    project: PathBuf,
    home: PathBuf,
    _cleanup: TempDir,
}

impl DemoProject {
    async fn new() -> io::Result<Self> {
        let making = off_thread(|| {
            let folder = TempDir::with_prefix("agent-demo-")?;
            let home = folder.path().canonicalize()?;
            let project = home.join("calendar");
            fs::create_dir(&project)?;
            fs::write(project.join("calendar.sh"), SOURCE)?;
            fs::write(project.join("test.sh"), TEST)?;
            fs::write(home.join("demo.jsonl"), include_str!("recording.jsonl"))?;
            io::Result::Ok(Self { project, home, _cleanup: folder })
        });
        let scratch = making.await?;
        // Git only shows the change, so the demo goes on without it.
        if scratch.run("git", &["init"]).await.is_ok_and(|output| output.status.success()) {
            scratch.run("git", &["add", "--all"]).await?;
        }
        Ok(scratch)
    }

    fn variables(&self) -> impl Iterator<Item = (&'static str, PathBuf)> {
        let path = env::var_os("PATH").map(|path| ("PATH", path.into()));
        [("HOME", self.home.clone()), ("TMPDIR", self.home.clone())].into_iter().chain(path)
    }

    async fn run(&self, program: &str, arguments: &[&str]) -> io::Result<Output> {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&self.project).env_clear().envs(self.variables()).stdin(Stdio::null());
        command.output().await.map_err(|error| io::Error::new(error.kind(), format!("{program}: {error}")))
    }
}
