use std::sync::Arc;

use agent_core::StopReason;
use agent_testkit::{Answer, Script, ScriptedModel, error, say};
use agent_tools::WebSearch;
use serde_json::{Value, json};

use crate::{assert_fails, run};

fn searched(content: Value) -> Answer {
    Answer::new()
        .block(json!({"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "q"}}))
        .block(json!({"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": content}))
}

fn tool(script: impl Into<Script>) -> (WebSearch, ScriptedModel) {
    let model = ScriptedModel::new(script);
    (WebSearch::new(Arc::new(model.clone()), "claude-haiku-5-5"), model)
}

#[tokio::test]
async fn a_paused_search_goes_on_and_gives_its_answer_with_sources() {
    let hit =
        json!({"type": "web_search_result", "title": "Notes", "url": "https://a.test/", "encrypted_content": "x"});
    let (tool, model) = tool([searched(json!([hit, hit])).stop(StopReason::PauseTurn), say("It is ").say("2.0.")]);
    let output = run(&tool, json!({"query": "q", "allowed_domains": ["a.test"], "blocked_domains": []})).await;
    assert_eq!(output.to_text(), "It is 2.0.\n\nSources:\n- Notes: https://a.test/");
    let offered = &model.request(0).json()["tools"][0].clone();
    assert_eq!((&offered["type"], &offered["max_uses"]), (&json!("web_search_20250305"), &json!(5)));
    assert_eq!((&offered["allowed_domains"], offered.get("blocked_domains")), (&json!(["a.test"]), None));
    model.assert_none_rejected();
}

#[tokio::test]
async fn a_failed_search_is_an_error_and_never_a_guess() {
    let limited = searched(json!({"type": "web_search_tool_result_error", "error_code": "too_many_requests"}));
    let (tool, _) = tool([limited.say("I think 1.0."), say("I think 1.0."), error(400, "Search is not enabled")]);
    for cause in ["too_many_requests", "ran none", "not enabled"] {
        assert_fails(run(&tool, json!({"query": "q"})).await, cause);
    }
    assert_fails(run(&tool, json!({"query": " "})).await, "The query must");
    let both = json!({"query": "q", "allowed_domains": ["a.test"], "blocked_domains": ["b.test"]});
    assert_fails(run(&tool, both).await, "not both");
}

#[tokio::test]
async fn searches_are_limited_in_number() {
    let (tool, model) = tool(Script::always(searched(json!([]))));
    for _ in 0..200 {
        assert_eq!(run(&tool, json!({"query": "q"})).await.to_text(), "The search found nothing.");
    }
    assert_fails(run(&tool, json!({"query": "q"})).await, "200 searches");
    assert_eq!(model.request_count(), 200);
}
