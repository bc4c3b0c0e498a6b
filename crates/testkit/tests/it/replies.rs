use agent_core::{StopReason, Tokens};
use agent_testkit::{Framing, Script, Server, call, computed, say, think};
use agent_transport::Client;
use serde_json::json;

use crate::client::*;

#[tokio::test]
async fn a_reply_streams_block_by_block() {
    let usage = Tokens::new(7, 9).with_cache_writes(0, 3);
    let server = Server::start(think("Hm…").say("Héllo, wörld").call("Read", json!({"path": "é"})).usage(usage));
    let events = events(&server).await;
    let block = "start delta stop";
    assert_eq!(outline(&events), format!("message_start ping {block} {block} {block} message_delta message_stop"));
    assert_eq!(joined(&events, "text"), "Héllo, wörld");
    assert_eq!(joined(&events, "partial_json"), r#"{"path":"é"}"#);
    assert_eq!(joined(&events, "stop_reason"), "tool_use");
    assert_ne!(joined(&events, "signature"), "");
    assert_eq!(Tokens::from_api(&events[0]["message"]["usage"]), Tokens::new(7, 1).with_cache_writes(0, 3));
    assert_eq!(events[events.len() - 2]["usage"]["output_tokens"], 9);
    assert_eq!(server.usage(), usage);
}

#[tokio::test]
async fn overlapping_blocks_all_stop_at_the_end() {
    let server = Server::start(think("Hm").call("Read", json!({})).overlapping());
    let events = events(&server).await;
    assert_eq!(outline(&events), "message_start start delta start delta stop message_delta message_stop");
    assert_eq!(joined(&events, "signature"), "");
    assert!(events.iter().all(|event| event["content_block"].get("input").is_none()));
}

#[tokio::test]
async fn a_stream_can_be_reframed_and_split() {
    let framed = [Framing::CrLf, Framing::NoEventNames, Framing::NoSpace, Framing::Bom, Framing::DoneMarker];
    let server = Server::start(framed.into_iter().fold(say("é"), |answer, way| answer.framed(way)).split_every(1));
    let (mut body, mut stream) = (open_stream(&server).await.into_body(), Vec::new());
    while let Some(chunk) = body.chunk().await.unwrap() {
        assert_eq!(chunk.len(), 1);
        stream.push(chunk[0]);
    }
    let stream = String::from_utf8(stream).unwrap();
    assert!(stream.starts_with("\u{feff}data:{\"type\":\"message_start\""), "{stream}");
    assert!(stream.ends_with("}\r\n\r\ndata:[DONE]\r\n\r\n"), "{stream}");
}

#[tokio::test]
async fn a_reply_is_cut_at_max_tokens() {
    let server = Server::start(say("Fine.").call("Write", json!({"content": "x".repeat(40_000)})).say("Never sent"));
    let events = events(&server).await;
    assert_eq!(joined(&events, "stop_reason"), "max_tokens");
    assert_eq!(joined(&events, "text"), "Fine.");
    assert!(joined(&events, "partial_json").ends_with("xx"));
    assert_eq!(server.usage().output, 4000);
}

#[tokio::test]
async fn side_requests_and_rejections_leave_the_script_where_it_is() {
    let echo = computed(|request| say(request.last_user_text()));
    let script = Script::new([say("first"), echo]).when(|request| request.contains("Sum up"), say("summary"));
    let server = Server::start(script);
    assert_eq!(ask(&server, body([user("Sum up")])).await["content"][0]["text"], "summary");
    assert_eq!(ask(&server, body([user(" ")])).await["error"]["type"], "invalid_request_error");
    assert_eq!(ask(&server, hello()).await["content"][0]["text"], "first");
    assert_eq!(ask(&server, body([user("a"), assistant("b"), user("c")])).await["content"][0]["text"], "c");
    assert_eq!(ask(&server, hello()).await["error"]["message"], "the test's script has no answer left");
    assert_eq!(server.rejections().len(), 2);
}

#[tokio::test]
async fn a_panic_in_the_script_is_a_rejection() {
    let server = Server::start([computed(|_| panic!("not as expected")), say("still here")]);
    ask(&server, hello()).await;
    assert!(server.rejections()[0].message.ends_with("panicked: not as expected"));
    assert_eq!(ask(&server, hello()).await["content"][0]["text"], "still here");
}

#[tokio::test]
async fn only_a_paused_reply_may_end_a_request() {
    let server = Server::start([say("so far").stop(StopReason::PauseTurn), say("the rest")]);
    let resent = body([user("Hello"), assistant("so far")]);
    assert!(ask(&server, &resent).await["error"]["message"].to_string().contains("prefill"));
    assert_eq!(ask(&server, hello()).await["stop_reason"], "pause_turn");
    assert_eq!(ask(&server, &resent).await["stop_reason"], "end_turn");
}

#[tokio::test]
async fn the_log_shows_what_was_sent() {
    let server = Server::start([call("Read", json!({})), say("Done")]);
    let content = ask(&server, hello()).await["content"].clone();
    let result = json!([{"type": "tool_result", "tool_use_id": content[0]["id"], "content": "text"}]);
    ask(&server, body([user("Hello"), assistant(content), user(result), user("More")])).await;

    let (first, second) = (server.request(0), server.request_arrives(1).await);
    assert_eq!((second.first_user_text(), second.last_user_text()), ("Hello".into(), "More".into()));
    assert_eq!(second.result_texts(), ["text"]);
    assert_eq!((second.path(), second.header("X-Api-Key")), ("/v1/messages", Some("key")));
    assert_eq!((first.connection(), second.connection()), (0, 1));
    assert!(second.extends(&first) && !first.extends(&second));
    assert!(first.ended().is_some_and(|ended| ended <= second.arrived()));
}

#[tokio::test]
async fn tls_carries_http2_for_a_client_that_trusts_the_ca() {
    let server = Server::builder().tls().start(Script::always(say("Hi")));
    assert!(post(&Client::new(), &server, hello()).await.is_err());
    let client = Client::builder().ca_file(server.ca_file()).build().unwrap();
    for _ in 0..2 {
        assert!(text(post(&client, &server, hello()).await.unwrap()).await.contains("Hi"));
    }
    assert!(server.request(0).is_http2());
    assert_eq!(server.request(0).connection(), server.request(1).connection());
}
