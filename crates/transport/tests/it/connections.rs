use agent_transport::{Client, ErrorKind};
use futures_util::future::try_join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::join;
use tokio::net::TcpSocket;

use crate::peers::{OK, Port, ask, get, patient, reply, tls_api, trusting};

#[tokio::test]
async fn http1_requests_follow_each_other_on_one_connection() {
    let (port, client) = (Port::open().await, Client::new());
    let (response, mut socket) = join!(get(&client, &port.url, patient()), port.answer(OK));
    assert_eq!(response.unwrap().into_body().collect(9).await.unwrap(), "ok");
    for _ in 0..3 {
        tokio::task::yield_now().await;
        let clone = client.clone();
        let (response, _) = join!(async { get(&clone, &port.url, patient()).await.unwrap() }, reply(&mut socket, OK));
        assert_eq!(response.into_body().collect(9).await.unwrap(), "ok");
    }
}

#[tokio::test]
async fn http2_requests_share_one_connection() {
    let server = tls_api();
    let client = trusting(&server);
    ask(&client, &server).await.unwrap();
    try_join_all((0..8).map(|_| ask(&client, &server))).await.unwrap();
    assert!(server.requests().iter().all(|request| request.is_http2()));
    assert_eq!((server.request_count(), server.connection_count()), (9, 1));
}

#[tokio::test]
async fn the_first_request_takes_the_early_connection() {
    let (port, client) = (Port::open().await, Client::new());
    client.preconnect(&port.url.parse().unwrap());
    let mut early = port.accept().await;
    let url = format!("{}/path", port.url);
    let (response, head) = join!(async { get(&client, &url, patient()).await.unwrap() }, reply(&mut early, OK));
    assert!(head.starts_with("GET /path "), "{head}");
    assert_eq!(response.status(), 200);
}

#[tokio::test]
async fn an_early_tls_connection_is_used_however_far_it_has_come() {
    for head_start in [0, 1, 5, 50] {
        let server = tls_api();
        let client = trusting(&server);
        client.preconnect(&server.url().parse().unwrap());
        client.preconnect(&server.url().parse().unwrap());
        tokio::time::sleep(std::time::Duration::from_millis(head_start)).await;
        ask(&client, &server).await.unwrap();
        assert_eq!(server.connection_count(), 1);
    }
}

#[tokio::test]
async fn connecting_early_after_the_first_request_opens_nothing() {
    let server = tls_api();
    let client = trusting(&server);
    ask(&client, &server).await.unwrap();
    client.preconnect(&server.url().parse().unwrap());
    ask(&client, &server).await.unwrap();
    ask(&client, &server).await.unwrap();
    assert_eq!(server.connection_count(), 1);
}

#[tokio::test]
async fn an_early_connection_that_the_server_closed_costs_no_request() {
    for farewell in ["", "HTTP/1.1 408 Request Timeout\r\ncontent-length: 0\r\n\r\n"] {
        let (port, other, client) = (Port::open().await, Port::open().await, Client::new());
        client.preconnect(&port.url.parse().unwrap());
        port.accept().await.write_all(farewell.as_bytes()).await.unwrap();
        // A whole exchange elsewhere, by the end of which the close has arrived.
        join!(get(&client, &other.url, patient()), other.answer(OK)).0.unwrap();

        let (response, _socket) = join!(async { get(&client, &port.url, patient()).await.unwrap() }, port.answer(OK));
        assert_eq!(response.status(), 200);
    }
}

#[tokio::test]
async fn a_refused_connection_names_the_place_and_may_be_tried_again() {
    let deaf = TcpSocket::new_v4().unwrap();
    deaf.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let (address, client) = (deaf.local_addr().unwrap(), Client::new());
    let url = format!("http://{address}/?key=hidden");
    client.preconnect(&url.parse().unwrap());
    let error = get(&client, &url, patient()).await.unwrap_err();
    assert_eq!((error.kind(), error.is_transient()), (ErrorKind::Connect, true));
    assert!(error.to_string().contains(&address.to_string()) && !error.to_string().contains("hidden"), "{error}");
}

#[tokio::test]
async fn a_request_that_was_sent_is_not_repeated() {
    let (port, client) = (Port::open().await, Client::new());
    let hanging_up = async { port.accept().await.read_u8().await.unwrap() };
    let (response, _) = join!(get(&client, &port.url, patient()), hanging_up);
    assert_eq!(response.unwrap_err().kind(), ErrorKind::Broken);
}

#[tokio::test]
async fn a_redirect_is_handed_to_the_caller() {
    let (port, client) = (Port::open().await, Client::new());
    let moved = "HTTP/1.1 302 Found\r\nlocation: /elsewhere\r\ncontent-length: 0\r\n\r\n";
    let (response, _) = join!(get(&client, &port.url, patient()), port.answer(moved));
    assert_eq!(response.unwrap().status(), 302);
}

#[tokio::test]
async fn only_http_urls_are_taken() {
    let port = Port::open().await;
    for url in ["/path".to_owned(), port.url.replace("http", "ftp"), port.url.replace("http://", "")] {
        assert_eq!(get(&Client::new(), &url, patient()).await.unwrap_err().kind(), ErrorKind::Invalid, "{url}");
    }
}

#[tokio::test]
async fn the_guard_decides_before_any_connection() {
    let server = tls_api();
    let error = ask(&trusting(&server).with_address_guard(|ip| !ip.is_loopback()), &server).await.unwrap_err();
    assert_eq!((error.kind(), error.is_transient()), (ErrorKind::AddressRefused, false));
    ask(&trusting(&server).with_address_guard(|ip| ip.is_loopback()), &server).await.unwrap();
    assert_eq!(server.connection_count(), 1);
}
