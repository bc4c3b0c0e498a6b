use agent_testkit::{Answer, Script, Server, call, say};
use serde_json::{Value, json};

use crate::{
    setup::{assert_has, from_windows},
    support::{Agent, Project},
};

const SCHEMA: &str = r#"{"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}"#;

fn answer(count: Value) -> Answer {
    call("StructuredOutput", json!({"count": count}))
}

fn asking<'a>(project: &Project, server: &'a Server, schema: &str) -> Agent<'a> {
    project.agent(server).prompt("Count").args(["--json-schema", schema])
}

#[test]
fn prose_and_wrong_shapes_are_sent_back_until_the_value_fits() {
    let (project, server) = (Project::new(), Server::start([say("Three."), answer(json!("three")), answer(json!(3))]));
    let result = asking(&project, &server, SCHEMA).json().run().assert_success().result();
    assert_eq!((&result["structured_output"], &result["result"]), (&json!({"count": 3}), &json!(r#"{"count":3}"#)));
    assert_has(server.request(1).last_user_text(), "StructuredOutput");
    assert_has(&server.request(2).result_texts()[0], "at /count");
    assert!(server.requests().iter().all(|request| request.json().get("tool_choice").is_none()));
}

#[test]
fn the_value_is_the_text_output_whatever_tools_and_mode_are_chosen() {
    let (project, server) = (Project::new(), Server::start(Script::always(answer(json!(3)))));
    project.write("schema.json", from_windows(&format!("\n{SCHEMA}\n")));
    for flag in ["--bare", "--tools=", "--permission-mode=plan", "--permission-mode=dontAsk", "--max-turns=1"] {
        assert_eq!(asking(&project, &server, "schema.json").arg(flag).run().assert_success().stdout, "{\"count\":3}\n");
    }
}

#[test]
fn a_list_is_a_valid_answer_too() {
    let (project, server) = (Project::new(), Server::start([call("StructuredOutput", json!({"value": [1, 2]}))]));
    assert_eq!(asking(&project, &server, r#"{"type": "array"}"#).run().assert_success().stdout, "[1,2]\n");
}

#[test]
fn tries_are_bounded_and_no_value_is_no_success() {
    for (reply, limit, tries) in [(answer(Value::Null), "", 5), (say("Three."), "2", 2)] {
        let (project, server) = (Project::new(), Server::start(Script::always(reply)));
        let run = asking(&project, &server, SCHEMA).json().env("MAX_STRUCTURED_OUTPUT_RETRIES", limit).run();
        let result = run.assert_code(1).result();
        assert_eq!(result["subtype"], "error_max_structured_output_retries");
        assert_eq!((result.get("structured_output"), server.request_count()), (None, tries));
    }
}

#[test]
fn a_schema_that_cannot_be_used_fails_before_any_request() {
    let (project, server) = (Project::new(), Server::start([]));
    let remote = json!({"$ref": format!("{}/schema.json", server.url())}).to_string();
    for schema in ["{", r#"{"type": "objekt"}"#, "none.json", &remote] {
        asking(&project, &server, schema).run().assert_code(2).assert_stderr_has("--json-schema");
    }
    project.write("empty.json", "\n");
    asking(&project, &server, "empty.json").run().assert_code(2).assert_stderr_has("empty.json");
    assert_eq!(server.request_count(), 0);
}
