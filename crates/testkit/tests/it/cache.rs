use agent_core::{Money, Tokens};
use agent_testkit::{Script, Server, say};
use serde_json::{Value, json};

use crate::client::*;

/// A prompt of so many blocks of 100 tokens, with a marker on the last.
fn prompt(blocks: usize, ttl: &str) -> Value {
    let mut content = vec![json!({"type": "text", "text": "x".repeat(388)}); blocks];
    content[blocks - 1]["cache_control"] = json!({"type": "ephemeral", "ttl": ttl});
    body([user(content)])
}

/// The tokens that were read from the cache, written to it, and neither.
async fn classes(server: &Server, body: Value) -> [u64; 3] {
    let tokens = Tokens::from_api(&ask(server, body).await["usage"]);
    [tokens.cache_read, tokens.cache_write(), tokens.input]
}

#[tokio::test]
async fn a_marker_looks_back_twenty_blocks() {
    let server = Server::start(Script::always(say("Hi")));
    assert_eq!(classes(&server, prompt(5, "5m")).await, [0, 0, 500], "too small to cache");
    assert_eq!(classes(&server, prompt(10, "5m")).await, [0, 1000, 0]);
    assert_eq!(classes(&server, prompt(29, "5m")).await, [1000, 1900, 0]);
    assert_eq!(classes(&server, prompt(49, "5m")).await, [0, 4900, 0]);
}

#[tokio::test]
async fn another_model_other_parameters_or_time_miss() {
    let server = Server::start(Script::always(say("Hi")));
    classes(&server, prompt(10, "5m")).await;
    assert_eq!(classes(&server, with(prompt(10, "5m"), json!({"max_tokens": 50}))).await, [1000, 0, 0]);
    for fields in [json!({"model": "claude-sonnet-5-6"}), json!({"tool_choice": {"type": "none"}})] {
        assert_eq!(classes(&server, with(prompt(10, "5m"), fields)).await, [0, 1000, 0]);
    }
    server.expire_cache();
    assert_eq!(classes(&server, prompt(10, "5m")).await, [0, 1000, 0]);
}

#[tokio::test]
async fn each_class_is_billed_at_its_own_rate() {
    let server = Server::start(Script::always(say("Hi").output_tokens(100)));
    ask(&server, prompt(10, "1h")).await;
    ask(&server, prompt(20, "5m")).await;
    // Dollars a million: 8 for an hour's write, 0.2 for a read, 5 for a short write and 20 for output.
    assert_eq!(Some(server.bill()), Money::from_dollars((8000.0 + 200.0 + 5000.0 + 4000.0) / 1e6));
}

#[tokio::test]
async fn an_entry_expires_by_the_simulated_clock_unless_it_is_refreshed() {
    let (server, minutes) =
        (Server::start([say("Hi"), say("Hi")]), |count: u64| std::time::Duration::from_secs(count * 60));
    classes(&server, prompt(10, "5m")).await;
    for _ in 0..2 {
        server.advance_clock(minutes(4));
        let refreshed = ask(&server, with(prompt(10, "5m"), json!({"max_tokens": 0}))).await;
        assert_eq!((&refreshed["content"], &refreshed["usage"]["cache_read_input_tokens"]), (&json!([]), &json!(1000)));
    }
    server.advance_clock(minutes(5));
    assert_eq!(classes(&server, prompt(10, "5m")).await, [0, 1000, 0]);
}
