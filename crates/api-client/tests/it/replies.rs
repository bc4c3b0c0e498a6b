use agent_core::{Block, Message, Model, ModelEvent, StopReason, Tokens, Unobserved};
use agent_testkit::{Answer, Framing, Server, call, raw, say, think};
use serde_json::{Value, json};

use crate::support::{hello, observed, outcome, provider};

/// A stream of exactly these events between a start and an end.
fn stream(events: &[String]) -> Answer {
    let start = r#"{"type":"message_start","message":{"id":"m","usage":{"input_tokens":7,"output_tokens":1}}}"#;
    let end = [r#"{"type":"message_delta","delta":{"stop_reason":"end_turn"}}"#, r#"{"type":"message_stop"}"#];
    let all = [start].into_iter().chain(events.iter().map(String::as_str)).chain(end);
    raw(200, "text/event-stream", all.map(|event| format!("data: {event}\n\n")).collect::<String>())
}

fn block(start: &Value, deltas: &[&str]) -> Vec<String> {
    let start = json!({"type": "content_block_start", "index": 0, "content_block": start}).to_string();
    let deltas = deltas.iter().map(|delta| format!(r#"{{"type":"content_block_delta","index":0,"delta":{delta}}}"#));
    [start].into_iter().chain(deltas).chain([r#"{"type":"content_block_stop","index":0}"#.to_owned()]).collect()
}

async fn content(answer: Answer) -> Value {
    json!(outcome(answer).await.unwrap().message.content())
}

#[tokio::test]
async fn every_block_is_kept_and_goes_back_as_it_came() {
    let others = [
        json!({"type": "text", "text": "See", "citations": [{"type": "char_location"}], "new_field": 1}),
        json!({"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {"query": "é"}}),
        json!({"type": "web_search_tool_result", "tool_use_id": "srv_1", "content": [{"url": "u"}]}),
        json!({"type": "container_upload", "file_id": "f"}),
        json!({"type": "mcp_tool_use", "id": "m", "name": "n", "server_name": "s", "input": {}}),
        json!({"type": "hologram", "depth": [1.5, null]}),
    ];
    let answer = others.iter().cloned().fold(think("Hm").think("").think_redacted(), Answer::block);
    let server = Server::start([answer, say("Again")]);
    let model = provider(&server);
    let reply = model.call(hello("opus"), &Unobserved).await.unwrap();
    assert!(reply.message.content()[..3].iter().all(Block::is_thinking));
    assert_eq!(json!(reply.message.content()[3..]), json!(others));
    assert_eq!(reply.message.tool_uses().count(), 0);
    assert_eq!(reply.request_id, Some(server.request(0).request_id()));

    let next = hello("opus").followed_by(reply.message.clone()).followed_by(Message::user("More"));
    model.call(next, &Unobserved).await.unwrap();
    assert_eq!(server.request(1).messages()[1], reply.message);
}

#[tokio::test]
async fn every_delta_is_assembled() {
    let tool = json!({"type": "tool_use", "id": "t", "name": "T", "input": {"a": 1}, "caller": {"type": "direct"}});
    let cases: [(Value, &[&str], Value); 7] = [
        (
            json!({"type": "text", "text": "a"}),
            &[
                r#"{"type":"citations_delta","citation":{"n":1}}"#,
                r#"{"type":"text_delta","text":"b"}"#,
                r#"{"type":"glitter_delta","glitter":"x"}"#,
                r#"{"type":"citations_delta","citation":{"n":2}}"#,
            ],
            json!({"type": "text", "text": "ab", "citations": [{"n": 1}, {"n": 2}]}),
        ),
        (
            json!({"type": "thinking", "thinking": "", "signature": "old"}),
            &[r#"{"type":"thinking_delta","thinking":"t"}"#, r#"{"type":"signature_delta","signature":"new"}"#],
            json!({"type": "thinking", "thinking": "t", "signature": "new"}),
        ),
        (tool.clone(), &[r#"{"type":"input_json_delta","partial_json":""}"#], tool),
        (
            json!({"type": "compaction", "content": "old"}),
            &[r#"{"type":"compaction_delta","content":"new","encrypted_content":"e"}"#],
            json!({"type": "compaction", "content": "new", "encrypted_content": "e"}),
        ),
        (
            json!({"type": "song"}),
            &[r#"{"type":"song_delta","notes":"do"}"#, r#"{"type":"song_delta","notes":"re"}"#],
            json!({"type": "song", "notes": "dore"}),
        ),
        (
            json!({"type": "text"}),
            &[r#"{"type":"text_delta","text":"a\ud83d"}"#, r#"{"type":"text_delta","text":"\ude00b"}"#],
            json!({"type": "text", "text": "a😀b"}),
        ),
        (
            json!({"type": "text"}),
            &[r#"{"type":"text_delta","text":"\\ud83d \ud83d alone"}"#],
            json!({"type": "text", "text": "\\ud83d \u{fffd} alone"}),
        ),
    ];
    for (start, deltas, expected) in cases {
        assert_eq!(content(stream(&block(&start, deltas))).await, json!([expected]));
    }
}

#[tokio::test]
async fn every_stop_reason_is_kept_with_its_details() {
    let known = "end_turn stop_sequence tool_use max_tokens pause_turn refusal model_context_window_exceeded \
                 schema_enforcement_failed compaction server_timeout";
    for name in known.split(' ').chain(["tired"]) {
        let reason: StopReason = serde_json::from_value(json!(name)).unwrap();
        let reply = outcome(say("Hi").stop(reason).stop_details(json!({"category": name}))).await.unwrap();
        assert_eq!((json!(reply.stop_reason), &reply.stop_details["category"]), (json!(name), &json!(name)));
        assert_eq!(matches!(reply.stop_reason, StopReason::Other(_)), name == "tired");
    }
}

#[tokio::test]
async fn arguments_that_cannot_be_used_mark_the_call() {
    let deep = format!(r#"{{"a":{}{}}}"#, "[".repeat(100), "]".repeat(100));
    for (input, why) in [(r#"{"a": "cut"#, "not valid JSON"), ("[1]", "not a JSON object"), (&deep, "nest deeper")] {
        let reply = outcome(Answer::new().call_raw("Write", input)).await.unwrap();
        let call = reply.message.tool_uses().next().unwrap();
        assert!(call.input == json!({}) && call.input_error.as_ref().unwrap().contains(why), "{call:?}");
    }
}

#[tokio::test]
async fn an_incomplete_block_is_withdrawn_and_its_index_used_again() {
    let mut events = block(&json!({"type": "text", "text": "draft"}), &[]);
    events[1] = r#"{"type":"content_block_stop","index":0,"incomplete":true}"#.to_owned();
    events.push(r#"{"type":"an_event_of_next_year"}"#.to_owned());
    events.extend(block(&json!({"type": "text", "text": "final"}), &[]));
    assert_eq!(content(stream(&events)).await, json!([{"type": "text", "text": "final"}]));
}

#[tokio::test]
async fn a_fallback_on_the_server_voids_the_first_model_s_thinking_and_calls() {
    let moved = json!({"type": "fallback", "to": {"model": "claude-sonnet-5-6"}});
    let reply = outcome(think("Hm").say("A").call("T", json!({})).block(moved.clone()).say("B")).await.unwrap();
    assert_eq!(reply.message.content(), [Block::text("A"), Block::Other(moved), Block::text("B")]);
    assert_eq!(reply.model, "claude-sonnet-5-6");
}

#[tokio::test]
async fn the_attempt_of_a_model_that_declined_is_counted() {
    let passes = json!([
        {"type": "message", "model": "claude-opus-5-6", "input_tokens": 500, "output_tokens": 40},
        {"type": "fallback_message", "model": "claude-sonnet-5-6", "input_tokens": 400, "output_tokens": 2},
    ]);
    let usage = outcome(say("Hi").usage(Tokens::new(400, 2)).usage_field("iterations", passes)).await.unwrap().usage;
    let side_work: Vec<_> = usage.side_work.iter().map(|work| (work.model.as_deref(), work.tokens)).collect();
    assert_eq!((side_work, usage.context_tokens), (vec![(Some("claude-opus-5-6"), Tokens::new(500, 40))], Some(402)));
}

#[tokio::test]
async fn usage_is_cumulative_and_side_work_is_apart() {
    let tokens = Tokens::new(1, 2).with_cache_read(3).with_cache_writes(4, 5).with_web_searches(6);
    let passes = json!([
        {"type": "advisor_message", "model": "claude-fable-5-2", "input_tokens": 70},
        {"type": "message", "input_tokens": 10, "output_tokens": 1},
    ]);
    let answer = say("Hi").usage(tokens).usage_field("speed", json!("fast")).usage_field("iterations", passes);
    let usage = outcome(answer).await.unwrap().usage;
    assert_eq!((usage.tokens, usage.fast, usage.context_tokens), (tokens, true, Some(11)));
    assert_eq!((usage.side_work[0].model.as_deref(), usage.side_work[0].tokens.input), (Some("claude-fable-5-2"), 70));

    let update = r#"{"type":"message_delta","delta":{},"usage":{"input_tokens":null,"output_tokens":9}}"#.to_owned();
    let tokens = outcome(stream(&[update.clone(), update])).await.unwrap().usage.tokens;
    assert_eq!((tokens.input, tokens.output), (7, 9));
}

#[tokio::test]
async fn a_gateway_s_framing_changes_nothing() {
    use Framing::{Bom, Comments, CrLf, DoneMarker, MultilineData, NoEventNames, NoSpace, Unstreamed};
    let answer = || think("Hm €").say("Voilà\n\n 😀").call_with_id("t", "Read", json!({"file_path": "é"}));
    let expected = outcome(answer()).await.unwrap();
    let framings = [CrLf, NoEventNames, NoSpace, Comments, MultilineData, Bom, DoneMarker];
    let together = framings.into_iter().fold(answer(), Answer::framed).split_every(3);
    let singly = framings.into_iter().chain([Unstreamed]).map(|framing| answer().framed(framing));
    for reframed in singly.chain([together, answer().header("content-type", "text/html")]) {
        assert_eq!(outcome(reframed.clone()).await.as_ref(), Ok(&expected), "{reframed:?}");
    }
}

#[tokio::test]
async fn overlapping_blocks_are_reported_in_order() {
    let answer = think("Hm").say("Look").call_with_id("a", "Read", json!({"n": 1})).call_with_id("b", "Ls", json!({}));
    let server = Server::start(answer.overlapping());
    let (reply, events) = observed(&provider(&server), hello("local-model")).await;
    let expected = json!([
        {"type": "thinking", "thinking": "Hm", "signature": ""},
        {"type": "text", "text": "Look"},
        {"type": "tool_use", "id": "a", "name": "Read", "input": {"n": 1}},
        {"type": "tool_use", "id": "b", "name": "Ls", "input": {}},
    ]);
    assert_eq!(json!(reply.unwrap().message.content()), expected);
    let reported =
        events.iter().filter_map(|event| if let ModelEvent::Block(it) = event { Some(json!(it)) } else { None });
    assert_eq!(reported.collect::<Value>(), expected);
}

#[tokio::test]
async fn partial_events_come_only_on_request() {
    for wanted in [false, true] {
        let server = Server::start(call("Read", json!({})));
        let mut request = hello("opus");
        request.partial_events = wanted;
        let (_, events) = observed(&provider(&server), request).await;
        let partial =
            events.iter().filter_map(|event| if let ModelEvent::Partial(it) = event { Some(it) } else { None });
        let mut kinds: Vec<_> = partial.map(|event| event["type"].as_str().unwrap()).collect();
        kinds.dedup();
        let all = "message_start content_block_start content_block_delta content_block_stop message_delta message_stop";
        assert_eq!(kinds.join(" "), if wanted { all } else { "" });
    }
}
