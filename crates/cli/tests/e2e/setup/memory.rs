use std::{fs, path::PathBuf};

use agent_testkit::{Script, Server, call, error, say};
use serde_json::json;

use crate::{
    setup::{assert_has, bash, is_side_request},
    support::Project,
};

const ALL_JOBS: &str = r#"{"promptSuggestions": true, "extractMemories": true, "consolidateMemories": true}"#;

fn memory_folder(project: &Project) -> PathBuf {
    let key = project.root().to_str().unwrap().replace(|character: char| !character.is_ascii_alphanumeric(), "-");
    project.home().join(".claude/projects").join(key).join("memory")
}

fn with_side_requests(side: impl Into<Script>) -> Server {
    Server::start(Script::always(say("Done.")).when(is_side_request, side))
}

#[test]
fn what_one_run_notes_the_next_is_told() {
    let project = Project::new();
    let index = memory_folder(&project).join("MEMORY.md");
    let note = call("Write", json!({"file_path": index, "content": "TESTS NEED A DATABASE"}));
    let server = Server::start([note, say("Done."), say("Done."), say("Done.")]);
    project.agent(&server).prompt("Go").run().assert_success();
    assert_has(server.request(0).system(), memory_folder(&project).to_str().unwrap());
    project.agent(&server).prompt("Go").run().assert_success();
    assert!(server.request(2).contains("TESTS NEED A DATABASE"));
    project.agent(&server).prompt("Go").args(["--settings", r#"{"autoMemoryEnabled": false}"#]).run().assert_success();
    assert!(!server.request(3).contains("TESTS NEED A DATABASE"));
}

#[test]
fn a_note_that_bears_on_the_prompt_is_told_once() {
    let project = Project::new();
    let note = |about: &str, body: &str| format!("---\ndescription: {about}\n---\n{body}");
    project.write(memory_folder(&project).join("migrations.md"), note("Postgres migrations", "RUN THEM TWICE"));
    project.write(memory_folder(&project).join("colours.md"), note("Brand colours", "UNRELATED"));
    // No request waits for the search, so the model works on until it has heard.
    let server = Server::start(Script::from_fn(|request| match request.contains("RUN THEM TWICE") {
        true if !request.last_user_text().contains("RUN THEM TWICE") => say("Done."),
        _ => bash(&format!("echo {}", request.index())),
    }));
    project.agent(&server).prompt("Fix the postgres migrations").args(["--max-turns", "200"]).run().assert_success();
    let sent = server.last_request().json().to_string();
    assert!(sent.matches("RUN THEM TWICE").count() == 1 && !sent.contains("UNRELATED"));
}

#[test]
fn no_job_runs_unasked_or_when_bare() {
    let (project, server) = (Project::new(), Server::start(Script::always(say("Done."))));
    project.agent(&server).prompt("Go").run().assert_success();
    project.agent(&server).prompt("Go").args(["--bare", "--settings", ALL_JOBS]).run().assert_success();
    assert_eq!(server.request_count(), 2);
}

#[test]
fn the_jobs_suggest_extract_and_consolidate_before_the_exit() {
    let project = Project::new();
    let folder = memory_folder(&project);
    (0..30).for_each(|number| drop(project.write(folder.join(format!("n{number}.md")), format!("Note {number}"))));
    let extracted = json!([{"name": "tabs", "description": "Indentation", "body": "USE TABS"}]);
    let merged = json!([{"name": "both", "description": "Both", "body": "MERGED", "replaces": ["n0.md", "n1.md"]}]);
    let server = with_side_requests([say("Run the tests"), say(extracted.to_string()), say(merged.to_string())]);
    let run = project.agent(&server).prompt("Go").stream_json().args(["--settings", ALL_JOBS]).run();
    assert_eq!(run.assert_success().lines().last().unwrap()["type"], "result");
    assert_has(project.read(folder.join("tabs.md")), "USE TABS");
    assert_has(project.read(folder.join("both.md")), "MERGED");
    assert!(!folder.join("n0.md").exists() && fs::read_dir(folder.join("archive")).unwrap().count() == 2);
}

#[test]
fn a_failed_job_does_not_fail_the_run() {
    let (project, server) = (Project::new(), with_side_requests(Script::always(error(529, "Overloaded"))));
    let run = project.agent(&server).prompt("Go").args(["--settings", ALL_JOBS]).run();
    assert_eq!(run.assert_success().assert_stderr_has("No memories were saved").stdout, "Done.\n");
}

#[test]
fn a_small_model_describes_each_batch_on_request() {
    let (project, gate) = (Project::new(), agent_testkit::Gate::new());
    let script = Script::new([bash("echo hi"), say("Done.").hold(&gate)]).when(is_side_request, [say("Said hi")]);
    let server = Server::start(script);
    let agent = project.agent(&server).prompt("Go").stream_json();
    let mut running = agent.args(["--settings", r#"{"toolUseSummaries": true}"#]).spawn();
    assert_eq!(running.read_type("tool_use_summary")["summary"], "Said hi");
    gate.open();
    running.wait().assert_success();
}
