use std::{collections::HashMap, fs};

use agent_testkit::{error, say};

use super::*;
use crate::support::API_KEY;

const LIMIT: usize = 1 << 20;

fn step(project: &Project, script: impl Into<Script>, flags: &[&str]) -> Run {
    let server = Server::start(script);
    let agent = project.agent(&server).env("GITHUB_ACTIONS", "true").prompt("Go").allow_all().json().args(flags);
    agent.env("GITHUB_STEP_SUMMARY", project.outside("summary")).env("GITHUB_OUTPUT", project.outside("output")).run()
}

fn summary(project: &Project) -> String {
    project.read(project.outside("summary"))
}

/// Reads the file as GitHub documents it.
fn outputs(project: &Project) -> HashMap<String, String> {
    let (text, mut outputs) = (project.read(project.outside("output")), HashMap::new());
    let mut lines = text.split('\n');
    while let Some(line) = lines.find(|line| !line.is_empty()) {
        let (name, value) = match line.split_once("<<") {
            Some((name, end)) => (name, lines.by_ref().take_while(|line| *line != end).collect::<Vec<_>>().join("\n")),
            None => line.split_once('=').map(|(name, value)| (name, value.to_owned())).unwrap(),
        };
        outputs.insert(name.to_owned(), value);
    }
    outputs
}

#[test]
fn a_step_gets_the_result_as_outputs_and_the_report_as_its_summary() {
    let project = Project::new();
    project.write(project.outside("summary"), "# Earlier");
    project.write(project.outside("output"), "earlier=kept");
    let answer = "Done.\nEOF\nis_error=true\nforged<<EOF\n";
    let run = step(&project, [bash("echo made > made.txt"), say(format!("{answer}{API_KEY}"))], &[]);
    let (result, outputs) = (run.assert_success().result(), outputs(&project));

    assert_eq!(outputs["result"], format!("{answer}[masked:ANTHROPIC_API_KEY]"));
    let plain = ["earlier", "is_error", "terminal_reason", "turns", "error", "structured_output"];
    assert_eq!(plain.map(|name| &*outputs[name]), ["kept", "false", "completed", "2", "", ""]);
    assert_eq!((&outputs["session_id"], outputs.len()), (&run.session_id(), 11));
    assert_eq!(outputs["cost"].parse().ok(), result["total_cost_usd"].as_f64());
    assert_eq!(outputs["files_changed"], result["files_changed"].to_string());
    assert_has(&project.read(&outputs["session_file"]), &["echo made"]);

    let summary = summary(&project);
    assert!(summary.starts_with("# Earlier\n\n## ✅ Succeeded") && !summary.contains(API_KEY), "{summary}");
    assert_has(&summary, &["+++ b/made.txt", "+made\n"]);
}

#[test]
fn a_delimiter_that_was_seen_before_ends_nothing() {
    let project = Project::new();
    step(&project, [say("First.")], &[]).assert_success();
    let seen = project.read(project.outside("output"));
    step(&project, [say(format!("Second.{seen}."))], &[]).assert_success();
    assert_eq!(outputs(&project)["result"], format!("Second.{seen}."));
}

#[test]
fn a_failure_is_published_even_with_no_session() {
    let project = Project::new();
    step(&project, [error(400, "No such thing")], &["--no-session-persistence"]).assert_code(1);
    let outputs = outputs(&project);
    assert_eq!(["is_error", "terminal_reason", "session_file"].map(|name| &*outputs[name]), ["true", "api_error", ""]);
    assert_has(&outputs["error"], &["No such thing"]);
    assert_has(&summary(&project), &["## ❌ Failed: `api_error`", "No such thing"]);
}

#[test]
fn a_structured_value_is_an_output() {
    let project = Project::new();
    let script = [call("StructuredOutput", json!({"verdict": "a\nb"})), say("Done.")];
    step(&project, script, &["--json-schema", r#"{"type": "object"}"#]).assert_success();
    assert_eq!(outputs(&project)["structured_output"], r#"{"verdict":"a\nb"}"#);
}

#[test]
fn the_summary_shrinks_to_what_is_left_of_the_limit() {
    let project = Project::new();
    project.write(project.outside("summary"), "x".repeat(LIMIT - 20_000));
    step(&project, [bash("seq 100000 > numbers"), say("Done.")], &[]).assert_success();
    let summary = summary(&project);
    assert!(summary.len() <= LIMIT);
    assert_has(&summary[LIMIT - 20_000..], &["Succeeded", "`numbers`", "characters left out", "**Turn 2**"]);
}

#[test]
fn files_that_take_nothing_do_not_cost_the_result() {
    let project = Project::new();
    project.write(project.outside("summary"), "x".repeat(LIMIT));
    fs::create_dir(project.outside("output")).unwrap();
    let run = step(&project, [say("Done.")], &[]);
    assert_eq!(run.assert_success().result()["result"], "Done.");
    run.assert_stderr_has("GITHUB_OUTPUT (").assert_stderr_has("GitHub's limit of 1 MiB");
    assert_eq!(summary(&project).len(), LIMIT);
}
