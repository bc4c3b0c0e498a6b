use std::time::Duration;

use agent_api_client::Anthropic;
use agent_core::{Message, Model, ModelErrorKind as Kind, Unobserved};
use agent_testkit::{Fault, Rejection, Server, call, error, hang, raw, reset, say};
use agent_transport::Timeouts;
use serde_json::json;

use crate::support::{hello, options, outcome, provider};

const PAGE: &str = "<html><style>p { color: red }</style><h1>Gateway</h1>\n<p>Please sign in</p></html>";

#[tokio::test]
async fn each_failure_has_its_kind_and_its_request_id() {
    let spent = |code| Rejection::new(429, "No more").with_code(code).into();
    let coded = |code| Rejection::new(400, "No").with_code(code).into();
    for (answer, kind, is_transient) in [
        (error(400, "messages.0: wrong"), Kind::InvalidRequest, false),
        (error(400, "messages.1.content.0: Invalid `signature` in `thinking` block"), Kind::ThinkingRejected, false),
        (error(400, "Could not process image"), Kind::MediaRejected, false),
        (error(400, "A maximum of 100 PDF pages may be provided"), Kind::MediaRejected, false),
        (error(400, "You have reached your specified workspace API usage limits"), Kind::Billing, false),
        (coded("document_text_limit_exceeded"), Kind::MediaRejected, false),
        (coded("request_body_timeout"), Kind::Server, true),
        (coded("tool_use_failed"), Kind::Server, true),
        (error(403, "This key may not use the model claude-opus-5-6"), Kind::ModelUnavailable, false),
        (error(401, "No"), Kind::Authentication, false),
        (error(402, "No"), Kind::Billing, false),
        (error(403, "No"), Kind::Permission, false),
        (error(404, "model: x"), Kind::UnknownModel, false),
        (error(408, "No"), Kind::Server, true),
        (error(409, "No"), Kind::Server, true),
        (error(429, "No"), Kind::RateLimited, true),
        (spent("ramp_limit_exceeded"), Kind::RateLimited, true),
        (spent("enforced_spend_limit_reached"), Kind::Billing, false),
        (spent("contract_spend_limit_reached").header("x-should-retry", true), Kind::Billing, false),
        (error(500, "No"), Kind::Server, true),
        (error(500, "No").header("x-should-retry", false), Kind::Server, false),
        (error(400, "No").header("x-should-retry", true), Kind::InvalidRequest, true),
        (error(504, "No"), Kind::Server, true),
        (error(529, "No"), Kind::Overloaded, true),
        (say("Hi").fail(Fault::Error(529)), Kind::Overloaded, true),
        (say("Hi").fail(Fault::Error(429)), Kind::RateLimited, true),
        (say("Hi").fail(Fault::Error(400)), Kind::InvalidRequest, false),
        (say("Hi").fail(Fault::Eof), Kind::Broken, true),
        (say("Hi").fail(Fault::Garbage), Kind::Broken, true),
        (call("Write", json!({"content": "long enough"})).fail_mid_block(Fault::Eof), Kind::Broken, true),
    ] {
        let error = outcome(answer).await.unwrap_err();
        assert_eq!((error.kind, error.is_transient()), (kind, is_transient), "{error}");
        assert!(error.to_string().contains("req_000000"), "{error}");
    }
}

#[tokio::test]
async fn a_lost_connection_is_broken_and_a_silent_one_stalled() {
    for answer in [reset(), say("Hi").fail(Fault::Reset)] {
        assert_eq!(outcome(answer).await.unwrap_err().kind, Kind::Broken);
    }
    for answer in [hang(), say("Hi").fail(Fault::Stall)] {
        let server = Server::start(answer);
        let timeouts = Timeouts::silence(Duration::from_millis(200)).connect(Duration::from_secs(120));
        let model = Anthropic::new(options(&server).timeouts(timeouts)).unwrap();
        assert_eq!(model.call(hello("opus"), &Unobserved).await.unwrap_err().kind, Kind::Stalled);
    }
}

#[tokio::test]
async fn an_untrusted_certificate_is_not_worth_a_retry() {
    let server = Server::builder().tls().start([]);
    let error = provider(&server).call(hello("opus"), &Unobserved).await.unwrap_err();
    assert_eq!((error.kind, error.is_transient()), (Kind::Certificate, false));
}

