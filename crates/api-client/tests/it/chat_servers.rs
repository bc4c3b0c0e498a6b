//! Chat Completions, as each service has it.

use std::sync::Arc;

use agent_api_client::OpenAi;
use agent_core::{Message, Model, ModelErrorKind, Money, Prefix, Request, ToolSpec, Unobserved, model::PromptSize};
use agent_testkit::{Answer, ChatServer, Framing, Script, Server, raw, say, think};
use serde_json::{Value, json};

use crate::support::{hello, last_body, notices, observed, openai, provider, round, task, without_thinking};

fn working() -> Answer {
    think("Musing").say("Looking.").call("Read", json!({"n": 1})).call("Read", json!({"n": 2}))
}

fn serve(service: ChatServer, answer: Answer) -> (Server, OpenAi) {
    let server = Server::builder().chat_server(service).start(Script::always(answer));
    let model = openai(&server, OpenAi::new);
    (server, model)
}

#[tokio::test]
async fn a_service_s_own_data_goes_back_to_it_and_to_no_other() {
    for (service, place) in [
        (ChatServer::Local, "/reasoning_content"),
        (ChatServer::DeepSeek, "/reasoning_content"),
        (ChatServer::Vllm, "/reasoning"),
        (ChatServer::OpenRouter, "/reasoning_details/0/signature"),
        (ChatServer::Gemini, "/tool_calls/0/extra_content/google/thought_signature"),
    ] {
        for answer in [working(), working().framed(Framing::Unstreamed)] {
            let (server, model) = serve(service, answer);
            let mut request = round(&model, round(&model, task("mine")).await).await;
            server.assert_none_rejected();
            let sent = last_body(&server)["messages"][2].pointer(place).cloned().unwrap_or_default();
            assert!(sent.as_str().is_some_and(|sent| !sent.is_empty()), "{service:?}: {}", last_body(&server));

            let other = Server::start(Script::always(say("Done")));
            provider(&other).call(request.clone(), &Unobserved).await.unwrap();
            openai(&other, OpenAi::responses).call(request.clone(), &Unobserved).await.unwrap();
            request.model = "another".to_owned();
            openai(&other, OpenAi::chat).call(request, &Unobserved).await.unwrap();
            for body in other.requests().iter().map(|request| String::from_utf8_lossy(request.bytes())) {
                assert!(
                    !["Musing", "provider_data", "sign"].iter().any(|word| body.contains(word)),
                    "{service:?}: {body}"
                );
            }
        }
    }
}

#[tokio::test]
async fn every_service_takes_calls_that_another_model_made_and_a_compacted_history() {
    use ChatServer::{DeepSeek, Gemini, Groq, Mistral, OpenAi, OpenRouter, Vllm};
    let foreign = round(&provider(&Server::start(working())), task("mine")).await.followed_by(Message::user("A note"));
    for service in [OpenAi, DeepSeek, Gemini, OpenRouter, Groq, Mistral, Vllm] {
        let (server, model) = serve(service, working());
        let request = round(&model, foreign.clone()).await;
        let learned_by = server.rejections().len();
        round(&model, without_thinking(&round(&model, request).await)).await;
        // Groq's allowance holds the prompt too, so a grown prompt may be turned away once more.
        assert!(service == Groq || server.rejections().len() == learned_by, "{service:?}: {:?}", server.rejections());
    }
}

#[tokio::test]
async fn mistral_s_chunks_are_read_and_sent_back() {
    let (server, model) = serve(ChatServer::Mistral, working());
    round(&model, round(&model, task("mine")).await).await;
    let thinking = json!({"type": "thinking", "thinking": [{"type": "text", "text": "Musing"}]});
    assert_eq!(last_body(&server)["messages"][2]["content"], json!([thinking, {"type": "text", "text": "Looking."}]));
}

#[tokio::test]
async fn claude_through_a_gateway_reads_each_request_from_the_cache_at_the_gateway_s_price() {
    let (server, model) = serve(ChatServer::OpenRouter, working().usage_field("cost", json!(0.25)));
    let second = round(&model, task("anthropic/claude-opus-5.6")).await;
    let usage = model.call(second, &Unobserved).await.unwrap().usage;
    assert_eq!((usage.tokens, usage.reported_cost), (server.request(1).usage(), Money::from_dollars(0.25)));
    assert!(usage.tokens.cache_write() > 0 && usage.tokens.cache_read == server.request(0).usage().prompt());
}

