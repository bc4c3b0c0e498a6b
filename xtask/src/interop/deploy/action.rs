//! Runs the steps of `action.yml`, with inputs that would do harm as shell text.

use std::{collections::HashMap, fs};

use agent_testkit::{call, say};
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{CheckEnv, entries, fixture::Fixture, github::Runner, items, text};
use crate::exec;

const PROMPT: &str = "--help \"; touch injected; \" '$(touch injected)' `touch injected`\n${HOME} and a second line";
const ANSWER: &str = "Done.\n::error::A model wrote this.";

pub(super) fn run(check: &CheckEnv) -> Result<()> {
    let action = check.yaml("action.yml")?;
    shellcheck(check, &action)?;
    let fix = call("Bash", json!({"command": "echo fixed > 'a file'"}));
    let denied = call("Bash", json!({"command": "touch other"}));
    let script = [say("Done."), fix, say(ANSWER), denied, say("I could not.")];
    let fixture = Fixture::new(check, &[("sub folder/kept", "")], script)?;

    let inputs = [
        ("prompt", PROMPT),
        ("until", "grep -q fixed 'a file'\r\n\r\ntrue\r\n"),
        ("patch", "../my change.patch"),
        ("model", "haiku"),
        ("max-budget-usd", "1"),
        ("max-turns", "5"),
        ("timeout", "5m"),
        ("args", "--append-system-prompt\nSay $(touch injected) \"twice\".\n"),
        ("working-directory", "sub folder"),
    ];
    let (runner, code, outputs) = play(check, &fixture, &action, &inputs)?;
    ensure!(code == 0 && outputs["result"] == ANSWER && outputs["turns"] == "3", "exit {code} with {outputs:?}");
    let request = fixture.api.request(0);
    ensure!(request.contains(PROMPT) && request.model().contains("haiku"), "the inputs changed on their way");
    ensure!(request.system().contains("Say $(touch injected) \"twice\"."), "the arguments changed on their way");
    ensure!(!runner.workspace.join("sub folder/injected").exists(), "an input ran as a command");
    ensure!(fs::read_to_string(runner.workspace.join("my change.patch"))?.contains("+fixed"), "the wrong patch");
    ensure!(fs::read_to_string(runner.temp.join("summary"))?.contains("+fixed"), "the summary lacks the change");

    let inputs = [
        ("prompt", "demo"),
        ("binary", "agent"),
        ("sandbox", ""),
        ("allowed-tools", "Edit\nBash(git log *)"),
        ("fail-on-denial", "true"),
    ];
    let (runner, code, outputs) = play(check, &fixture, &action, &inputs)?;
    ensure!(code == 1 && outputs["terminal_reason"] == "permission_denied", "exit {code} with {outputs:?}");
    ensure!(!runner.temp.join("agent").exists(), "it was built although a binary was named");
    println!("action.yml: inputs arrive unchanged, and outputs are set on success and on failure");
    Ok(())
}

/// Gives the exit code and the action's outputs.
fn play<'a>(
    check: &CheckEnv,
    fixture: &'a Fixture,
    action: &Value,
    given: &[(&str, &str)],
) -> Result<(Runner<'a>, i32, HashMap<String, String>)> {
    let mut runner = Runner::new(fixture)?;
    fixture.check_out(&runner.workspace)?;
    let defaults = entries(&action["inputs"]).map(|(name, input)| (name.as_str(), text(&input["default"])));
    let inputs = defaults.chain(given.iter().copied());
    runner.context.extend(inputs.map(|(name, value)| (format!("inputs.{name}"), value.to_owned())));
    let files = [
        ("GITHUB_ACTION_PATH", check.workspace.root.clone()),
        ("GITHUB_OUTPUT", runner.temp.join("outputs")),
        ("GITHUB_PATH", runner.temp.join("path")),
        ("GITHUB_STEP_SUMMARY", runner.temp.join("summary")),
    ];
    runner.variables.extend(files.map(|(name, path)| (name.to_owned(), path.display().to_string())));

    let (mut code, mut id) = (0, "");
    for step in items(&action["runs"]["steps"]) {
        let is_skipped = step["if"] == "inputs.binary == ''" && !runner.context["inputs.binary"].is_empty();
        if code == 0 && !is_skipped {
            (code, id) = (runner.script(step)?.status.code().context("a step was killed")?, text(&step["id"]));
        }
    }

    let written = fs::read_to_string(runner.temp.join("outputs")).context("no output was set")?;
    let mut lines = written.lines();
    while let Some((name, delimiter)) = lines.find_map(|line| line.split_once("<<")) {
        let value: Vec<_> = lines.by_ref().take_while(|line| *line != delimiter).collect();
        runner.context.insert(format!("steps.{id}.outputs.{name}"), value.join("\n"));
    }
    let output = |(name, output): (&String, &Value)| Ok((name.clone(), runner.evaluate(&output["value"])?));
    let outputs = entries(&action["outputs"]).map(output).collect::<Result<_>>()?;
    Ok((runner, code, outputs))
}

/// actionlint does not look into an action's own scripts.
fn shellcheck(check: &CheckEnv, action: &Value) -> Result<()> {
    let script = tempfile::NamedTempFile::new()?;
    fs::write(&script, items(&action["runs"]["steps"]).map(|step| text(&step["run"])).collect::<String>())?;
    // GitHub runs them with -e, so `cd` needs no check of its own.
    let options = ["--shell=bash", "--exclude=SC2164"];
    exec::run(check.workspace.command(check.programs.join("shellcheck")).args(options).arg(script.path()))
}
