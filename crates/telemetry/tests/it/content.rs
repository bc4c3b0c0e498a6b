use agent_core::{End, Secrets};
use serde_json::json;

use crate::{Collector, collect, deliver, events::*, feed, settings_for};

const SECRET: &str = "open \"sesame\" 123456";

async fn sent(text: &str) -> (String, String) {
    let collector = Collector::start();
    let variables = [
        ("OTEL_LOG_USER_PROMPTS", "1"),
        ("OTEL_LOG_TOOL_DETAILS", "1"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20collector%2Btoken"),
    ];
    let settings = settings_for(&collector, &variables).secrets(Secrets::new([("PASS".into(), SECRET.into())]));
    deliver(feed(settings, [started(), prompt(text), called("Bash", json!({"c": text})), finished(End::Completed)]))
        .await;
    let of = |span, key: &str| collector.span(span).attributes[key].as_str().unwrap().to_owned();
    (of("invoke_agent", "agent.prompt"), of("execute_tool", "gen_ai.tool.call.arguments"))
}

#[tokio::test]
async fn secrets_and_the_collectors_token_are_masked() {
    let masked = "[masked:PASS] [masked:OTEL_EXPORTER_OTLP_HEADERS]";
    assert_eq!(sent(&format!("{SECRET} collector+token")).await, (masked.into(), json!({"c": masked}).to_string()));
}

#[tokio::test]
async fn long_text_is_cut_between_characters_and_leaves_no_half_of_a_secret() {
    assert_eq!(sent(&"€".repeat(9_000)).await.0, "€".repeat(2_730));
    assert!(sent(&("x".repeat(8_184) + SECRET)).await.0.ends_with("x[masked:"));
}

#[tokio::test]
async fn the_conversation_has_the_standard_attributes_only_if_it_is_asked_for() {
    let events =
        || [started(), prompt("Look"), request(), replied(), called("Read", json!({})), finished(End::Completed)];
    let collector = collect(&[("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "SPAN_ONLY")], events()).await;
    let parts = |text: &str| json!([{"type": "text", "content": text}]);
    let asked = json!([{"role": "user", "parts": parts("Look")}]);
    let answered = json!([{"role": "assistant", "parts": parts("Done."), "finish_reason": "end_turn"}]);
    assert_eq!(collector.span("invoke_agent").attributes["gen_ai.input.messages"], asked.to_string());
    assert_eq!(collector.span("chat").attributes["gen_ai.output.messages"], answered.to_string());
    assert_eq!(collector.span("execute_tool").attributes["gen_ai.tool.call.result"], "ok");

    let sent = collect(&[("OTEL_LOG_USER_PROMPTS", "1"), ("OTEL_LOG_TOOL_DETAILS", "1")], events()).await.text();
    assert!(!sent.contains("Done.") && !sent.contains("call.result"));
}