#[tokio::test]
async fn output_that_only_the_total_shows_is_counted() {
    let (_server, model) = serve(ChatServer::Gemini, say("Hi").output_tokens(996));
    assert_eq!(model.call(hello("mine"), &Unobserved).await.unwrap().usage.tokens.output, 996);
}

#[tokio::test]
async fn a_small_window_or_allowance_is_learned_and_reported_once_it_is_full() {
    for (service, window) in [(ChatServer::Vllm, 8_192), (ChatServer::Vllm, 33_000), (ChatServer::Groq, 12_000)] {
        let server = Server::builder().chat_server(service).window(window).start(Script::always(say("Hi")));
        let (model, mut request) = (openai(&server, OpenAi::new), task("mine"));
        model.call(request.clone(), &Unobserved).await.unwrap();
        assert!(server.request(1).max_tokens() > window / 2, "{service:?}");
        model.call(request.clone(), &Unobserved).await.unwrap();
        assert_eq!((server.request_count(), server.rejections().len()), (3, 1), "{service:?}");

        request.size = PromptSize::new(window - 300, 0);
        let error = model.call(request, &Unobserved).await.unwrap_err();
        assert_eq!(error.kind, ModelErrorKind::PromptTooLong { tokens: None, limit: Some(window) });
    }
    let (_server, model) = serve(ChatServer::Groq, say("Hi"));
    let error =
        model.call(hello("mine").followed_by(Message::user("x".repeat(60_000))), &Unobserved).await.unwrap_err();
    assert_eq!(error.kind, ModelErrorKind::PromptTooLong { tokens: None, limit: Some(12_000) });
}

#[tokio::test]
async fn tools_past_the_server_s_limit_are_left_out_with_a_notice() {
    let tools = (0..130).map(|n| ToolSpec::new(format!("t{n}"), "", json!({"type": "object"}))).collect();
    let request = Request::new("mine", Arc::new(Prefix::new(Default::default(), tools)), vec![Message::user("Hi")]);
    let (server, model) = serve(ChatServer::Groq, say("Hi"));
    let (outcome, events) = observed(&model, request).await;
    assert!(outcome.is_ok() && notices(&events)[0].contains("the first 128"), "{outcome:?}");
    assert_eq!(server.last_request().tool_names().len(), 128);
}

#[tokio::test]
async fn a_server_that_cuts_the_prompt_in_silence_is_noticed_once() {
    let (_server, model) = serve(ChatServer::Local, say("Hi").usage(agent_core::Tokens::new(4_096, 1)));
    let long = task("mine").followed_by(Message::user("word ".repeat(9_000)));
    for (request, count) in [(task("mine"), 0), (long.clone(), 1), (long, 0)] {
        assert_eq!(notices(&observed(&model, request).await.1).len(), count);
    }
}

#[tokio::test]
async fn calls_at_one_index_are_told_apart_without_ids_and_a_repeated_name_starts_none() {
    let piece =
        |id: &str, name: &str, arguments: &str| json!({"id": id, "function": {"name": name, "arguments": arguments}});
    let (a, b) = (r#"{"a":{"n":1}}"#, r#"{"b":2}"#);
    let cases: [(Vec<Value>, &[&str]); 7] = [
        (vec![piece("", "T", a), piece("", "T", b)], &[a, b]),
        (vec![piece("1", "T", a), piece("1", "T", b)], &[a, b]),
        (vec![piece("", "T", ""), piece("", "", a), piece("", "T", ""), piece("", "", b)], &[a, b]),
        (vec![piece("", "T", ""), piece("", "U", b)], &["{}", b]),
        (vec![piece("", "T", &a[..5]), piece("", "T", &a[5..]), piece("", "T", "")], &[a]),
        (vec![piece("1", "T", a), piece("1", "T", a)], &[a]),
        (vec![piece("", "", &a[..5]), piece("", "T", &a[5..])], &[a]),
    ];
    for (pieces, expected) in cases {
        let chunks = pieces
            .iter()
            .map(|piece| format!("data: {}\n\n", json!({"choices": [{"delta": {"tool_calls": [piece]}}]})));
        let (_server, model) =
            serve(ChatServer::Local, raw(200, "text/event-stream", chunks.collect::<String>() + "data: [DONE]\n\n"));
        let reply = model.call(hello("mine"), &Unobserved).await.unwrap();
        assert_eq!(
            Vec::from_iter(reply.message.tool_uses().map(|call| call.input.to_string())),
            expected,
            "{pieces:?}"
        );
    }
}
