use agent_testkit::{ChatServer, Script, Server, say};
use agent_transport::{Client, Timeouts};
use hyper::Request;
use serde_json::{Value, json};

use crate::client::{text, user, with};

const BEDROCK: &str = "/model/global.anthropic.claude-opus-5-6/invoke";
const VERTEX: &str = "/v1/projects/p/locations/global/publishers/anthropic/models/claude-opus-5-6:rawPredict";
const FOUNDRY: &str = "/anthropic/v1/messages";
const OPENAI: &str = "/v1/chat/completions";
const BEARER: (&str, &str) = ("authorization", "Bearer key");

/// Sends a body that suits the path, with these `fields` set.
async fn answer(path: &str, header: (&str, &str), fields: Value) -> (u16, String) {
    let own = match path {
        FOUNDRY | OPENAI => json!({"model": "claude-opus-5-6"}),
        _ if path.starts_with("/model/") => json!({"anthropic_version": "bedrock-2023-05-31"}),
        _ => json!({"anthropic_version": "vertex-2023-10-16"}),
    };
    let body = with(with(json!({"max_tokens": 99, "messages": [user("Hi")]}), own), fields);
    let server = Server::builder().key("key").chat_server(ChatServer::DeepSeek).start(Script::always(say("Hello")));
    let request = Request::post(format!("{}{path}", server.url()))
        .header("anthropic-version", "2023-06-01")
        .header("x-amz-date", "20260102T030405Z")
        .header(header.0, header.1);
    let request = request.body(body.to_string().into()).unwrap();
    let response = Client::new().send(request, Timeouts::default()).await.unwrap();
    (response.status().as_u16(), text(response).await)
}

#[tokio::test]
async fn each_wants_its_own_kind_of_credential() {
    let signed = |service: &str, headers: &str| {
        let scope = format!("key/20260102/us-east-1/{service}/aws4_request");
        format!("AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders={headers}, Signature={:064}", 0)
    };
    for (path, header, status) in [
        (BEDROCK, BEARER, 200),
        (BEDROCK, ("authorization", &signed("bedrock", "host;x-amz-date")), 200),
        (BEDROCK, ("authorization", &signed("bedrock", "host")), 403),
        (BEDROCK, ("authorization", &signed("s3", "host;x-amz-date")), 403),
        (BEDROCK, ("x-api-key", "key"), 403),
        (VERTEX, BEARER, 200),
        (VERTEX, ("x-api-key", "key"), 401),
        (FOUNDRY, ("api-key", "key"), 200),
        (FOUNDRY, ("api-key", "other"), 401),
        (OPENAI, BEARER, 200),
        (OPENAI, ("x-api-key", "key"), 401),
    ] {
        let (given, body) = answer(path, header, json!({})).await;
        assert_eq!((given, body.contains("Hello")), (status, status == 200), "{path} {header:?}: {body}");
    }
}

#[tokio::test]
async fn each_rejects_what_belongs_to_another() {
    let marked = json!([user(json!([{"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}}]))]);
    for (path, fields, reason) in [
        (BEDROCK, json!({"model": "m"}), "model: Extra inputs"),
        (BEDROCK, json!({"stream": true}), "stream: Extra inputs"),
        (BEDROCK, json!({"anthropic_version": null}), "anthropic_version: Field required"),
        ("/model/claude-opus-5-6/invoke", json!({}), "model identifier is invalid"),
        (VERTEX, json!({"anthropic_version": "bedrock-2023-05-31"}), "not a valid version"),
        (VERTEX, json!({"anthropic_beta": []}), "anthropic_beta: Extra inputs"),
        (&VERTEX.replace("opus-5-6", "haiku-4-5-20251001"), json!({}), "was not found"),
        (FOUNDRY, json!({"fallbacks": []}), "fallbacks: Extra inputs"),
        (BEDROCK, json!({"anthropic_beta": ["task-budgets-2026-03-13"]}), "invalid beta flag"),
        (&VERTEX.replace("global", "us-east5"), json!({}), "was not found"),
        (FOUNDRY, json!({"max_tokens": 0, "stream": true}), "cannot be used with `stream`"),
        (OPENAI, json!({"system": "Be brief."}), "supplied: system"),
        (OPENAI, json!({"messages": marked}), "supplied: cache_control"),
        (OPENAI, json!({"messages": [{"role": "tool", "tool_call_id": "a", "content": "x"}]}), "unexpected"),
    ] {
        let (status, body) = answer(path, BEARER, fields).await;
        assert!(status >= 400 && body.contains(reason), "{path}: {status} {body}");
    }
}
