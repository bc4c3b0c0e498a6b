//! OpenAI's Responses API.

use std::sync::Arc;

use agent_api_client::{OpenAi, Options};
use agent_core::{
    Block, Effort, Message, Model, ModelErrorKind as Kind, Role, StopReason, ThinkingChoice, ToolResult, Unobserved,
    message::Media,
};
use agent_testkit::{Fault, Framing, Rejection, Script, Server, call, raw, say, think};
use agent_transport::Client;
use serde_json::{Value, json};

use crate::support::{hello, last_body, openai, round, task, without_thinking};

const MODEL: &str = "gpt-6.2-sol";
const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

#[test]
fn only_openai_s_and_azure_s_own_hosts_get_it_unasked() {
    for (base, path) in [
        ("https://api.openai.com/v1", "/responses"),
        ("https://eu.api.openai.com", "/v1/responses"),
        ("https://mine.openai.azure.com", "/openai/v1/responses"),
        ("https://mine.cognitiveservices.azure.com/openai/v1", "/responses"),
        ("https://mine.services.ai.azure.com/openai/v1", "/responses"),
        ("https://mine.openai.azure.com/openai/deployments/old", "/chat/completions"),
        ("https://api.openai.com.example/v1", "/chat/completions"),
        ("http://localhost:8080", "/v1/chat/completions"),
    ] {
        let model = OpenAi::new(Options::new(Client::new(), Arc::default()).base_url(base)).unwrap();
        assert_eq!(model.url(), format!("{base}{path}"));
    }
}

#[tokio::test]
async fn every_item_goes_back_in_order_and_without_ids_once_its_reasoning_is_gone() {
    let working = think("Musing").say("Looking:").call("Read", json!({"n": 1}));
    for answer in [working.clone().split_every(7), working.framed(Framing::Unstreamed)] {
        let server = Server::start(Script::always(answer));
        let model = openai(&server, OpenAi::responses);
        let second = round(&model, task(MODEL)).await;
        let key = last_body(&server)["prompt_cache_key"].clone();
        let usage = model.call(second.clone(), &Unobserved).await.unwrap().usage.tokens;
        assert!(usage == server.request(1).usage() && usage.cache_read > 0 && usage.cache_write() > 0, "{usage:?}");

        let body = last_body(&server);
        let kinds = Vec::from_iter(body["input"].as_array().unwrap().iter().map(|item| item["type"].clone()));
        assert_eq!(kinds, ["message", "reasoning", "message", "function_call", "function_call_output"]);
        assert_eq!((&body["store"], &body["prompt_cache_key"]), (&json!(false), &key));
        assert!(body["input"][2]["phase"] == "commentary" && body["input"][3]["id"].is_string(), "{body}");

        model.call(without_thinking(&second), &Unobserved).await.unwrap();
        assert_eq!(last_body(&server)["input"][1]["phase"], "commentary");
        server.assert_none_rejected();
    }
}

#[tokio::test]
async fn images_and_pdfs_stay_in_their_result() {
    let server = Server::start([call("Read", json!({})), say("Done")]);
    let model = openai(&server, OpenAi::responses);
    let reply = model.call(task(MODEL), &Unobserved).await.unwrap();
    let content = vec![
        Block::Image(Media::base64("image/png", PIXEL.to_owned())),
        Block::Document(Media::base64("application/pdf", "JVBERi0xLjQK".to_owned())),
    ];
    let result = ToolResult::new(&reply.message.tool_uses().next().unwrap().id, content, false);
    let results = Message::new(Role::User, vec![Block::ToolResult(result.clone())]);
    model.call(task(MODEL).followed_by(reply.message).followed_by(results), &Unobserved).await.unwrap();
    assert_eq!(server.request(1).tool_results(), [result]);
}

#[tokio::test]
async fn each_model_gets_an_effort_that_it_has() {
    for (name, thinking, effort, expected) in [
        (MODEL, ThinkingChoice::Off, None, Value::Null),
        ("gpt-6-luna", ThinkingChoice::Off, Some(Effort::High), json!("none")),
        ("gpt-5.5", ThinkingChoice::Adaptive, Some(Effort::Max), json!("xhigh")),
    ] {
        let (server, mut request) = (Server::start(say("Hi")), hello(name));
        (request.thinking, request.effort) = (thinking, effort);
        openai(&server, OpenAi::responses).call(request, &Unobserved).await.unwrap();
        assert_eq!(last_body(&server)["reasoning"]["effort"], expected);
    }
}

#[tokio::test]
async fn an_error_has_its_kind_in_each_of_the_three_forms() {
    let stream = |event: Value| raw(200, "text/event-stream", format!("data: {event}\n\n"));
    for (code, status, kind) in [
        ("server_error", 500, Kind::Server),
        ("server_is_overloaded", 503, Kind::Overloaded),
        ("rate_limit_exceeded", 429, Kind::RateLimited),
        ("slow_down", 429, Kind::RateLimited),
        ("insufficient_quota", 429, Kind::Billing),
        ("bio_policy", 400, Kind::Refusal),
        ("invalid_prompt", 400, Kind::Refusal),
        ("image_too_large", 400, Kind::MediaRejected),
        ("invalid_encrypted_content", 400, Kind::ThinkingRejected),
        ("context_length_exceeded", 400, Kind::PromptTooLong { tokens: None, limit: None }),
    ] {
        let failed = json!({"type": "response.failed", "response": {"error": {"code": code, "message": "No"}}});
        let event = json!({"type": "error", "code": code, "message": "No"});
        for answer in [Rejection::new(status, "No").with_code(code).into(), stream(event), stream(failed)] {
            let error =
                openai(&Server::start(answer), OpenAi::responses).call(hello(MODEL), &Unobserved).await.unwrap_err();
            assert_eq!((error.kind, &*error.message), (kind, "No"), "{code}");
        }
    }
}

#[tokio::test]
async fn an_incomplete_response_says_why_and_a_broken_one_is_no_reply() {
    for (answer, expected) in [
        (say("Long").output_tokens(99_000), Ok(StopReason::MaxTokens)),
        (say("No").stop(StopReason::Refusal), Ok(StopReason::Refusal)),
        (say("Hi").fail(Fault::Eof), Err(Kind::Broken)),
        (say("Hi").fail(Fault::Garbage), Err(Kind::Broken)),
    ] {
        let outcome = openai(&Server::start(answer), OpenAi::responses).call(hello(MODEL), &Unobserved).await;
        assert_eq!(outcome.map(|reply| reply.stop_reason).map_err(|error| error.kind), expected);
    }
}
