//! Runs the steps of `action.yml`, with inputs that would do harm as shell text.

use std::fs;

use agent_testkit::{call, say};
use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{
    CheckEnv,
    fixture::Fixture,
    runner::{KEY, Runner, THIS_ACTION},
};

const PROMPT: &str = "--help \"; touch injected; \" '$(touch injected)' `touch injected`\n${HOME} and a second line";
const ANSWER: &str = "Done.\n::error::A model wrote this.";

pub(super) fn run(check: &CheckEnv) -> Result<()> {
    let fix = call("Bash", json!({"command": "echo fixed > 'a file'"}));
    let denied = call("Bash", json!({"command": "touch other"}));
    let script = [say("Done."), fix, say(ANSWER), denied, say("I could not.")];
    let long_prompt = "A line of a long prompt.\n".repeat(8000);
    let fixture = Fixture::new(check, &[("sub folder/long prompt", &long_prompt)], script)?;

    let inputs = [
        ("prompt", PROMPT),
        ("prompt-file", "long prompt"),
        ("until", "grep -q fixed 'a file'\r\n\r\ntrue\r\n"),
        ("patch", "../my change.patch"),
        ("model", "haiku"),
        ("max-budget-usd", "1"),
        ("max-turns", "5"),
        ("timeout", "5m"),
        ("args", "--append-system-prompt\nSay $(touch injected) \"twice\".\n"),
        ("working-directory", "sub folder"),
    ];
    let (runner, code, outputs) = play(check, &fixture, json!({"runner": {"environment": "github-hosted"}}), &inputs)?;
    ensure!(code == 0 && outputs["result"] == ANSWER && outputs["turns"] == "3", "exit {code} with {outputs:?}");
    let request = fixture.api.request(0);
    ensure!(request.contains(PROMPT) && request.model().contains("haiku"), "the inputs changed on their way");
    ensure!(request.system().contains("Say $(touch injected) \"twice\"."), "the arguments changed on their way");
    ensure!(!runner.workspace.join("sub folder/injected").exists(), "an input ran as a command");
    ensure!(fs::read_to_string(runner.workspace.join("my change.patch"))?.contains("+fixed"), "the wrong patch");
    ensure!(fs::read_to_string(runner.temp.join("summary"))?.contains("+fixed"), "the summary lacks the change");
    ensure!(request.contains(long_prompt.trim()), "the prompt's file did not arrive whole");
    let variables = String::from_utf8_lossy(&fs::read(runner.temp.join("agent/build-variables"))?).into_owned();
    ensure!(variables.contains("PATH=") && !variables.contains(KEY), "a build script could read the key");
    ensure!(runner.log.contains("restrict_unprivileged_userns=0"), "a hosted runner keeps its restriction");

    let binary = check.agent.to_string_lossy();
    let inputs = [
        ("prompt", "demo"),
        ("binary", &*binary),
        ("sandbox", ""),
        ("allowed-tools", "Edit\nBash(git log *)"),
        ("fail-on-denial", "true"),
    ];
    let (runner, code, outputs) = play(check, &fixture, json!({"runner": {"environment": "github-hosted"}}), &inputs)?;
    ensure!(code == 1 && outputs["terminal_reason"] == "permission_denied", "exit {code} with {outputs:?}");
    ensure!(!runner.temp.join("agent").exists(), "it was built although a binary was named");
    println!("action.yml: inputs arrive unchanged, and outputs are set on success and on failure");
    Ok(())
}

/// Gives the exit code and the action's outputs.
pub(super) fn play<'a>(
    check: &'a CheckEnv,
    fixture: &'a Fixture,
    context: Value,
    inputs: &[(&str, &str)],
) -> Result<(Runner<'a>, i32, Value)> {
    let mut runner = Runner::new(check, fixture, context)?;
    runner.context["given"] = inputs.iter().copied().collect();
    // Through expressions, as an issue's title would come.
    let with: Value = inputs.iter().map(|(name, _)| (*name, format!("${{{{ given.{name} }}}}"))).collect();
    let step = json!({"id": "it", "uses": THIS_ACTION, "with": with, "env": {"ANTHROPIC_API_KEY": KEY}});
    let code = runner.steps(&json!([{"uses": "actions/checkout"}, step]))?;
    let outputs = runner.context["steps"]["it"]["outputs"].take();
    Ok((runner, code, outputs))
}