#[tokio::test]
async fn an_answer_that_is_no_reply_is_quoted_in_plain_words() {
    for (answer, kind, words) in [
        (raw(502, "text/html", PAGE), Kind::Server, "HTTP 502: Gateway Please sign in"),
        (raw(403, "text/html", PAGE), Kind::Permission, "HTTP 403: Gateway Please sign in"),
        (raw(200, "text/html", PAGE), Kind::Broken, "an HTML page, not a model's reply: Gateway Please sign in"),
        (raw(200, "text/plain", "All good"), Kind::Broken, "not a model's reply: All good"),
        (raw(200, "application/json", r#"{"ok":1}"#), Kind::Broken, r#"not a model's reply: {"ok":1}"#),
        (raw(200, "application/json", r#"{"error":{"message":"Down"}}"#), Kind::Server, "Down"),
        (raw(200, "text/event-stream", ""), Kind::Broken, "was empty"),
        (raw(503, "text/plain", ""), Kind::Server, "Service Unavailable"),
        (raw(500, "text/plain", b"a\x1b[2J\xff".to_vec()), Kind::Server, "a [2J\u{fffd}"),
        (raw(307, "text/plain", ""), Kind::InvalidRequest, "redirects are not followed"),
    ] {
        let error = outcome(answer).await.unwrap_err();
        assert!(error.kind == kind && error.to_string().contains(words), "{error:?}");
    }
    let error = outcome(raw(500, "text/plain", "€".repeat(1 << 20))).await.unwrap_err();
    assert_eq!(error.message.chars().count(), 2_001);
}

#[tokio::test]
async fn every_wording_of_a_prompt_that_is_too_long_is_known() {
    let body = |status, body: serde_json::Value| raw(status, "application/json", body.to_string());
    let llama = json!({"error": {
        "code": 400, "type": "exceed_context_size_error", "n_prompt_tokens": 3256, "n_ctx": 2048,
        "message": "request (3256 tokens) exceeds the available context size (2048 tokens), try increasing it",
    }});
    let openai = "This model's maximum context length is 8,192 tokens. However, your messages resulted in 9000 tokens.";
    let vllm = "The decoder prompt (length 5000) is longer than the maximum model length of 4096.";
    let with_reply = "input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000";
    for (answer, tokens, limit) in [
        (error(400, "prompt is too long: 210000 tokens > 200000 maximum"), Some(210_000), Some(200_000)),
        (error(400, with_reply), Some(190_000), Some(168_000)),
        (body(400, json!({"message": "Input is too long for requested model."})), None, None),
        (body(413, json!([{"error": {"message": "Prompt is too long"}}])), None, None),
        (error(500, "PROMPT IS TOO LONG").header("x-should-retry", true), None, None),
        (body(400, llama), Some(3256), Some(2048)),
        (error(400, openai), Some(9000), Some(8192)),
        (body(400, json!({"error": {"message": "No", "code": "context_length_exceeded"}})), None, None),
        (error(400, "Your input exceeds the context window of this model."), None, None),
        (error(400, vllm), Some(5000), Some(4096)),
        (
            error(400, "The input token count (9000) exceeds the maximum number of tokens allowed (8192)."),
            Some(9000),
            Some(8192),
        ),
        (
            error(
                400,
                "Input tokens exceed the configured limit of 8192 tokens. Your messages resulted in 9000 tokens.",
            ),
            Some(9000),
            Some(8192),
        ),
        (
            error(400, "The input (9000 tokens) is longer than the model's context length (8192 tokens)."),
            Some(9000),
            Some(8192),
        ),
        (error(400, "Please reduce the length. Current length is 9000 while limit is 8192"), Some(9000), Some(8192)),
        (error(400, "Input too long: 9000 input tokens, limit is 8192 for this model"), Some(9000), Some(8192)),
        (error(400, "The maximum input length is 200 tokens"), None, Some(200)),
        (error(400, "This passes the model's maximum context limit"), None, None),
        (raw(413, "text/html", PAGE), None, None),
    ] {
        let error = outcome(answer).await.unwrap_err();
        assert_eq!((error.kind, error.is_transient()), (Kind::PromptTooLong { tokens, limit }, false), "{error}");
    }
}

#[tokio::test]
async fn a_request_over_the_limit_is_not_sent() {
    let server = Server::start([]);
    let request = hello("opus").followed_by(Message::user("x".repeat(32 << 20)));
    let error = provider(&server).call(request, &Unobserved).await.unwrap_err();
    assert_eq!((error.kind, server.connection_count()), (Kind::PromptTooLong { tokens: None, limit: None }, 0));
}

#[tokio::test]
async fn the_server_s_wait_is_read_in_each_form() {
    let wait = async |answer| outcome(answer).await.unwrap_err().retry_after;
    let asks = |value| error(429, "Wait").header("retry-after", value);
    assert_eq!(wait(asks("1.5")).await, Some(Duration::from_millis(1500)));
    assert_eq!(wait(asks("9").header("retry-after-ms", 250)).await, Some(Duration::from_millis(250)));
    assert_eq!(wait(asks("1e99")).await, Some(Duration::MAX));
    assert!(wait(asks("Fri, 01 Jan 2100 00:00:00 GMT")).await > Some(Duration::from_secs(86_400)));
    for unusable in ["soon", "-1", "NaN", "Sat, 01 Jan 2000 00:00:00 GMT"] {
        assert_eq!(wait(asks(unusable)).await, None, "{unusable}");
    }
}
