//! `agent -p "prompt"` from start to finish.

mod command_line;
mod encodings;
mod endings;
mod files;
mod generated;
mod network;
mod output;
mod permissions;
mod prompt;
mod readme;
mod recovery;
mod shell;
mod situation;
mod task;
mod unfinished;

use agent_testkit::{Answer, call};
use serde_json::json;

fn bash(command: &str) -> Answer {
    call("Bash", json!({"command": command}))
}
