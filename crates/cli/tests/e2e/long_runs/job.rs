//! What these tests share.

use std::path::PathBuf;

use agent_testkit::{Answer, Received, Script, Server, call, say};
use serde_json::{Value, json};

use crate::support::{Agent, Project, Run};

pub(crate) const TASK: &str = "Port the parser, and never touch vendor/.";
pub(crate) const SUMMARY: &str = "So far all went well.";

/// A run that may do anything, and reports everything.
pub(crate) fn agent<'a>(project: &Project, server: &'a Server, prompt: &str) -> Agent<'a> {
    project.agent(server).prompt(prompt).allow_all().stream_json()
}

/// Runs [`TASK`] in a new project.
pub(crate) fn play(script: impl Into<Script>, flags: &[&str]) -> (Run, Server) {
    let server = Server::start(script);
    (agent(&Project::without_git(), &server, TASK).args(flags).run(), server)
}

pub(crate) fn bash(command: impl AsRef<str>) -> Answer {
    call("Bash", json!({"command": command.as_ref()}))
}

pub(crate) fn read(file: &str) -> Answer {
    call("Read", json!({"file_path": file}))
}

/// A command that prints about so many tokens, unlike those of any other step.
pub(crate) fn printing(step: usize, tokens: usize) -> String {
    format!("seq -f 'step {step:03} line %05g of the listing' {}", tokens / 9)
}

/// So many commands of that size, and then an answer.
pub(crate) fn steps(count: usize, tokens: usize) -> impl Iterator<Item = Answer> + Send {
    let step = move |step| Answer::new().think("Next.").call("Bash", json!({"command": printing(step, tokens)}));
    (0..count).map(step).chain([say("Done.")])
}

pub(crate) fn asks_for_summary(request: &Received) -> bool {
    request.last_user_text().contains("Write a summary")
}

pub(crate) fn with_summaries(script: impl Into<Script>) -> Script {
    script.into().when(asks_for_summary, Script::always(say(SUMMARY)))
}

/// Why the loop went round again, other than for results.
pub(crate) fn reasons(run: &Run) -> Vec<Value> {
    run.system("continuation").iter().map(|line| line["reason"].clone()).collect()
}

pub(crate) fn cost(run: &Run) -> f64 {
    run.result()["total_cost_usd"].as_f64().unwrap()
}

#[track_caller]
pub(crate) fn assert_ends(run: &Run, code: i32, reason: &str) {
    let result = run.assert_code(code).result();
    assert!(result["terminal_reason"] == reason && result["is_error"] == true, "expected {reason}\n{run}");
}

/// The rows of `agent sessions --json`.
pub(crate) fn sessions(project: &Project) -> Vec<Value> {
    project.agent(&Server::start([])).args(["sessions", "--json"]).run().assert_success().lines()
}

pub(crate) fn session_file(project: &Project, id: &str) -> PathBuf {
    let row = sessions(project).into_iter().find(|row| row["session_id"] == id).expect("the session is listed");
    row["path"].as_str().unwrap().into()
}
