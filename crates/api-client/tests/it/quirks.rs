//! A request is sent again in the form that an error asks for.

use agent_api_client::{Anthropic, Caching, OpenAi};
use agent_core::{Catalog, Effort, Model, ModelFacts, ThinkingChoice, Unobserved, model::TaskBudget};
use agent_testkit::{Rules, Script, Server, error, say, think};
use serde_json::json;

use crate::support::{hello, last_body, notices, observed, openai, options, provider, round, task};

#[tokio::test]
async fn an_output_limit_is_learned_from_each_wording() {
    for words in [
        "max_tokens: 32000 > 8192, which is the maximum allowed number of output tokens for claude-3-5-haiku-20241022",
        "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]",
        "`max_tokens` must be less than or equal to `8192`, the maximum value for `max_tokens` is less than the `context_window`",
        "max_tokens is too large: 32000. This model supports at most 8192 completion tokens, whereas you provided 32000.",
        "The maximum tokens you requested exceeds the model limit of 8192",
        "it has a maxOutputTokens value of 32000 but the supported range is from 1 (inclusive) to 8193 (exclusive)",
    ] {
        let server = Server::start([error(400, words), say("Hi"), say("Hi"), error(400, words), say("Hi")]);
        let (messages, chat) = (provider(&server), openai(&server, OpenAi::chat));
        for model in [&messages as &dyn Model, &messages, &chat] {
            model.call(hello("mine"), &Unobserved).await.unwrap();
        }
        let sent = Vec::from_iter(server.requests().iter().map(|request| request.max_tokens()));
        assert_eq!(sent, [32_000, 8192, 8192, 32_000, 8192], "{words}");
    }
}

#[tokio::test]
async fn a_rejected_beta_goes_with_its_field_and_a_notice() {
    let rules = Rules::new().without_beta("task-budgets-2026-03-13").without_beta("mine");
    let server = Server::builder().rules(rules).start(Script::always(say("Hi")));
    let (model, mut request) = (Anthropic::new(options(&server).betas(["mine"])).unwrap(), task("opus"));
    request.task_budget = Some(TaskBudget::new(50_000, None));
    let (outcome, events) = observed(&model, request.clone()).await;
    assert_eq!((outcome.is_ok(), notices(&events).len()), (true, 2));
    model.call(request, &Unobserved).await.unwrap();
    assert_eq!(server.rejections().len(), 2);
    assert_eq!(server.last_request().header("anthropic-beta"), Some("fine-grained-tool-streaming-2025-05-14"));
}

#[tokio::test]
async fn a_new_model_under_an_unknown_name_gets_adaptive_thinking_and_a_word_on_effort() {
    let (mut catalog, mut request) = (Catalog::default(), hello("my-deployment"));
    let mut behind = ModelFacts::clone(&catalog.facts("opus"));
    behind.id = request.model.clone();
    catalog.insert(behind);
    let server = Server::builder().rules(Rules::new().catalog(catalog)).start(say("Hi"));
    (request.thinking, request.effort) = (ThinkingChoice::Budget(9_000), Some(Effort::Max));
    let (outcome, events) = observed(&provider(&server), request).await;
    assert!(outcome.is_ok() && notices(&events)[0].starts_with("No effort is sent"), "{events:?}");
    assert_eq!(last_body(&server)["thinking"], json!({"type": "adaptive"}));
}

#[tokio::test]
async fn a_cache_lifetime_or_marker_that_is_refused_is_given_up() {
    let refusals =
        ["system.0.cache_control.ephemeral.ttl: Extra inputs are not permitted", "Unknown field cache_control"];
    let server = Server::start(refusals.map(|words| error(400, words)).into_iter().chain([say("Hi")]));
    let model = Anthropic::new(options(&server).caching(Caching::OneHour)).unwrap();
    model.call(task("opus"), &Unobserved).await.unwrap();
    let markers = [0, 1, 2].map(|at| server.request(at).json()["system"][0]["cache_control"].clone());
    assert_eq!(json!(markers), json!([{"type": "ephemeral", "ttl": "1h"}, {"type": "ephemeral"}, null]));
    assert_eq!(model.cache_lifetime(&task("opus")), None);
}

#[tokio::test]
async fn reasoning_and_its_summary_are_left_out_where_they_are_refused() {
    let refusal = error(400, "'messages.2' : property 'reasoning_content' is unsupported");
    let server = Server::start([think("Hm").call("Read", json!({})), refusal, say("Hi")]);
    let model = openai(&server, OpenAi::chat);
    round(&model, round(&model, task("mine")).await).await;
    assert!(server.request(1).contains("Hm") && !server.request(2).contains("Hm"));

    let server =
        Server::start([error(400, "Your organization must be verified to generate reasoning summaries."), say("Hi")]);
    openai(&server, OpenAi::responses).call(hello("gpt-6-sol"), &Unobserved).await.unwrap();
    assert!(last_body(&server)["reasoning"].is_null());
}

#[tokio::test]
async fn a_lesson_that_does_not_help_is_forgotten_and_none_repeats_a_request() {
    let unhelpful = || error(400, "cache_control is not allowed here");
    let server = Server::start([unhelpful(), unhelpful(), error(400, "effort is not supported"), say("Hi")]);
    let model = provider(&server);
    for requests_so_far in [2, 3] {
        assert!(model.call(task("opus"), &Unobserved).await.is_err());
        assert_eq!(server.request_count(), requests_so_far);
    }
    assert!(model.call(task("opus"), &Unobserved).await.unwrap().usage.tokens.cache_write() > 0);
}
