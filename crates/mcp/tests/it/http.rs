use std::sync::{Arc, Mutex};

use agent_core::async_trait;
use agent_mcp::{Elicitation, ElicitationAnswer, Elicitor, McpBuilder, McpState};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    sync::watch,
};

use crate::support::{assert_error, builder, call, greeting, listed, names, said};

const EVENTS: &str = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n";

/// A streamable HTTP server at `/mcp/`. Its tools misbehave as their names say.
#[derive(Default)]
struct Site {
    heads: Mutex<Vec<String>>,
    /// The client's answer to a question.
    answer: watch::Sender<Value>,
    grown: Mutex<bool>,
}

fn plain(status: &str, headers: &str, body: &str) -> String {
    format!("HTTP/1.1 {status}\r\n{headers}connection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

impl Site {
    async fn start(path: &str) -> (McpBuilder, Arc<Self>) {
        let (listener, site) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(Self::default()));
        let (url, serving) = (format!("http://{}{path}", listener.local_addr().unwrap()), site.clone());
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(serving.clone().serve(BufReader::new(socket)));
            }
        });
        (builder(json!({"url": url, "headers": {"X-Team": "blue"}})), site)
    }

    async fn serve(self: Arc<Self>, mut socket: BufReader<TcpStream>) -> std::io::Result<()> {
        let mut head = String::new();
        while socket.read_line(&mut head).await? > 2 {}
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        socket.read_exact(&mut body).await?;
        self.heads.lock().unwrap().push(head.clone());
        let message: Value = serde_json::from_slice(&body).unwrap_or_default();
        let reply = |result: Value| json!({"jsonrpc": "2.0", "id": message["id"], "result": result});
        let json = |result| {
            plain("200 OK", "content-type: application/json\r\nmcp-session-id: one\r\n", &reply(result).to_string())
        };
        let event = |message: Value| format!("data: {message}\r\n\r\n");
        let asked = message["params"]["name"].as_str().or(message["method"].as_str());
        let response = match (head.split(' ').nth(1).unwrap_or_default(), asked) {
            ("/mcp", _) => plain("307 Moved", "location: /mcp/\r\n", ""),
            ("/away", _) => {
                plain("307 Moved", &format!("location: https://{}/\r\n", socket.get_ref().local_addr()?), "")
            }
            ("/private", _) => plain("401 Unauthorized", "", ""),
            ("/page", _) => plain("200 OK", "content-type: text/html\r\n", "<html>"),
            (_, Some("server/discover")) => plain("400 Bad Request", "", "No session"),
            (_, Some("initialize")) => json(greeting(json!({"tools": {}}))),
            (_, Some("tools/list")) if *self.grown.lock().unwrap() => json(listed(&["new"])),
            (_, Some("tools/list")) => json(listed(&["ask", "break", "cut", "flood", "grow", "ping", "resume"])),
            (_, Some("ping")) => json(said("pong")),
            (_, Some("break")) => plain("500 Oops", "", "the disk is full"),
            (_, Some("cut")) => format!("{EVENTS}data: {{\"jsonrpc\""),
            (_, Some("resume")) => format!("{EVENTS}id: 1\r\ndata:\r\n\r\n"),
            (_, Some("flood")) => EVENTS.to_owned() + &event(reply(said(&"x".repeat(18 << 20)))),
            (_, Some("grow")) => {
                *self.grown.lock().unwrap() = true;
                let changed = json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"});
                [EVENTS.to_owned(), event(changed), event(reply(said("grown")))].concat()
            }
            (_, Some("ask")) => {
                let fields = json!({"name": {"type": "string"}, "age": {"type": "integer", "default": 30}});
                let params = json!({"message": "Who?", "requestedSchema": {"type": "object", "properties": fields}});
                let question = json!({"jsonrpc": "2.0", "id": "q", "method": "elicitation/create", "params": params});
                socket.write_all((EVENTS.to_owned() + &event(question)).as_bytes()).await?;
                let answer = self.answer.subscribe().wait_for(Value::is_object).await.unwrap().to_string();
                event(reply(said(&answer)))
            }
            _ if head.starts_with("GET") => plain("405 No", "", ""),
            _ => {
                self.answer.send_replace(message.get("result").unwrap_or(&message["error"]).clone());
                plain("202 Accepted", "", "")
            }
        };
        socket.write_all(response.as_bytes()).await
    }
}

