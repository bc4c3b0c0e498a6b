//! Servers and requests that the tests share.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_testkit::{Script, Server, say};
use agent_transport::{Body, Client, Error, Timeouts};
use bytes::Bytes;
use http::{Request, Response};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};

pub(crate) const HOUR: Duration = Duration::from_secs(3600);
pub(crate) const OK: &str = "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok";

/// Timeouts that a loaded machine never reaches.
pub(crate) fn patient() -> Timeouts {
    Timeouts::silence(Duration::from_secs(120)).connect(Duration::from_secs(120))
}

pub(crate) async fn get(client: &Client, url: &str, timeouts: Timeouts) -> Result<Response<Body>, Error> {
    client.send(Request::get(url).body(Bytes::new()).unwrap(), timeouts).await
}

pub(crate) fn tls_api() -> Server {
    Server::builder().tls().start(Script::always(say("Hello")))
}

pub(crate) fn trusting(server: &Server) -> Client {
    Client::builder().ca_file(server.ca_file()).build().unwrap()
}

/// Sends a valid request to testkit's server, and reads the reply to its end.
pub(crate) async fn ask(client: &Client, server: &Server) -> Result<(), Error> {
    let body = r#"{"model":"claude-haiku-5-5","max_tokens":9,"messages":[{"role":"user","content":"Hi"}]}"#;
    let request = Request::post(format!("{}/v1/messages", server.url()))
        .header("x-api-key", "test")
        .header("anthropic-version", "2023-06-01");
    let response = client.send(request.body(Bytes::from(body)).unwrap(), patient()).await?;
    assert_eq!(response.status(), 200);
    response.into_body().collect(1 << 20).await.map(drop)
}

/// A port on which the test itself plays the server.
pub(crate) struct Port {
    listener: TcpListener,
    pub(crate) url: String,
}

impl Port {
    pub(crate) async fn open() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        Self { url: format!("http://{}", listener.local_addr().unwrap()), listener }
    }

    pub(crate) async fn accept(&self) -> TcpStream {
        self.listener.accept().await.unwrap().0
    }

    /// Takes a new connection and answers its first request with these bytes.
    pub(crate) async fn answer(&self, response: &str) -> TcpStream {
        let mut socket = self.accept().await;
        reply(&mut socket, response).await;
        socket
    }
}

/// Answers the next request, and gives its head.
pub(crate) async fn reply(socket: &mut TcpStream, response: &str) -> String {
    let head = read_head(socket).await;
    socket.write_all(response.as_bytes()).await.unwrap();
    head
}

async fn read_head(socket: &mut TcpStream) -> String {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(socket.read_u8().await.unwrap().into());
    }
    head
}

/// A proxy that tunnels to one server, for the user `me` with the password `p@ss word`.
pub(crate) struct Proxy {
    pub(crate) address: String,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Proxy {
    pub(crate) const LOGIN: &str = "me:p%40ss%20word";
    pub(crate) const ENCODED_LOGIN: &str = "Basic bWU6cEBzcyB3b3Jk";

    pub(crate) async fn to(server: &Server) -> Self {
        let (port, target, heads) = (Port::open().await, server.address(), Arc::<Mutex<Vec<String>>>::default());
        let proxy = Self { address: port.url.replace("http://", ""), heads: heads.clone() };
        tokio::spawn(async move {
            loop {
                let mut socket = port.accept().await;
                let head = read_head(&mut socket).await;
                heads.lock().unwrap().push(head.clone());
                if !head.contains(Self::ENCODED_LOGIN) {
                    socket.write_all(b"HTTP/1.1 407 No\r\ncontent-length: 0\r\n\r\n").await.unwrap();
                    continue;
                }
                let mut upstream = TcpStream::connect(target).await.unwrap();
                socket.write_all(b"HTTP/1.0 200 Connection established\r\n\r\n").await.unwrap();
                tokio::spawn(async move { copy_bidirectional(&mut socket, &mut upstream).await });
            }
        });
        proxy
    }

    pub(crate) fn heads(&self) -> Vec<String> {
        self.heads.lock().unwrap().clone()
    }
}
