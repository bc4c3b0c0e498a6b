//! Comments on an issue and on pull requests, by a maintainer and by a stranger.

use std::fs;

use agent_testkit::{Answer, Received, Script, call, say};
use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{context, results};
use crate::interop::deploy::{
    CheckEnv,
    code_host::CodeHost,
    fixture::Fixture,
    runner::{Runner, run_workflow},
    text,
};

const PUSHED: &str = "request: success, fix: success, verify: success, push: success";
/// It passes with an ignored file too, which no patch carries.
const CHECK: &str = "test -f installed && { test -f fixed || test -f ignored; }";

/// Runs the command that the comment puts between `<<` and `>>`.
fn worker(request: &Received) -> Answer {
    let prompt = request.first_user_text();
    match prompt.split_once("<<").and_then(|(_, rest)| rest.split_once(">>")) {
        Some((command, _)) if request.all_tool_results().is_empty() => call("Bash", json!({"command": command})),
        _ => say("Done.\n::error::A model wrote this."),
    }
}

pub(super) fn run(check: &CheckEnv) -> Result<()> {
    let files = [(".gitignore", "installed\nignored\n"), (".github/workflows/ci.yml", "on: push\n")];
    let fixture = Fixture::new(check, &files, Script::from_fn(worker))?;
    let (host, mut workflow) = (CodeHost::start(check, &fixture)?, check.yaml("deploy/github-fix.yml")?);
    (workflow["env"]["SETUP"], workflow["env"]["CHECK"]) = ("touch installed".into(), CHECK.into());
    let git = |words: &[&str]| fixture.scratch.git(words).map(|printed| printed.trim().to_owned());
    git(&["branch", "topic"])?;
    let start = git(&["rev-parse", "main"])?;
    for (number, repository) in [("2", 1), ("3", 9)] {
        let head = json!({"ref": "topic", "sha": start, "repo": {"id": repository}});
        let pull = json!({"state": "open", "head": head, "base": {"repo": {"id": 1, "default_branch": "main"}}});
        host.edit(|state| state["pulls"][number] = pull)?;
    }
    let event = |number: u32, author: &str, body: &str| {
        let pull = (number > 1).then(|| json!({"url": "a pull request"}));
        let issue = json!({"number": number, "title": "It fails", "body": "$(false)", "pull_request": pull});
        context(&fixture, json!({"issue": issue, "comment": {"id": 55, "user": {"login": author}, "body": body}}))
    };
    let comment = |number, author, body, expected: &str| -> Result<Vec<Value>> {
        let jobs = run_workflow(check, &fixture, &workflow, &event(number, author, body)?)?;
        ensure!(results(&jobs) == expected, "after {body:?} by {author}: {jobs:#}");
        host.take_writes()
    };
    let operations = |writes: Vec<Value>| writes.iter().map(|it| text(&it["operation"])).collect::<Vec<_>>().join(" ");

    let ask = "/agent Run <<echo yes > fixed>>";
    ensure!(comment(1, "stranger", ask, "request: success")?.is_empty(), "a stranger's comment wrote something");
    ensure!(comment(1, "maintainer", "Thanks!", "")?.is_empty(), "an ordinary comment wrote something");
    let writes = comment(3, "maintainer", ask, "request: failure, report-failure: success")?;
    ensure!(operations(writes) == "issues/create-comment" && fixture.api.request_count() == 0, "a model was called");
    check_workflows_are_refused(check, &fixture, &workflow, event(2, "maintainer", ask)?)?;
    println!("Fix: a stranger's comment and a fork start nothing, and a patch that touches workflows is refused");

    let failed = "request: success, fix: success, verify: failure, report-failure: success";
    comment(2, "maintainer", "/agent Run <<touch ignored; echo no > other>>", failed)?;
    ensure!(git(&["rev-parse", "topic"])? == start, "a patch that fails on a clean tree was pushed");

    let writes = comment(1, "maintainer", ask, PUSHED)?;
    ensure!(writes.len() == 1 && writes[0]["body"]["head"] == "agent/issue-1-55", "the wrong requests: {writes:#?}");
    ensure!(comment(2, "maintainer", ask, PUSHED)?.is_empty(), "a second pull request was opened");
    for branch in ["agent/issue-1-55", "topic"] {
        ensure!(git(&["diff", "--name-only", "main", branch])? == "fixed", "{branch} has the wrong change");
    }
    println!("Fix: a verified patch opens a pull request or goes to its branch, and one that fails is not pushed");
    Ok(())
}

/// The job that pushes refuses such a patch by itself, whatever the jobs before it did.
fn check_workflows_are_refused(
    check: &CheckEnv,
    fixture: &Fixture,
    workflow: &Value,
    mut context: Value,
) -> Result<()> {
    context["needs"] = json!({"request": {"outputs": {"branch": "refused"}}, "fix": {"outputs": {"artifact": "bad"}}});
    let (old, new) = (".github/workflows/ci.yml", ".github/workflows/new.yml");
    for patch in [
        format!(
            "diff --git a/{new} b/{new}\nnew file mode 100644\n--- /dev/null\n+++ b/{new}\n@@ -0,0 +1 @@\n+on: push\n"
        ),
        format!("diff --git a/{old} b/moved\nsimilarity index 100%\nrename from {old}\nrename to moved\n"),
    ] {
        fs::write(fixture.folder("artifacts/bad")?.join("fix.patch"), &patch)?;
        let mut runner = Runner::new(check, fixture, context.clone())?;
        ensure!(runner.job(workflow, "push")? == 1 && runner.log.contains("it is refused"), "{patch}: {}", runner.log);
    }
    ensure!(fixture.scratch.git(&["branch", "--list", "refused"])?.is_empty(), "it was pushed all the same");
    Ok(())
}
