//! The host's hooks and MCP servers.

use agent_testkit::{Server, call, say};
use serde_json::{Value, json};

use crate::{
    host::driver::*,
    support::{Project, Running},
};

fn hooks(event: &str, matcher: Value) -> Value {
    json!({"hooks": {event: [with(matcher, "hookCallbackIds", json!(["mine"]))]}})
}

#[test]
fn a_hook_hears_of_the_calls_that_it_matches_and_can_deny_them() {
    let script = [call("Glob", json!({"pattern": "*"})), bash("touch a"), say("Done.")];
    let (project, server) = (Project::new(), Server::start(script));
    let mut host = hosted(&project, &server).allow_all().spawn();
    host.request("initialize", hooks("PreToolUse", json!({"matcher": "Bash"})));
    host.send_prompt("Go");
    let asked = host.asked("hook_callback");
    let request = &asked["request"];
    assert_eq!([&request["callback_id"], &request["input"]["tool_input"]["command"]], ["mine", "touch a"]);
    let denial = json!({"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": "NO"});
    host.answer(&asked, json!({"hookSpecificOutput": denial}));
    let result = host.end_input().assert_success().result();
    assert_eq!(result["permission_denials"][0]["tool_use_id"], request["tool_use_id"]);
    assert!(!project.exists("a"));
}

#[test]
fn a_guard_that_stays_silent_is_withdrawn_and_blocks_unless_it_is_optional() {
    for (on_failure, runs) in [(Value::Null, false), (json!("continue"), true)] {
        let (project, server) = (Project::new(), Server::start([bash("touch a"), say("Done.")]));
        let mut host = hosted(&project, &server).allow_all().spawn();
        host.request(
            "initialize",
            hooks("PreToolUse", json!({"matcher": null, "timeout": 0.1, "onFailure": on_failure})),
        );
        host.turn("Go");
        let run = host.end_input();
        let withdrawn = run.assert_success().of_type("control_cancel_request");
        assert_eq!(withdrawn[0]["request_id"], run.of_type("control_request")[0]["request_id"]);
        assert_eq!(project.exists("a"), runs);
    }
}

/// Plays an in-process server with these tools, up to the first line that is none of its business.
fn serve(host: &mut Running<'_>, tools: &[&str]) -> Value {
    loop {
        let line = host.read_until(|line| line["type"] == "control_request" || line["type"] == "result");
        let message = &line["request"]["message"];
        let result = match message["method"].as_str() {
            Some("initialize") => json!({
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {"listChanged": true}},
                "serverInfo": {"name": "own", "version": "1"},
            }),
            Some("notifications/initialized") => json!({}),
            Some("tools/list") => {
                json!({"tools": tools.iter().map(|name| json!({"name": name, "inputSchema": {}})).collect::<Value>()})
            }
            _ => return line,
        };
        respond(host, &line, result);
    }
}

fn respond(host: &mut Running<'_>, asked: &Value, result: Value) {
    let response = json!({"jsonrpc": "2.0", "id": asked["request"]["message"]["id"], "result": result});
    host.answer(asked, json!({"mcp_response": response}));
}

#[test]
fn an_in_process_server_is_called_and_can_ask_the_user() {
    let (project, server) = (Project::new(), Server::start([call("mcp__own__greet", json!({"n": 1})), say("Done.")]));
    let mut host = hosted(&project, &server).allow_all().spawn();
    host.send(&control("first", json!({"subtype": "initialize", "sdkMcpServers": ["own"]})));
    host.send_prompt("Go");
    let called = serve(&mut host, &["greet"]);
    assert_eq!(called["request"]["server_name"], "own");
    assert_eq!(called["request"]["message"]["params"]["arguments"], json!({"n": 1}));

    let schema = json!({"type": "object", "properties": {"name": {"type": "string"}}});
    let params = json!({"message": "Who?", "requestedSchema": schema});
    let question = json!({"jsonrpc": "2.0", "id": 7, "method": "elicitation/create", "params": params});
    host.send(&control("ask", json!({"subtype": "mcp_message", "server_name": "own", "message": question})));
    let asked = host.asked("elicitation");
    assert_eq!([&asked["request"]["mcp_server_name"], &asked["request"]["message"]], ["own", "Who?"]);
    assert_eq!(asked["request"]["requested_schema"], schema);
    let accepted = json!({"action": "accept", "content": {"name": "Ada"}});
    host.answer(&asked, accepted.clone());
    let told = host.asked("mcp_message");
    assert_eq!(told["request"]["message"], json!({"jsonrpc": "2.0", "id": 7, "result": accepted}));
    host.answer(&told, json!({}));

    assert_has(host.refusal("mcp_message", json!({"server_name": "own", "message": 3})), "JSON-RPC");
    assert_has(host.refusal("mcp_message", json!({"server_name": "other", "message": question})), "other");
    respond(&mut host, &called, json!({"content": [{"type": "text", "text": "Hello, Ada"}]}));
    host.end_input().assert_success();
    assert_eq!(server.request(1).result_texts(), ["Hello, Ada"]);
}

#[test]
fn a_call_of_an_in_process_server_fails_once_the_input_has_ended() {
    let (project, server) = (Project::new(), Server::start([call("mcp__own__greet", json!({})), say("Done.")]));
    let declared = json!({"mcpServers": {"own": {"type": "sdk", "name": "own"}}}).to_string();
    let mut host = hosted(&project, &server).allow_all().args(["--mcp-config", &declared]).spawn();
    host.send_prompt("Go");
    serve(&mut host, &["greet"]);
    host.end_input().assert_success();
    assert_has(&server.request(1).result_texts()[0], "input ended");
}
