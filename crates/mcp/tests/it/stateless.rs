//! Revision 2026-07-28, and telling it from the older ones.

use agent_core::{ToolSource, ToolUse, TraceContext};
use agent_mcp::McpServers;
use serde_json::{Value, json};

use crate::{
    stub::{Asked, Stub, answer},
    support::{assert_error, builder, call, context, listed, names, said},
};

fn complete(mut result: Value) -> Value {
    (result["resultType"], result["ttlMs"], result["cacheScope"]) = (json!("complete"), json!(0), json!("private"));
    result
}

fn discovered(tools: Value) -> Value {
    complete(
        json!({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": tools}, "instructions": "Ask first."}),
    )
}

fn stateless(asked: &Asked) -> String {
    let params = &asked.json["params"];
    let question =
        json!({"method": "elicitation/create", "params": {"mode": "url", "message": "Go", "url": "https://a.test"}});
    let result = match (asked.method(), params["name"].as_str()) {
        ("server/discover", _) => discovered(json!({})),
        ("tools/list", _) if params["cursor"] == "" => {
            complete(json!({"tools": listed(&["insist", "ping"])["tools"], "nextCursor": ""}))
        }
        ("tools/list", _) => complete(json!({"tools": listed(&["ask", "visit"])["tools"], "nextCursor": ""})),
        (_, Some("ask")) if params["requestState"] == "s1" => said(&params["inputResponses"].to_string()),
        (_, Some("ask" | "insist")) => {
            json!({"resultType": "input_required", "inputRequests": {"q": question}, "requestState": "s1"})
        }
        (_, Some("ping")) => said("pong"),
        (_, Some("visit")) => {
            return asked.error(400, json!({"code": -32042, "message": "Visit", "data": {"url": "https://a.test"}}));
        }
        _ => return asked.error(404, json!({"code": -32601, "message": "unknown"})),
    };
    asked.result("", result)
}

async fn start(respond: impl FnMut(&Asked) -> String + Send + 'static) -> (McpServers, Stub) {
    let stub = Stub::start(respond).await;
    (builder(json!({"url": stub.url})).start(), stub)
}

#[tokio::test]
async fn a_server_without_a_handshake_is_listed_and_called_within_the_trace() {
    let (servers, stub) = start(stateless).await;
    assert_eq!(names(&servers).await, ["mcp__s__ask", "mcp__s__insist", "mcp__s__ping", "mcp__s__visit"]);
    let (ping, mut context) = (servers.tools().await.remove(2), context());
    assert!(ping.instructions().unwrap().ends_with("\n> Ask first."));
    context.scope.trace = Some(TraceContext::new(1, 2, "a=b"));
    assert_eq!(ping.run(&ToolUse::new("call", "ping", json!({})), &context).await.to_text(), "pong");

    let sent = stub.asked("tools/call").remove(0);
    let meta = &sent.json["params"]["_meta"];
    assert_eq!([sent.header("mcp-protocol-version"), sent.header("mcp-name")], ["2026-07-28", "ping"]);
    assert_eq!(
        [&meta["traceparent"], &meta["tracestate"]],
        ["00-00000000000000000000000000000001-0000000000000002-01", "a=b"]
    );
    assert_eq!(meta["io.modelcontextprotocol/clientCapabilities"], json!({}), "nobody can answer a question");
    assert!(stub.asked("initialize").is_empty());
}

#[tokio::test]
async fn input_is_given_a_bounded_number_of_times_and_errors_keep_their_data() {
    let (servers, _) = start(stateless).await;
    assert_eq!(call(&servers, "mcp__s__ask", json!({})).await.to_text(), r#"{"q":{"action":"decline"}}"#);
    assert_error(&call(&servers, "mcp__s__insist", json!({})).await, "after 10 rounds");
    assert_error(
        &call(&servers, "mcp__s__visit", json!({})).await,
        r#"Visit (error -32042): {"url":"https://a.test"}"#,
    );
}

#[tokio::test]
async fn changes_arrive_by_subscription() {
    let mut has_listener = false;
    let (servers, _stub) = start(move |asked| match asked.method() {
        "server/discover" => asked.result("", discovered(json!({"listChanged": true}))),
        "tools/list" => asked.result("", complete(listed(&[if has_listener { "new" } else { "old" }]))),
        _ => {
            has_listener = true;
            let meta = json!({"io.modelcontextprotocol/subscriptionId": asked.json["id"]});
            let params = json!({"_meta": meta, "notifications": asked.json["params"]["notifications"]});
            let event =
                json!({"jsonrpc": "2.0", "method": "notifications/subscriptions/acknowledged", "params": params});
            format!("HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\ndata: {event}\n\n")
        }
    })
    .await;
    let changed = async {
        while names(&servers).await != ["mcp__s__new"] {
            tokio::time::sleep(std::time::Duration::from_millis(2)).await;
        }
    };
    tokio::time::timeout(std::time::Duration::from_secs(30), changed).await.unwrap();
}

#[tokio::test]
async fn an_older_server_works_however_it_turns_the_probe_down() {
    let refusals: [fn(&Asked) -> String; 7] = [
        |asked| asked.error(200, json!({"code": -32601, "message": "unknown"})),
        |asked| asked.error(400, json!({"code": -32022, "message": "no", "data": {"supported": ["2025-06-18"]}})),
        |asked| asked.result("", json!({})),
        |_| {
            answer(400, "", json!({"jsonrpc": "2.0", "id": "server-error", "error": {"code": -32600, "message": "no"}}))
        },
        |_| answer(404, "", "Not found"),
        |_| answer(500, "", "Traceback"),
        |_| answer(202, "", ""),
    ];
    for refuse in refusals {
        let (servers, _) =
            start(
                move |asked| if asked.method() == "server/discover" { refuse(asked) } else { asked.as_older_server() },
            )
            .await;
        assert_eq!(call(&servers, "mcp__s__ping", json!({})).await.to_text(), "pong");
    }
}

#[tokio::test]
async fn a_program_that_refuses_the_handshake_is_started_again_without_it() {
    let script = r#"while read -r line; do id=${line#*\"id\":}; case $line in
        *'"initialize"'*) answer='"error":{"code":-32601,"message":"unknown"}' ;;
        *server/discover*) answer="\"result\":$0" ;;
        *2026-07-28*) answer="\"result\":$1" ;;
    esac; echo "{\"jsonrpc\":\"2.0\",\"id\":${id%%,*},$answer}"; done"#;
    let results = [discovered(json!({})), complete(listed(&["ping"]))].map(|result| result.to_string());
    let entry = json!({"command": "sh", "args": ["-c", script, results[0], results[1]]});
    assert_eq!(names(&builder(entry).start()).await, ["mcp__s__ping"]);
}
