//! Timeouts and size limits.

use std::time::Duration;

use agent_transport::{Body, Client, ErrorKind, Timeouts};
use futures_util::FutureExt;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::{join, time};

use crate::peers::{HOUR, Port, get, patient};

const BRIEF: Duration = Duration::from_millis(20);

/// A body that says that it has ten bytes, of which `start` is sent.
async fn ten_bytes(start: &str, timeouts: Timeouts) -> (Body, TcpStream) {
    let (port, client) = (Port::open().await, Client::new());
    let response = format!("HTTP/1.1 200 OK\r\ncontent-length: 10\r\n\r\n{start}");
    let (response, socket) = join!(get(&client, &port.url, timeouts), port.answer(&response));
    (response.unwrap().into_body(), socket)
}

async fn let_pass(duration: Duration) {
    time::pause();
    time::advance(duration).await;
    time::resume();
}

#[tokio::test]
async fn a_handshake_that_never_ends_is_a_connect_timeout() {
    let port = Port::open().await;
    let error = get(&Client::new(), &port.url.replace("http", "https"), patient().connect(BRIEF)).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Connect);
    assert!(error.to_string().contains("timed out after 20ms"), "{error}");
}

#[tokio::test]
async fn a_server_that_never_answers_is_a_first_byte_timeout() {
    let port = Port::open().await;
    let error = get(&Client::new(), &port.url, patient().first_byte(BRIEF)).await.unwrap_err();
    assert_eq!((error.kind(), error.is_transient()), (ErrorKind::Timeout, true));
    assert!(error.to_string().contains("no answer in 20ms"), "{error}");
}

#[tokio::test]
async fn a_body_that_stalls_times_out_and_then_ends() {
    let (mut body, _open) = ten_bytes("", patient().idle(BRIEF)).await;
    assert_eq!(body.chunk().await.unwrap_err().kind(), ErrorKind::Timeout);
    assert_eq!(body.chunk().await.unwrap(), None);
}

#[tokio::test]
async fn a_slow_body_that_keeps_delivering_is_not_cut() {
    let (mut body, mut socket) = ten_bytes("", Timeouts::silence(HOUR)).await;
    for _ in 0..10 {
        assert!(body.chunk().now_or_never().is_none());
        let_pass(HOUR / 2).await;
        socket.write_all(b"x").await.unwrap();
        assert_eq!(body.chunk().await.unwrap().unwrap(), "x");
    }
    assert_eq!(body.chunk().await.unwrap(), None);
}

#[tokio::test]
async fn a_slow_reader_is_not_taken_for_a_silent_server() {
    let (mut body, _open) = ten_bytes("x", Timeouts::silence(HOUR)).await;
    body.chunk().await.unwrap();
    let_pass(HOUR * 2).await;
    assert!(body.chunk().now_or_never().is_none());
}

#[tokio::test]
async fn a_body_that_is_cut_is_broken() {
    let (body, socket) = ten_bytes("01234", patient()).await;
    drop(socket);
    assert_eq!(body.collect(99).await.unwrap_err().kind(), ErrorKind::Broken);
}

#[tokio::test]
async fn a_limit_admits_exactly_so_many_bytes() {
    let (body, _open) = ten_bytes("0123456789", patient()).await;
    assert_eq!(body.collect(10).await.unwrap(), "0123456789");

    let (body, _open) = ten_bytes("0123456789", patient()).await;
    let error = body.collect(9).await.unwrap_err();
    assert_eq!((error.kind(), error.is_transient()), (ErrorKind::TooLarge, false));
}

#[tokio::test]
async fn a_prefix_does_not_wait_for_the_rest() {
    let (body, _open) = ten_bytes("01234", patient()).await;
    assert_eq!(body.collect_prefix(3).await.unwrap(), ("012".into(), true));
}
