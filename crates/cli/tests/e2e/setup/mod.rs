//! A team's existing set-up, through the binary: settings, hooks, commands, skills, subagents and the further tools.

mod arguments;
mod commands;
mod definitions;
mod encodings;
mod env_file;
mod hooks;
mod leniency;
mod memory;
mod mentions;
mod plugins;
mod refusals;
mod restrictions;
mod services;
mod settings;
mod structured_output;
mod subagents;
mod subfolder;
mod switching;
mod tool_texts;
mod tools;
mod trust;
mod worktrees;

use agent_testkit::{Answer, Received, call};
use serde_json::{Value, json};

fn bash(command: &str) -> Answer {
    call("Bash", json!({"command": command}))
}

/// Settings with one command hook for each of these events.
fn hook_settings(hooks: &[(&str, &str)]) -> Value {
    let entry = |&(event, command): &(&str, &str)| {
        (event.to_owned(), json!([{"hooks": [{"type": "command", "command": command}]}]))
    };
    json!({"hooks": Value::Object(hooks.iter().map(entry).collect())})
}

/// As an editor on Windows saves it.
fn from_windows(text: &str) -> String {
    format!("\u{feff}{}", text.replace('\n', "\r\n"))
}

fn is_side_request(request: &Received) -> bool {
    request.model().contains("haiku")
}

#[track_caller]
fn assert_has(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "{part:?} is missing from:\n{}", text.as_ref());
}
