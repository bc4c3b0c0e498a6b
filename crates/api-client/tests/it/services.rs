//! What Anthropic and the three clouds must do alike, and where they differ.

use std::{sync::Arc, time::Duration};

use agent_api_client::{Anthropic, Bedrock, Credential, FallbackModels, Foundry, OpenAi, Options, Retry, Vertex};
use agent_core::{Message, Model, ModelErrorKind as Kind, StopReason, ThinkingChoice, Unobserved, model::TaskBudget};
use agent_testkit::{Answer, Rejection, Rules, Script, Server, error, say, think};
use agent_transport::Client;
use serde_json::json;

use crate::support::{KEY, hello, notices, observed, openai, options, provider, round, task};

fn services(server: &Server) -> [Box<dyn Model>; 4] {
    let under = |path| options(server).base_url(format!("{}{path}", server.url())).credential(Credential::bearer(KEY));
    [
        Box::new(provider(server)),
        Box::new(Bedrock::new(under(""), "us-east-1").unwrap()),
        Box::new(Vertex::new(under("/v1"), "project", "global").unwrap()),
        Box::new(Foundry::new(under("/anthropic"), None).unwrap()),
    ]
}

#[tokio::test]
async fn a_refresh_costs_one_read_and_keeps_the_entry() {
    for at in 0..4 {
        let server = Server::start([think("Hm").call("Read", json!({})), say("Done")]);
        let model = &services(&server)[at];
        let second = round(model, task("opus")).await;
        let (lifetime, written) = (model.cache_lifetime(&task("opus")).unwrap(), server.usage().cache_write());
        server.advance_clock(lifetime - Duration::from_secs(30));
        let refreshed = model.call(task("opus").cache_refresh(), &Unobserved).await.unwrap().usage.tokens;
        assert_eq!((refreshed.cache_read, refreshed.prompt(), refreshed.output), (written, written, 0));
        server.advance_clock(lifetime - Duration::from_secs(30));
        assert_eq!(model.call(second, &Unobserved).await.unwrap().usage.tokens.cache_read, written);
    }
    let (model, mut budgeted) = (provider(&Server::start([])), task("claude-opus-4-6"));
    budgeted.thinking = ThinkingChoice::Budget(2_000);
    assert_eq!(model.cache_lifetime(&budgeted), None);

    let handover = json!({"type": "fallback", "to": {"model": "claude-sonnet-5-6"}});
    let server = Server::start([Answer::new().block(handover).call("Read", json!({}))]);
    let model = provider(&server);
    assert_eq!(model.cache_lifetime(&round(&model, task("opus")).await), None);
}

#[tokio::test]
async fn a_count_is_that_of_the_bill() {
    let server = Server::start(Script::always(say("Hi")));
    let responses: Box<dyn Model> = Box::new(openai(&server, OpenAi::responses));
    for model in services(&server).into_iter().chain([responses]) {
        let billed = model.call(task("opus"), &Unobserved).await.unwrap().usage.tokens.prompt();
        assert_eq!(model.count_tokens(&task("opus")).await, Some(billed));
    }
    let server = Server::builder().side_route("/v1/messages/count_tokens", error(404, "No")).start([]);
    let model = provider(&server);
    assert_eq!([model.count_tokens(&task("opus")).await, model.count_tokens(&task("opus")).await], [None; 2]);
    assert_eq!(server.side_log().request_count(), 1);
}

#[tokio::test]
async fn a_model_that_needs_data_retention_leads_to_its_substitute() {
    let server = Server::builder().rules(Rules::new().without_data_retention()).start(Script::always(say("Hi")));
    for service in services(&server) {
        assert_eq!(service.call(hello("opus"), &Unobserved).await.unwrap_err().kind, Kind::ModelUnavailable);
        let models = FallbackModels::new(Arc::default(), ["sonnet"]).if_unavailable("opus", "claude-opus-5-5");
        let stack = Retry::new(service).with_fallbacks(models);
        assert_eq!(stack.call(hello("opus"), &Unobserved).await.unwrap().model, "claude-opus-5-5");
        assert_eq!(stack.call(hello("fable"), &Unobserved).await.unwrap().model, "claude-sonnet-5-6");
    }
}

#[tokio::test]
async fn bedrock_s_exceptions_betas_limit_and_hosts() {
    let quota = Rejection::new(400, "Too many").with_code("ServiceQuotaExceededException");
    let denied = error(403, "You don't have access to the model with the specified model ID.");
    let server = Server::start([error(503, "Busy"), quota.into(), denied, say("Hi")]);
    let bedrock = &services(&server)[1];
    for kind in [Kind::Overloaded, Kind::RateLimited, Kind::ModelUnavailable] {
        assert_eq!(bedrock.call(hello("opus"), &Unobserved).await.unwrap_err().kind, kind);
    }

    let mut request = task("opus");
    (request.task_budget, request.thinking_display) = (Some(TaskBudget::new(50_000, None)), Some("titles".to_owned()));
    assert_eq!(notices(&observed(bedrock, request).await.1).len(), 2);
    assert!(String::from_utf8_lossy(server.last_request().bytes()).contains("fine-grained-tool-streaming"));

    let large = hello("opus").followed_by(Message::user("x".repeat(20_000_000)));
    assert!(bedrock.call(large, &Unobserved).await.unwrap_err().message.contains("limit is 20000000"));
    let sovereign = Bedrock::new(Options::new(Client::new(), Arc::default()), "eusc-de-east-1").unwrap();
    assert_eq!(sovereign.base_url(), "https://bedrock-runtime.eusc-de-east-1.amazonaws.eu");
}

#[tokio::test]
async fn the_server_hands_a_declined_request_on_only_if_it_may() {
    let declined = || say("No").stop(StopReason::Refusal);
    let server = Server::start([declined(), declined(), say("So:").call("Read", json!({})), say("Done")]);
    assert_eq!(provider(&server).call(task("opus"), &Unobserved).await.unwrap().stop_reason, StopReason::Refusal);

    let model = Anthropic::new(options(&server).server_fallback(true)).unwrap();
    let (reply, events) = observed(&model, task("opus")).await;
    assert!(notices(&events)[0].contains("handed it to claude-opus-4-8"), "{events:?}");
    // A cloud does not know the block that marks the move.
    services(&server)[1].call(crate::support::answered(task("opus"), &reply.unwrap()), &Unobserved).await.unwrap();
    assert!(!server.last_request().contains("fallback"));
}
