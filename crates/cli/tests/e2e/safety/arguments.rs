//! Built-in tools refuse arguments that they do not know.

use agent_core::text_of;
use agent_testkit::{Server, call, say};
use serde_json::json;

use crate::{
    safety::calls::{Cases, Outcome::*},
    support::Project,
};

#[test]
fn every_offered_tool_names_an_argument_that_it_does_not_know() {
    let project = Project::new();
    project.write_home(".claude/skills/tidy/SKILL.md", "---\ndescription: Tidies\n---\nTidy.");
    let first = Server::start([say("Done.")]);
    project.agent(&first).prompt("Go.").allow_all().run().assert_success();
    let offered = first.request(0).json()["tools"].as_array().unwrap().clone();
    assert!(offered.len() >= 13);

    let calls = offered.iter().fold(agent_testkit::Answer::new(), |answer, tool| {
        answer.call(tool["name"].as_str().unwrap(), json!({"made_up": 1}))
    });
    let server = Server::start([calls, say("Done.")]);
    project.agent(&server).prompt("Go.").allow_all().run().assert_success();
    let results = server.request(1).tool_results();
    assert_eq!(results.len(), offered.len());
    for (tool, result) in offered.iter().zip(results) {
        let text = text_of(&result.content);
        assert!(result.is_error && text.contains("has no argument `made_up`"), "{}: {text}", tool["name"]);
    }
}

#[test]
fn a_call_with_an_unknown_argument_does_not_run_and_claude_codes_arguments_do() {
    let project = Project::new();
    project.write("build/keep", "");
    let todo = |name: &str| ("TodoWrite", json!({"todos": [{"content": "a", "status": "pending", name: "b"}]}));
    let cases = Cases(vec![
        (("Bash", json!({"command": "rm -r build", "cwd": "pkg", "env": {}})), Fails("`cwd` or `env`")),
        (("Write", json!({"file_path": "new", "content": "", "append": true})), Fails("`file_path`, `content`")),
        (todo("due"), Fails("`todos.due`")),
        (todo("activeForm"), Gives("Saved")),
        (("Bash", json!({"command": "echo ran", "cwd": null, "dangerouslyDisableSandbox": true})), Gives("ran")),
        (("TaskStop", json!({"shell_id": "b1"})), Fails("b1 is not running")),
        (("WebFetch", json!({"url": "no url", "prompt": "Sum it up"})), Fails("URL")),
    ]);
    let server = cases.server();
    project.agent(&server).prompt("Go.").allow_all().run().assert_success();
    cases.check(&server);
    assert!(project.exists("build/keep") && !project.exists("new"));
}

#[test]
fn a_wrapped_answer_takes_no_other_argument() {
    let answers = [json!({"value": [1], "more": [2]}), json!({"value": [1, 2]})];
    let (project, server) = (Project::new(), Server::start(answers.map(|answer| call("StructuredOutput", answer))));
    let run = project.agent(&server).prompt("Go.").json().args(["--json-schema", r#"{"type": "array"}"#]).run();
    assert_eq!(run.assert_success().result()["structured_output"], json!([1, 2]));
    assert!(server.request(1).contains("no argument `more`"));
}
