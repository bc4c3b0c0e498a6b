use agent_testkit::{Answer, Fault, Gate, Rejection, Server, call, hang, raw, reset, say};
use agent_transport::{Body, Client};
use serde_json::json;

use crate::client::*;

async fn read_until(body: &mut Body, text: &str) -> String {
    let mut seen = String::new();
    while !seen.contains(text) {
        seen += str::from_utf8(&body.chunk().await.unwrap().unwrap()).unwrap();
    }
    seen
}

#[tokio::test]
async fn errors_carry_their_status_headers_and_body() {
    let limit = Answer::from(Rejection::new(429, "No more").with_code("enforced_spend_limit_reached"));
    let server = Server::start([limit.header("Retry-After", 3), raw(502, "text/html", "<h1>Bad gateway</h1>")]);
    let response = open_stream(&server).await;
    assert_eq!(response.status(), 429);
    assert_eq!(response.headers()["retry-after"], "3");
    assert_eq!(response.headers()["request-id"], server.request(0).request_id());
    assert!(text(response).await.contains(r#""rate_limit_error","message":"No more","details":{"error_code":"enf"#));
    assert_eq!(text(open_stream(&server).await).await, "<h1>Bad gateway</h1>");
    server.assert_none_rejected();
    assert_eq!(server.bill().picos(), 0);
}

#[tokio::test]
async fn a_stream_can_end_inside_a_block() {
    let write = || call("Write", json!({"content": "0123456789"}));
    let server = Server::start([write().fail_mid_block(Fault::Eof).say("Never sent"), write().fail(Fault::Error(529))]);
    let cut = events(&server).await;
    assert_eq!(outline(&cut), "message_start ping start delta");
    assert_eq!(joined(&cut, "partial_json"), r#"{"content":""#);
    let failed = events(&server).await;
    assert_eq!(outline(&failed), "message_start ping start delta stop error");
    assert_eq!(failed.last().unwrap()["error"]["type"], "overloaded_error");
}

#[tokio::test]
async fn a_connection_can_be_reset_before_or_during_a_reply() {
    let gate = Gate::new();
    let server = Server::start([reset(), say("Hi").wait(&gate).fail(Fault::Reset)]);
    assert!(post(&Client::new(), &server, hello()).await.is_err());
    let mut body = open_stream(&server).await.into_body();
    read_until(&mut body, "content_block_stop").await;
    gate.open();
    assert!(body.collect(usize::MAX).await.is_err());
}

#[tokio::test]
async fn a_gate_holds_the_rest_of_a_reply() {
    let gate = Gate::new();
    let server = Server::start(say("1").wait(&gate).say("2"));
    let mut body = open_stream(&server).await.into_body();
    gate.reached().await;
    assert!(!read_until(&mut body, "content_block_stop").await.contains(r#""index":1"#));
    assert_eq!(server.request(0).ended(), None);
    gate.open();
    assert!(read_until(&mut body, "message_stop").await.contains(r#""text":"2""#));
}

#[tokio::test]
async fn silence_lasts_until_the_client_leaves() {
    let server = Server::start([hang(), Answer::new().fail(Fault::Stall)]);
    let client = Client::new();
    tokio::select! {
        _ = post(&client, &server, hello()) => panic!("there was a response"),
        _ = server.request_arrives(0) => {}
    }
    let mut body = open_stream(&server).await.into_body();
    read_until(&mut body, "ping").await;
    assert_eq!(server.request(1).ended(), None);
    drop(body);
    let all_ended = async {
        while server.requests().iter().any(|request| request.ended().is_none()) {
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(std::time::Duration::from_secs(120), all_ended).await.unwrap();
}
