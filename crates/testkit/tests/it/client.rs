use agent_testkit::Server;
use agent_transport::{Body, Client, Error, Timeouts};
use hyper::{Request, Response};
use serde_json::{Value, json};

pub(crate) fn user(content: impl Into<Value>) -> Value {
    json!({"role": "user", "content": content.into()})
}

pub(crate) fn assistant(content: impl Into<Value>) -> Value {
    json!({"role": "assistant", "content": content.into()})
}

pub(crate) fn body(messages: impl Into<Vec<Value>>) -> Value {
    json!({"model": "claude-opus-5-6", "max_tokens": 4000, "messages": messages.into()})
}

pub(crate) fn hello() -> Value {
    body([user("Hello")])
}

/// `body` with these fields set.
pub(crate) fn with(mut body: Value, fields: Value) -> Value {
    body.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    body
}

pub(crate) async fn post(client: &Client, server: &Server, body: impl ToString) -> Result<Response<Body>, Error> {
    let request = Request::post(format!("{}/v1/messages", server.url()))
        .header("x-api-key", "key")
        .header("anthropic-version", "2023-06-01");
    client.send(request.body(body.to_string().into()).unwrap(), Timeouts::default()).await
}

pub(crate) async fn text(response: Response<Body>) -> String {
    String::from_utf8(response.into_body().collect(usize::MAX).await.unwrap().into()).unwrap()
}

/// The message or the error that an unstreamed request gets.
pub(crate) async fn ask(server: &Server, body: impl ToString) -> Value {
    serde_json::from_str(&text(post(&Client::new(), server, body).await.unwrap()).await).unwrap()
}

pub(crate) async fn open_stream(server: &Server) -> Response<Body> {
    post(&Client::new(), server, with(hello(), json!({"stream": true}))).await.unwrap()
}

pub(crate) async fn events(server: &Server) -> Vec<Value> {
    let stream = text(open_stream(server).await).await;
    stream.lines().filter_map(|line| line.strip_prefix("data: ")).map(|data| data.parse().unwrap()).collect()
}

/// The events' types, with runs of one type written once.
pub(crate) fn outline(events: &[Value]) -> String {
    let mut types: Vec<_> = events.iter().map(|event| event["type"].as_str().unwrap()).collect();
    types.dedup();
    types.join(" ").replace("content_block_", "")
}

pub(crate) fn joined(events: &[Value], field: &str) -> String {
    events.iter().filter_map(|event| event["delta"][field].as_str()).collect()
}
