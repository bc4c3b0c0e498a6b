//! Servers that are busy at the start, or forget their session.

use agent_mcp::McpError;
use serde_json::json;

use crate::{
    stub::{Stub, answer},
    support::{assert_error, builder, call, greeting},
};

#[tokio::test]
async fn a_passing_failure_at_the_start_is_tried_three_times() {
    for (status, failures, attempts) in [(503, 2, 3), (429, 3, 3), (404, 3, 1)] {
        let mut seen = 0;
        let stub = Stub::start(move |asked| {
            seen += usize::from(asked.method() == "server/discover");
            if seen <= failures { answer(status, "", "Busy") } else { asked.as_older_server() }
        })
        .await;
        let ready = builder(json!({"url": stub.url})).start().ready("s").await;
        assert!(
            matches!(
                (status, &ready),
                (503, Ok(())) | (429, Err(McpError::Unreachable { .. })) | (404, Err(McpError::Unavailable { .. }))
            ),
            "{status}: {ready:?}"
        );
        assert_eq!(stub.asked("initialize").len(), attempts);
    }
}

#[tokio::test]
async fn a_forgotten_session_is_replaced_and_no_other_is() {
    let error =
        |code: i32, message: &str| json!({"jsonrpc": "2.0", "id": null, "error": {"code": code, "message": message}});
    for (status, body, is_lost) in [
        (404, json!(""), true),
        (400, error(-32000, "Bad Request"), true),
        (400, error(-32600, "Server not initialized"), true),
        (400, json!("Invalid session ID"), true),
        (400, error(-32602, "The argument `session` is missing"), false),
    ] {
        let mut sessions = 0;
        let stub = Stub::start(move |asked| match asked.method() {
            "initialize" => {
                sessions += 1;
                asked.result(&format!("mcp-session-id: s{sessions}\r\n"), greeting(json!({"tools": {}})))
            }
            "tools/call" if asked.header("mcp-session-id") == "s1" => answer(status, "", &body),
            _ => asked.as_older_server(),
        })
        .await;
        let output = call(&builder(json!({"url": stub.url})).start(), "mcp__s__ping", json!({})).await;
        if is_lost {
            assert_eq!(output.to_text(), "pong");
        } else {
            assert_error(&output, "is missing (error -32602)");
        }
        assert_eq!(stub.asked("initialize").len(), 1 + usize::from(is_lost));
    }
}
