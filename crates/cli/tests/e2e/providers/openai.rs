//! The ways in which OpenAI-compatible servers differ.

use agent_testkit::{Answer, ChatServer, Script, Server, error, raw, say, think};
use serde_json::{Value, json};

use crate::{
    providers::provider::Provider::{Anthropic, OpenAi, Responses},
    support::{Project, Run},
};

/// A stream of these deltas that ends in `stop`, with neither usage nor `[DONE]`.
fn stream(deltas: &[Value]) -> Answer {
    let choices =
        deltas.iter().map(|delta| json!({"delta": delta})).chain([json!({"delta": {}, "finish_reason": "stop"})]);
    let chunks = choices.map(|choice| format!(": waiting\n\ndata: {}\n\n", json!({"id": "c", "choices": [choice]})));
    raw(200, "text/event-stream", chunks.collect::<String>())
}

fn piece(index: u8, id: Option<&str>, name: Option<&str>, arguments: impl Into<Value>) -> Value {
    json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments.into()}}]})
}

fn run(server: &Server) -> Run {
    OpenAi.agent(&Project::without_git(), server).run()
}

#[test]
fn calls_are_told_apart_however_they_are_numbered() {
    let (glob, a, b) = (Some("Glob"), r#"{"pattern":"a"}"#, r#"{"pattern":"b"}"#);
    let interleaved =
        [piece(0, Some("1"), glob, &a[..5]), piece(1, Some("2"), glob, b), piece(0, Some(""), Some(""), &a[5..])];
    let on_one_index = [piece(0, Some("1"), glob, a), piece(0, Some("2"), glob, b)];
    let without_ids = [piece(0, None, glob, a), piece(1, None, glob, json!({"pattern": "b"}))];
    let with_odd_ids = [piece(0, Some("functions.Glob:0"), glob, a), piece(1, Some("functions.Glob:0"), glob, b)];
    for deltas in [&interleaved[..], &on_one_index, &without_ids, &with_odd_ids] {
        // The second reply repeats the first one's ids.
        let server = Server::start([stream(deltas), stream(deltas), say("Done.")]);
        run(&server).assert_success();
        let messages = server.request(2).messages();
        let calls = messages.iter().flat_map(|message| message.tool_uses()).map(|call| call.input.to_string());
        assert_eq!(calls.collect::<Vec<_>>(), [a, b, a, b]);
    }
}

#[test]
fn reasoning_has_two_names() {
    for field in ["reasoning", "reasoning_content"] {
        let run =
            run(&Server::start(stream(&[json!({field: "Hm"}), json!({field: "m."}), json!({"content": "Yes."})])));
        assert_eq!(run.assert_success().result()["result"], "Yes.");
        assert_eq!(run.of_type("assistant")[0]["message"]["content"][0]["thinking"], "Hmm.");
    }
}

#[test]
fn a_reply_gets_the_room_that_the_server_says_is_left() {
    let too_much = "This model's maximum context length is 8192 tokens and your request has 5000 input tokens";
    let server = Server::start([error(400, too_much), say("Hi")]);
    run(&server).assert_success();
    assert_eq!([0, 1].map(|index| server.request(index).max_tokens()), [32_000, 3192]);
}

#[test]
fn a_provider_s_own_data_survives_a_resume_and_stays_behind_on_a_move() {
    for (provider, service, data) in [
        (OpenAi, ChatServer::DeepSeek, r#""reasoning_content":"Musing""#),
        (OpenAi, ChatServer::Gemini, "signed-"),
        (OpenAi, ChatServer::OpenRouter, "testkit."),
        (Responses, ChatServer::OpenAi, "testkit."),
    ] {
        let script =
            Script::new(
                [think("Musing").call("Glob", json!({"pattern": "*"}))].into_iter().chain(vec![say("Done."); 3]),
            );
        let (project, server) = (Project::without_git(), Server::builder().chat_server(service).start(script));
        for (provider, has_data) in [(provider, true), (provider, true), (Anthropic, false)] {
            provider.agent(&project, &server).arg("--session=job").run().assert_success();
            let sent = String::from_utf8_lossy(server.last_request().bytes()).into_owned();
            assert!(sent.contains(data) == has_data && !sent.contains("provider_data"), "{service:?}, {provider:?}");
        }
    }
}

#[test]
fn it_gets_its_own_headers_and_not_anthropic_s() {
    let (project, server) = (Project::without_git(), Server::start(say("Hi")));
    let agent = OpenAi.agent(&project, &server).env("ANTHROPIC_CUSTOM_HEADERS", "x-other: 1");
    agent.env("OPENAI_CUSTOM_HEADERS", "api-key: azure").env("OPENAI_PROJECT_ID", "proj_1").run().assert_success();
    let sent = server.request(0);
    assert_eq!(
        ["api-key", "openai-project", "x-other"].map(|name| sent.header(name)),
        [Some("azure"), Some("proj_1"), None]
    );
}

#[test]
fn a_job_outgrows_a_small_window_that_only_errors_name() {
    let project = Project::without_git();
    let file = project.write("long", "Twelve words fill each of the many lines of this long file.\n".repeat(200));
    let reads = (1..12).map(move |offset| agent_testkit::call("Read", json!({"file_path": file, "offset": offset})));
    let script = Script::new(reads.chain([say("Done.")]))
        .when(|request| request.last_user_text().contains("summar"), Script::always(say("A summary.")));
    let server = Server::builder().chat_server(ChatServer::Vllm).window(24_000).start(script);
    let run = OpenAi.agent(&project, &server).run();
    assert!(run.assert_code(0).result()["result"] == "Done." && run.rejections.len() <= 2, "{run}");
}
