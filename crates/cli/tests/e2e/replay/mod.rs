//! Recordings and replays, the demo, reports, and what a run tells GitHub Actions.

mod demo;
mod github;
mod replays;
mod reports;
mod side_requests;
mod trajectories;

use std::path::{Path, PathBuf};

use crate::support::{Project, Run};
use agent_testkit::{Answer, Script, Server, call};
use serde_json::json;

fn bash(command: &str) -> Answer {
    call("Bash", json!({"command": command}))
}

/// Records a run that is allowed everything, and gives the recording's path.
#[track_caller]
fn record(project: &Project, script: impl Into<Script>, flags: &[&str]) -> PathBuf {
    let (server, file) = (Server::start(script), project.outside("run.jsonl"));
    project.agent(&server).prompt("Go").allow_all().arg("--record").arg(&file).args(flags).run().assert_success();
    file
}

/// Replays with no key, and checks that nothing was sent.
#[track_caller]
fn replay(project: &Project, file: &Path, flags: &[&str]) -> Run {
    let server = Server::start([]);
    let agent = project.agent(&server).env_remove("ANTHROPIC_API_KEY").prompt("Go").allow_all().stream_json();
    let run = agent.arg("--replay").arg(file).args(flags).run();
    assert!(server.requests().is_empty());
    run
}

#[track_caller]
fn assert_diverged(run: &Run, words: &str) {
    let result = run.assert_code(1).assert_stderr_has(words).result();
    assert_eq!(result["terminal_reason"], "replay_diverged");
    assert!(result["errors"][0].as_str().unwrap().contains(words), "{run}");
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
