use agent_core::{
    StateChange, Tool,
    journal::{Todo, TodoStatus},
    tool::TurnEffect,
};
use agent_tools::{StructuredOutput, TodoWrite};
use serde_json::json;

use crate::{assert_fails, run};

#[tokio::test]
async fn the_task_list_is_replaced_whole_and_bounded() {
    let task = |content: &str, status| json!({"content": content, "status": status, "activeForm": "Doing"});
    let tool = TodoWrite::new();
    let saved = run(&tool, json!({"todos": [task("Test", "in_progress")]})).await;
    let expected = Todo::new("Test", TodoStatus::InProgress);
    assert_eq!(saved.changes, [StateChange::Todos(vec![expected])]);
    assert_eq!(run(&tool, json!({"todos": []})).await.changes, [StateChange::Todos(Vec::new())]);
    for (todos, cause) in [
        (vec![task("a", "done")], "`completed`"),
        (vec![task("a", "pending"), task(" ", "pending")], "Task 2"),
        (vec![task(&"a".repeat(501), "pending")], "500 characters"),
        (vec![task("a", "pending"); 101], "100 tasks"),
    ] {
        assert_fails(run(&tool, json!({"todos": todos})).await, cause);
    }
}

#[tokio::test]
async fn an_answer_is_judged_by_the_schema_and_errors_name_their_place() {
    let schema = json!({
        "type": "object",
        "properties": {"counts": {"items": {"type": "integer"}}, "mail": {"type": "string", "format": "email"}},
        "required": ["mail"],
    });
    let tool = StructuredOutput::new(&schema).unwrap();
    assert_eq!(tool.spec().input_schema, schema);
    let right = json!({"mail": "format is not enforced"});
    assert_eq!(run(&tool, right.clone()).await.effect, Some(TurnEffect::Answer(right)));

    let wrong = run(&tool, json!({"counts": [1, "two"]})).await;
    assert_eq!(wrong.effect, Some(TurnEffect::WrongAnswer));
    assert_fails(wrong.clone(), r#"at /counts/1: "two" is not of type "integer""#);
    assert_fails(wrong, r#""mail" is a required property"#);
    let flood = run(&tool, json!({"mail": "", "counts": vec!["x".repeat(9_999); 99]})).await;
    assert!(flood.to_text().len() < 2_000);
    assert_fails(flood, r#"is not of type "integer""#);
}

#[tokio::test]
async fn a_schema_that_no_tool_can_have_is_offered_as_one_argument() {
    let list = json!({"type": "array", "items": {"$ref": "#/$defs/item"}, "$defs": {"item": {"type": "integer"}}});
    let either = json!({"type": "object", "anyOf": [{"required": ["a"]}, {"required": ["b"]}]});
    for (schema, right, wrong) in [(list, json!([1]), json!(["1"])), (either, json!({"b": 1}), json!({}))] {
        let tool = StructuredOutput::new(&schema).unwrap();
        let offered = jsonschema::validator_for(&tool.spec().input_schema).unwrap();
        assert!(offered.is_valid(&json!({"value": right})) && !offered.is_valid(&json!({"value": wrong})));
        assert_eq!(run(&tool, json!({"value": right})).await.effect, Some(TurnEffect::Answer(right)));
        assert_eq!(run(&tool, json!({"value": wrong})).await.effect, Some(TurnEffect::WrongAnswer));
        assert_fails(run(&tool, json!({})).await, "`value`");
    }
}

#[test]
fn a_bad_schema_is_refused_and_no_reference_is_opened() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "{}").unwrap();
    let server = agent_testkit::Server::start([]);
    for schema in [
        json!(true),
        json!({"type": "objekt"}),
        json!({"pattern": "("}),
        json!({"$ref": "#/$defs/none"}),
        json!({"$ref": format!("file://{}", file.path().display())}),
        json!({"$ref": format!("{}/schema.json", server.url())}),
    ] {
        assert!(StructuredOutput::new(&schema).is_err(), "{schema}");
    }
    assert_eq!(server.request_count(), 0);
}

#[tokio::test]
async fn a_schema_may_refer_to_itself() {
    let tree = json!({"type": "object", "properties": {"child": {"$ref": "#"}}});
    let output = run(&StructuredOutput::new(&tree).unwrap(), json!({"child": {"child": 1}})).await;
    assert_fails(output, "at /child/child");
    let circle = StructuredOutput::new(&json!({"type": "object", "$ref": "#"})).unwrap();
    assert!(run(&circle, json!({})).await.effect.is_some());
}
