use agent_testkit::{Rules, Server, say, validate};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::client::*;

#[track_caller]
fn rejects(body: Value, words: &str) {
    let rejection = validate(&body).expect_err(words);
    assert!(rejection.message.contains(words), "{rejection}");
}

fn calls(ids: &[&str]) -> Value {
    assistant(Vec::from_iter(ids.iter().map(|id| json!({"type": "tool_use", "id": id, "name": "Read", "input": {}}))))
}

fn result(id: &str) -> Value {
    user(json!([{"type": "tool_result", "tool_use_id": id, "content": "text"}]))
}

fn png(side: u32, media_type: &str) -> Value {
    let header = [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR".as_slice(), &side.to_be_bytes(), &side.to_be_bytes()].concat();
    media("image", media_type, &header)
}

fn media(kind: &str, media_type: &str, bytes: &[u8]) -> Value {
    json!({"type": kind, "source": {"type": "base64", "media_type": media_type, "data": BASE64_STANDARD.encode(bytes)}})
}

#[test]
fn calls_and_results_must_pair_up() {
    let go = || user("Go");
    validate(&body([go(), calls(&["a", "b"]), result("a"), result("b"), go()])).unwrap();
    rejects(body([go(), calls(&["a", "b"]), result("a")]), "without `tool_result` blocks immediately after: b");
    rejects(body([go(), assistant("Hm"), result("a")]), "messages.2.content.0: unexpected `tool_use_id`");
    rejects(body([go(), calls(&["a"]), result("a"), result("a")]), "unexpected `tool_use_id`");
    rejects(body([go(), calls(&["a"]), go(), result("a")]), "Did not find 1 `tool_result` block(s)");
    rejects(body([go(), calls(&["a"]), result("a"), calls(&["a"]), result("a")]), "ids must be unique");
    rejects(body([go(), calls(&["a:1"]), result("a:1")]), "tool_use.id: String should match pattern");
    let failed =
        |content| user(json!([{"type": "tool_result", "tool_use_id": "a", "content": content, "is_error": true}]));
    rejects(body([go(), calls(&["a"]), failed(json!(""))]), "content cannot be empty");
    rejects(body([go(), calls(&["a"]), failed(json!([png(1, "image/png")]))]), "must be type `text`");
}

#[test]
fn a_system_message_may_be_empty_only_if_it_sets_something() {
    let mut system = json!({"role": "system", "content": []});
    rejects(body([user("Go"), system.clone()]), "must have non-empty content");
    system["output_config"] = json!({"effort": "low"});
    validate(&body([user("Go"), system])).unwrap();
}

#[test]
fn nothing_may_be_blank() {
    rejects(body([]), "at least one message");
    rejects(body([user(json!([]))]), "must have non-empty content");
    rejects(body([user(json!([{"type": "text", "text": ""}]))]), "must be non-empty");
    rejects(body([user("\n\u{1c}")]), "non-whitespace text");
    rejects(with(hello(), json!({"system": " "})), "system.0: text content blocks must contain non-whitespace");
}

#[test]
fn parameters_must_suit_the_model() {
    let old = "claude-haiku-4-5";
    for (fields, words) in [
        (json!({"model": "opus"}), "model: opus"),
        (json!({"max_tokens": 128_001}), "128001 > 128000"),
        (json!({"thinking": {"type": "disabled"}}), "\"thinking.type.disabled\" is not supported"),
        (json!({"model": old, "thinking": {"type": "adaptive"}}), "adaptive thinking is not supported"),
        (json!({"model": old, "thinking": {"type": "enabled", "budget_tokens": 4000}}), "must be greater than"),
        (json!({"model": old, "output_config": {"effort": "low"}}), "output_config.effort"),
        (
            json!({"model": "claude-opus-5", "thinking": {"type": "disabled"}, "output_config": {"effort": "max"}}),
            "cannot be turned off",
        ),
        (json!({"tool_choice": {"type": "any"}}), "are not supported for this model"),
        (json!({"speed": "fast"}), "speed: Extra inputs are not permitted"),
    ] {
        rejects(with(hello(), fields), words);
    }
    validate(&with(hello(), json!({"model": old, "tool_choice": {"type": "any"}}))).unwrap();
    Rules::new().validate(&with(hello(), json!({"speed": "fast"})), &["fast-mode-2026-02-01"]).unwrap();

    let unknown = with(hello(), json!({"model": "local", "thinking": {"type": "disabled"}}));
    validate(&unknown).unwrap();
    assert_eq!(Rules::new().only_known_models().validate(&unknown, &[]).unwrap_err().status, 404);

    let budgeted = json!({"model": old, "thinking": {"type": "enabled", "budget_tokens": 1024}});
    rejects(with(body([user("Go"), calls(&["a"]), result("a")]), budgeted), "but found `tool_use`");
}

#[test]
fn tools_and_markers_must_be_well_formed() {
    let offering = |tools: &[(&str, Value)]| {
        let tools: Vec<_> = tools.iter().map(|(name, schema)| json!({"name": name, "input_schema": schema})).collect();
        with(hello(), json!({"tools": tools}))
    };
    let object = || json!({"type": "object"});
    rejects(offering(&[("a", object()), ("a", object())]), "Tool names must be unique");
    rejects(offering(&[(&"a".repeat(65), object())]), "custom.name: String should match pattern");
    rejects(offering(&[("a", json!({"anyOf": []}))]), "at the top level");
    rejects(offering(&[("a", json!({"type": "object", "properties": {"x": {"type": "str"}}}))]), "schema is invalid");

    let marked = |ttl| json!({"type": "text", "text": "x", "cache_control": {"type": "ephemeral", "ttl": ttl}});
    rejects(body([user(vec![marked("5m"); 5])]), "A maximum of 4 blocks with cache_control may be provided. Found 5.");
    rejects(body([user(vec![marked("5m"), marked("1h")])]), "must not come after");
}

#[test]
fn media_is_judged_by_its_bytes() {
    validate(&body([user(vec![png(8000, "image/png"); 20])])).unwrap();
    rejects(body([user(vec![png(8001, "image/png")])]), "exceed max allowed size: 8000 pixels");
    rejects(body([user(vec![png(2001, "image/png"); 21])]), "for many-image requests: 2000 pixels");
    rejects(body([user(vec![png(1, "image/jpeg")])]), "appears to be a image/png image");
    rejects(body([user(vec![media("image", "image/png", b"<html></html>")])]), "Could not process image");
    let pdf = format!("%PDF-1.4 /Type /Pages {}", "/Type /Page ".repeat(601));
    rejects(body([user(vec![media("document", "application/pdf", pdf.as_bytes())])]), "A maximum of 600 PDF pages");
}

#[tokio::test]
async fn the_server_checks_the_key_the_json_and_the_size() {
    let server = Server::builder().window(100).start(say("Hi"));
    let message = async |body: String| ask(&server, body).await["error"]["message"].as_str().unwrap().to_owned();
    assert_eq!(
        message(body([user("x".repeat(400))]).to_string()).await,
        "prompt is too long: 103 tokens > 100 maximum"
    );
    assert!(message(hello().to_string().replace("Hello", "\\ud83d")).await.contains("no low surrogate"));
    assert_eq!(ask(&server, " ".repeat((32 << 20) + 1)).await["error"]["type"], "request_too_large");

    let server = Server::builder().key("another").start(say("Hi"));
    assert_eq!(ask(&server, hello()).await["error"]["type"], "authentication_error");
}
