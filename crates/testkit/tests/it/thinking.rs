use agent_testkit::{Script, Server, think, validate};
use serde_json::{Value, json};

use crate::client::*;

/// Adds a reply with thinking, and a user message after it.
async fn extend(mut request: Value) -> Value {
    let server = Server::start(Script::always(think("Hm").say("Yes")));
    let reply = assistant(ask(&server, &request).await["content"].clone());
    server.assert_none_rejected();
    request["messages"].as_array_mut().unwrap().extend([reply, user("Go on")]);
    request
}

/// Messages 1, 3 and 5 start with thinking.
async fn conversation() -> Value {
    extend(extend(extend(with(hello(), json!({"system": "Be brief"}))).await).await).await
}

fn without_thinking(request: &Value, messages: &[usize]) -> Value {
    let mut request = request.clone();
    for index in messages {
        request["messages"][index]["content"].as_array_mut().unwrap().remove(0);
    }
    request
}

fn verdict(request: &Value) -> String {
    validate(request).map_or_else(|rejection| rejection.message, |()| "valid".to_owned())
}

#[tokio::test]
async fn thinking_is_bound_to_all_before_it() {
    let original = conversation().await;
    let changed = |pointer: &str, value: Value| {
        let mut request = original.clone();
        *request.pointer_mut(pointer).unwrap() = value;
        request
    };
    let unbound = "Invalid `signature` in `thinking` block. The block is bound to a different conversation";
    assert!(verdict(&changed("/system", json!("Be long"))).contains(unbound));
    assert!(verdict(&changed("/messages/2/content", json!("Stop"))).starts_with("messages.3.content.0"));
    assert!(verdict(&changed("/messages/5/content/0/thinking", json!("Ha"))).contains("cannot be modified"));
    assert!(verdict(&changed("/messages/1/content/0/signature", json!(""))).ends_with("in `thinking` block"));
    let tools = json!({"tools": [{"name": "a", "input_schema": {"type": "object"}}]});
    assert!(verdict(&with(original.clone(), tools.clone())).contains(unbound));

    let respelt = json!([{"text": "Hello", "cache_control": {"type": "ephemeral"}, "type": "text"}]);
    assert_eq!(verdict(&changed("/messages/0/content", respelt)), "valid");
    assert_eq!(verdict(&changed("/model", json!("claude-sonnet-5-6"))), "valid");
    assert_eq!(verdict(&with(changed("/model", json!("claude-opus-4-8")), tools)), "valid");
}

#[tokio::test]
async fn kept_thinking_must_be_one_unbroken_run() {
    let original = conversation().await;
    for dropped in [&[1][..], &[5], &[1, 3], &[1, 3, 5]] {
        assert_eq!(verdict(&without_thinking(&original, dropped)), "valid", "{dropped:?}");
    }
    assert!(verdict(&without_thinking(&original, &[3])).starts_with("messages.5.content.0"));

    let mut restored = extend(without_thinking(&original, &[1])).await;
    assert_eq!(verdict(&restored), "valid");
    restored["messages"][1] = original["messages"][1].clone();
    assert!(verdict(&restored).starts_with("messages.7.content.0"));
}

#[tokio::test]
async fn a_turn_cannot_end_in_thinking() {
    let mut request = extend(hello()).await;
    request["messages"][1]["content"].as_array_mut().unwrap().pop();
    assert!(verdict(&request).contains("final block"));
}
