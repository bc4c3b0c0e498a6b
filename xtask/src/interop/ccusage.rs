//! ccusage, reading our session files, reports the tokens and the cost that the binary itself reports.

use std::path::Path;

use agent_testkit::{Received, Script, Server, error, say, think};
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{exec, install, scratch::Scratch, workspace::Workspace};

/// The last line of releases that needs no native binary.
const CCUSAGE: &str = "ccusage@17.2.1";
const SUBTASK: &str = "Count the words in notes.txt.";
const TOKEN_CLASSES: [(&str, &str); 4] = [
    ("inputTokens", "inputTokens"),
    ("outputTokens", "outputTokens"),
    ("cacheReadInputTokens", "cacheReadTokens"),
    ("cacheCreationInputTokens", "cacheCreationTokens"),
];

/// Replies of several lines, a retry and a subagent on another model, each of which could be counted twice or never.
fn script() -> Script {
    let read = json!({"file_path": "notes.txt"});
    let delegate = json!({"description": "Count", "prompt": SUBTASK, "model": "sonnet"});
    let main = [
        think("I will look first.").say("Reading.").call("Read", read.clone()).call("Glob", json!({"pattern": "*"})),
        error(500, "Try again").header("retry-after", 0),
        say("Handing over.").call("Agent", delegate),
        say("Three words."),
        think("Once more.").say("Still three."),
        say("Three in the fork too."),
    ];
    let is_subagent = |request: &Received| request.first_user_text().contains(SUBTASK);
    Script::new(main).when(is_subagent, [say("Counting.").call("Read", read), say("Three.")])
}

pub(super) fn run(workspace: &Workspace, agent: &Path) -> Result<()> {
    let ccusage = install::npm(workspace, "ccusage", &[CCUSAGE])?.join("ccusage");
    let (scratch, server) = (Scratch::new(&[("notes.txt", "one two three\n")])?, Server::start(script()));
    let mut result = Value::Null;
    // A resume adds to the file, and a fork copies it; the last result has the totals of all three runs.
    for flags in [[].as_slice(), &["--continue"], &["--continue", "--fork-session"]] {
        let arguments = ["-p", "How long are the notes?", "--output-format=json"];
        result = exec::read(scratch.client(agent, server.url()).args(arguments).args(flags))?.parse()?;
    }

    let mut report = scratch.command(ccusage);
    report.args(["daily", "--offline", "--json"]).env("CLAUDE_CONFIG_DIR", scratch.home.join(".claude"));
    let report: Value = exec::read(&mut report)?.parse()?;
    let days = report["daily"].as_array().context("ccusage found no sessions")?;
    let rows: Vec<_> = days.iter().filter_map(|day| day["modelBreakdowns"].as_array()).flatten().collect();
    let models = result["modelUsage"].as_object().context("the result has no usage")?;
    ensure!(models.len() == 2, "two models should have worked: {result}");
    for (model, ours) in models {
        for (our_name, their_name) in TOKEN_CLASSES {
            let rows = rows.iter().filter(|row| row["modelName"] == *model);
            let theirs: u64 = rows.filter_map(|row| row[their_name].as_u64()).sum();
            ensure!(ours[our_name] == theirs, "{model} has {} {our_name}; ccusage says {theirs}", ours[our_name]);
        }
    }
    let (ours, theirs) = (&result["total_cost_usd"], &report["totals"]["totalCost"]);
    let agree = ours.as_f64().zip(theirs.as_f64()).is_some_and(|(ours, theirs)| (ours - theirs).abs() < 1e-9);
    ensure!(agree, "the cost is {ours}; ccusage says {theirs}");
    println!("ccusage agrees for each model, on {} tokens and ${ours}.", report["totals"]["totalTokens"]);
    Ok(())
}
