//! The ways in which OpenAI-compatible servers differ.

use agent_testkit::{Answer, Server, error, raw, say};
use serde_json::{Value, json};

use crate::{
    providers::provider::Provider::OpenAi,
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
