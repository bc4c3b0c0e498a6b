use agent_api_client::Anthropic;
use agent_core::{
    Block, Catalog, Effort, Message, Model, Request, Role, ThinkingChoice, ToolResult, ToolUse, Unobserved,
    model::TaskBudget,
};
use agent_testkit::{Received, Script, Server, say};
use serde_json::{Value, json};

use crate::support::{hello, options, provider};

async fn sent(request: Request) -> Received {
    let server = Server::start(say("Hi"));
    provider(&server).call(request, &Unobserved).await.unwrap();
    server.request(0)
}

#[tokio::test]
async fn no_model_is_sent_a_parameter_that_it_rejects() {
    use ThinkingChoice::{Adaptive, Budget, Off};
    let server = Server::start(Script::always(say("Hi")));
    let model = provider(&server);
    for facts in Catalog::default().models() {
        for thinking in [Adaptive, Off, Budget(1), Budget(900_000)] {
            for (effort, max_tokens) in [(None, 1_000), (Some(Effort::XHigh), 1_025), (Some(Effort::Max), 900_000)] {
                let mut request = hello(&facts.id);
                (request.thinking, request.effort, request.max_tokens) = (thinking, effort, max_tokens);
                request.thinking_display = Some("updates".to_owned());
                request.task_budget = Some(TaskBudget::new(1, Some(900_000)));
                let outcome = model.call(request, &Unobserved).await;
                assert!(outcome.is_ok(), "{outcome:?} for {:?}", server.last_request());
            }
        }
    }
}

#[tokio::test]
async fn each_model_gets_the_nearest_thinking_and_effort() {
    use Effort::{Low, Max, XHigh};
    use ThinkingChoice::{Adaptive, Budget, Off};
    let mode = |name| json!({"type": name});
    let budget = |tokens| json!({"type": "enabled", "budget_tokens": tokens});
    for (model, thinking, effort, expected_thinking, expected_effort) in [
        ("opus", Adaptive, None, mode("adaptive"), None),
        ("opus", Off, Some(Max), mode("adaptive"), Some("max")),
        ("opus", Budget(5_000), Some(Low), mode("adaptive"), Some("low")),
        ("haiku", Off, Some(Max), mode("disabled"), Some("high")),
        ("claude-sonnet-5-5", Off, Some(XHigh), mode("between_tools"), Some("high")),
        ("claude-opus-4-6", Budget(5_000), Some(XHigh), budget(5_000), Some("high")),
        ("claude-haiku-4-5", Adaptive, Some(Max), budget(16_000), None),
        ("claude-haiku-4-5", Budget(1), None, budget(1_024), None),
        ("claude-haiku-4-5", Budget(99_000), None, budget(31_999), None),
        ("a-local-model", Adaptive, None, Value::Null, None),
    ] {
        let mut request = hello(model);
        (request.thinking, request.effort) = (thinking, effort);
        let sent = sent(request).await;
        assert_eq!(sent.json()["thinking"], expected_thinking, "{sent:?}");
        assert_eq!(sent.json()["output_config"]["effort"].as_str(), expected_effort, "{sent:?}");
    }
}

#[tokio::test]
async fn under_a_budget_a_tool_loop_without_thinking_goes_on_without_until_the_next_prompt() {
    let in_loop = hello("claude-haiku-4-5")
        .followed_by(Message::new(Role::Assistant, vec![Block::ToolUse(ToolUse::new("t", "Read", json!({})))]))
        .followed_by(Message::new(Role::User, vec![Block::ToolResult(ToolResult::new("t", Vec::new(), false))]));
    assert_eq!(sent(in_loop.clone()).await.json()["thinking"]["type"], "disabled");

    let done = Message::new(Role::Assistant, vec![Block::text("Done")]);
    let next_prompt = in_loop.followed_by(done).followed_by(Message::user("More"));
    assert_eq!(sent(next_prompt).await.json()["thinking"]["type"], "enabled");
}

#[tokio::test]
async fn the_address_headers_and_betas_are_the_caller_s() {
    let server = Server::start(say("Hi"));
    let options = (options(&server).base_url(format!(" {}/?team=a\n", server.url())))
        .headers("\u{feff}X-Team: a: b\r\n\r\nanthropic-beta: one, two\r\n")
        .betas(["two"]);
    Anthropic::new(options).unwrap().call(hello("sonnet"), &Unobserved).await.unwrap();
    let sent = server.request(0);
    assert_eq!((sent.path(), sent.model()), ("/v1/messages?team=a", "claude-sonnet-5-6"));
    let headers = ["x-team", "anthropic-beta", "anthropic-version"].map(|name| sent.header(name).unwrap());
    assert_eq!(headers, ["a: b", "two,one", "2023-06-01"]);
}
