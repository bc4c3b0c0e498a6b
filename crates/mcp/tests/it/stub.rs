//! An HTTP server on loopback whose answers a closure gives.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
};

use crate::support::{greeting, listed, said};

#[derive(Clone, Debug)]
pub(crate) struct Asked {
    head: String,
    pub body: String,
    pub json: Value,
}

pub(crate) struct Stub {
    pub url: String,
    log: Arc<Mutex<Vec<Asked>>>,
}

pub(crate) fn answer(status: u16, headers: &str, body: impl ToString) -> String {
    let body = body.to_string();
    let fixed = format!("content-type: application/json\r\nconnection: close\r\ncontent-length: {}", body.len());
    format!("HTTP/1.1 {status} Status\r\n{headers}{fixed}\r\n\r\n{body}")
}

impl Asked {
    pub(crate) fn path(&self) -> &str {
        self.head.split(' ').nth(1).unwrap_or_default()
    }

    pub(crate) fn method(&self) -> &str {
        self.json["method"].as_str().unwrap_or_default()
    }

    pub(crate) fn header(&self, name: &str) -> &str {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).unwrap_or_default()
    }

    pub(crate) fn result(&self, headers: &str, result: Value) -> String {
        answer(200, headers, json!({"jsonrpc": "2.0", "id": self.json["id"], "result": result}))
    }

    pub(crate) fn error(&self, status: u16, error: Value) -> String {
        answer(status, "", json!({"jsonrpc": "2.0", "id": self.json["id"], "error": error}))
    }

    /// The answer of a server of revision 2025-06-18 that has the tool `ping`.
    pub(crate) fn as_older_server(&self) -> String {
        match self.method() {
            "initialize" => self.result("", greeting(json!({"tools": {}}))),
            "tools/list" => self.result("", listed(&["ping"])),
            "tools/call" => self.result("", said("pong")),
            _ if self.json["id"].is_null() => answer(202, "", ""),
            _ => self.error(200, json!({"code": -32601, "message": "unknown"})),
        }
    }
}

impl Stub {
    /// An answer without a `content-length` is a stream, and stays open.
    pub(crate) async fn start(mut respond: impl FnMut(&Asked) -> String + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let stub = Self { url: format!("http://{}/mcp", listener.local_addr().unwrap()), log: Arc::default() };
        let (log, mut streams) = (stub.log.clone(), Vec::new());
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let (mut socket, mut head) = (BufReader::new(socket), String::new());
                while socket.read_line(&mut head).await.unwrap_or(0) > 2 {}
                let mut asked = Asked { head, body: String::new(), json: Value::Null };
                let length = asked.header("content-length").parse().unwrap_or(0);
                let _ = (&mut socket).take(length).read_to_string(&mut asked.body).await;
                asked.json = serde_json::from_str(&asked.body).unwrap_or_default();
                let response = respond(&asked);
                log.lock().unwrap().push(asked);
                let _ = socket.write_all(response.as_bytes()).await;
                streams.extend((!response.contains("content-length")).then_some(socket));
            }
        });
        stub
    }

    pub(crate) fn asked(&self, method_or_path: &str) -> Vec<Asked> {
        let log = self.log.lock().unwrap();
        log.iter().filter(|asked| [asked.method(), asked.path()].contains(&method_or_path)).cloned().collect()
    }
}
