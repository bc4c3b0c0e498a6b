//! Credentials from a helper or from an authorization server.

use agent_mcp::McpState;
use serde_json::{Value, json};

use crate::{
    stub::{Stub, answer},
    support::{assert_error, builder, call, notices},
};

#[tokio::test]
async fn a_helper_gives_the_headers_and_runs_again_once_they_are_refused() {
    let mut first = None;
    let stub = Stub::start(move |asked| {
        let token = asked.header("authorization");
        let has_expired = first.get_or_insert_with(|| token.to_owned()) == token && asked.method() == "tools/call";
        if has_expired { answer(401, "", "") } else { asked.as_older_server() }
    })
    .await;
    let helper = r#"printf '{"Authorization": "Bearer %s", "X-For": "%s"}' $$ "$CLAUDE_CODE_MCP_SERVER_NAME $CLAUDE_CODE_MCP_SERVER_URL""#;
    let headers = json!({"Authorization": "replaced", "X-Team": "blue"});
    let servers = builder(json!({"url": stub.url, "headers": headers, "headersHelper": helper})).start();
    assert_eq!(call(&servers, "mcp__s__ping", json!({})).await.to_text(), "pong");
    let [refused, taken] = &stub.asked("tools/call")[..] else { panic!("the call was not sent twice") };
    assert_ne!(refused.header("authorization"), taken.header("authorization"));
    assert_eq!([taken.header("x-for"), taken.header("x-team")], [&format!("s {}", stub.url), "blue"]);
}

#[tokio::test]
async fn a_helper_that_fails_is_named_and_its_output_is_not_quoted() {
    let stub = Stub::start(|asked| asked.as_older_server()).await;
    for (helper, cause) in [("echo locked >&2; exit 4", "exited with code 4 locked"), ("echo hunter2", "a JSON object")]
    {
        let error = builder(json!({"url": stub.url, "headersHelper": helper}))
            .start()
            .ready("s")
            .await
            .unwrap_err()
            .to_string();
        assert!(error.contains("`headersHelper`") && error.contains(cause) && !error.contains("hunter2"), "{error}");
    }
    assert!(stub.asked("/mcp").is_empty());
}

#[tokio::test]
async fn a_refusal_quotes_what_the_server_misses() {
    let challenge = "www-authenticate: Basic realm=x, Bearer error=insufficient_scope, error_description=\"No \\\"write\\\", a=b\", scope=\"files:write\"\r\n";
    let stub =
        Stub::start(
            move |asked| {
                if asked.method() == "tools/call" { answer(403, challenge, "") } else { asked.as_older_server() }
            },
        )
        .await;
    let output =
        call(&builder(json!({"url": stub.url, "headers": {"K": "v"}})).start(), "mcp__s__ping", json!({})).await;
    assert_error(&output, r#"(error: insufficient_scope, error_description: No "write", a=b, scope: files:write)"#);
}

/// A server that is its own authorization server. `claims` replaces parts of its metadata. A call needs a further scope.
async fn protected(claims: Value) -> Stub {
    Stub::start(move |asked| {
        let base = format!("http://{}", asked.header("host"));
        let mut metadata = json!({
            "resource": format!("{base}/mcp"), "authorization_servers": [base], "scopes_supported": ["read"],
            "issuer": base, "token_endpoint": format!("{base}/token"),
        });
        metadata.as_object_mut().unwrap().extend(claims.as_object().unwrap().clone());
        let scope = if asked.body.contains("scope=write") { "write" } else { "read" };
        match (asked.path(), asked.header("authorization")) {
            ("/.well-known/oauth-protected-resource" | "/.well-known/openid-configuration", "") => {
                answer(200, "", metadata)
            }
            ("/token", "Basic Y2k6YSUzQWI=") => answer(200, "", json!({"access_token": scope})),
            ("/token", _) => answer(401, "", json!({"error": "invalid_client"})),
            ("/mcp", "") => answer(401, "", ""),
            ("/mcp", "Bearer read") if asked.method() == "tools/call" => {
                answer(403, "www-authenticate: Bearer scope=\"write\"\r\n", "")
            }
            ("/mcp", _) => asked.as_older_server(),
            _ => answer(404, "", ""),
        }
    })
    .await
}

#[tokio::test]
async fn client_credentials_get_a_token_and_a_wider_one_when_it_is_asked_for() {
    let stub = protected(json!({})).await;
    let servers = builder(json!({"url": stub.url, "oauth": {"clientId": "ci", "clientSecret": "a:b"}})).start();
    assert_eq!(call(&servers, "mcp__s__ping", json!({})).await.to_text(), "pong");
    let resource = stub.url.replace(':', "%3A").replace('/', "%2F");
    let forms: Vec<_> = stub.asked("/token").into_iter().map(|asked| asked.body).collect();
    assert_eq!(
        forms,
        ["read", "write"].map(|scope| format!("resource={resource}&scope={scope}&grant_type=client_credentials"))
    );
}

#[tokio::test]
async fn a_secret_goes_only_to_an_issuer_that_is_the_right_one() {
    for (claims, cause, token_requests) in [
        (json!({"authorization_servers": ["https://other.invalid"]}), "set it as `oauth.issuer`", 0),
        (json!({"resource": "https://other.invalid/mcp"}), "another resource", 0),
        (json!({"issuer": "https://other.invalid"}), "calls itself", 0),
        (json!({}), "invalid_client", 1),
    ] {
        let stub = protected(claims).await;
        let servers = builder(json!({"url": stub.url, "oauth": {"clientId": "ci", "clientSecret": "wrong"}})).start();
        let error = servers.ready("s").await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
        assert_eq!((servers.status()[0].state, stub.asked("/token").len()), (McpState::NeedsAuth, token_requests));
    }
}

#[tokio::test]
async fn what_has_no_effect_is_named_once_unless_it_only_describes() {
    let stub = Stub::start(|asked| asked.as_older_server()).await;
    let entry = json!({
        "url": stub.url, "description": "Notes", "disabled": false, "autoApprove": [], "//": "ours",
        "header": {"K": "v"}, "env": {"A": "1"}, "oauth": {"clientId": "ci", "callbackPort": 8080},
    });
    let servers = builder(entry).start();
    let [browser, keys] = &notices(&servers).await[..] else { panic!("there are not two notices") };
    assert!(
        browser.contains("with a browser is not supported") && keys.ends_with("no effect: `header`, `env`"),
        "{keys}"
    );
    servers.reconnect("s").await.unwrap();
    assert_eq!(notices(&servers).await, [""; 0]);
}