#[tokio::test]
async fn requests_carry_the_headers_and_the_session_which_is_ended_at_last() {
    let (builder, site) = Site::start("/mcp").await;
    let servers = builder.start();
    assert_eq!(call(&servers, "mcp__s__ping", json!({})).await.to_text(), "pong");
    let heads = site.heads.lock().unwrap().clone();
    assert!(heads.iter().all(|head| head.contains("x-team: blue")));
    let in_session = |head: &String| head.contains("mcp-session-id: one") && head.contains("version: 2025-06-18");
    // The probe and `initialize` come first, each with its redirect.
    assert!(heads[4..].iter().all(in_session));
    // With the clock stopped, a loaded machine cannot use up the time for the goodbye.
    tokio::time::pause();
    let (release, held) = std::sync::mpsc::channel::<()>();
    tokio::task::spawn_blocking(move || held.recv_timeout(std::time::Duration::from_secs(60)));
    servers.close().await;
    drop(release);
    assert!(site.heads.lock().unwrap().iter().any(|head| head.starts_with("DELETE /mcp/")));
}

#[tokio::test]
async fn a_site_that_is_no_open_server_says_why() {
    for (path, state, error) in [
        ("/private", McpState::NeedsAuth, "HTTP 401"),
        ("/page", McpState::Failed, "\"text/html\", which is neither JSON nor an event stream"),
        ("/away", McpState::Failed, "HTTP 307"),
    ] {
        let servers = Site::start(path).await.0.start();
        assert!(names(&servers).await.is_empty());
        let status = servers.status().remove(0);
        assert!(status.state == state && status.error.as_ref().unwrap().contains(error), "{status:?}");
    }
}

#[tokio::test]
async fn a_failed_call_does_not_wait_out_its_time_and_spares_the_next() {
    let servers = Site::start("/mcp/").await.0.call_timeout(std::time::Duration::from_secs(60)).start();
    for (tool, error) in [
        ("mcp__s__break", "HTTP 500 Internal Server Error the disk is full"),
        ("mcp__s__flood", "more than 16 MiB"),
        ("mcp__s__cut", "closed"),
        ("mcp__s__resume", "closed"),
    ] {
        assert_error(&call(&servers, tool, json!({})).await, error);
        assert_eq!(call(&servers, "mcp__s__ping", json!({})).await.to_text(), "pong");
    }
}

#[tokio::test]
async fn a_changed_list_is_fetched_when_tools_are_next_asked_for() {
    let servers = Site::start("/mcp/").await.0.start();
    assert_eq!(call(&servers, "mcp__s__grow", json!({})).await.to_text(), "grown");
    assert_eq!(names(&servers).await, ["mcp__s__new"]);
}

struct User;

#[async_trait]
impl Elicitor for User {
    async fn elicit(&self, question: Elicitation) -> ElicitationAnswer {
        let kind = &question.requested_schema.unwrap()["properties"]["name"]["type"];
        ElicitationAnswer::Accept(Some(json!({"name": format!("{} {} {kind}", question.server, question.message)})))
    }
}

#[tokio::test]
async fn a_question_is_refused_unless_somebody_answers() {
    let servers = Site::start("/mcp/").await.0.start();
    let refusal = call(&servers, "mcp__s__ask", json!({})).await.to_text();
    assert!(refusal.starts_with(r#"{"code":-32602"#), "{refusal}");
    let servers = Site::start("/mcp/").await.0.elicitor(Arc::new(User)).start();
    let answer = json!({"action": "accept", "content": {"name": "s Who? \"string\"", "age": 30}});
    assert_eq!(call(&servers, "mcp__s__ask", json!({})).await.to_text(), answer.to_string());
}
