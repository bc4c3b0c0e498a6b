//! The host's control requests.

use agent_testkit::{Server, call, error, hang, say};
use serde_json::json;

use crate::{
    host::driver::*,
    support::{Project, wait_until_dead},
};

const MCP_SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/mcp/server.sh");
const SLEEP: &str = "echo $$ > pid; exec sleep 600";

#[test]
fn an_interrupt_ends_the_turn_and_leaves_the_queue() {
    let (project, server) = (Project::new(), Server::start([hang(), say("Second.")]));
    let mut host = hosted(&project, &server).spawn();
    host.send_prompt("First");
    server.wait_for_request(0);
    host.send(&with(prompt("Second"), "uuid", SECOND));
    assert_eq!(host.request("interrupt", json!({})), json!({"still_queued": [SECOND]}));
    let results = host.end_input().assert_success().of_type("result");
    assert_eq!(
        [&results[0]["subtype"], &results[0]["terminal_reason"]],
        ["error_during_execution", "aborted_streaming"]
    );
    assert_eq!(results[1]["result"], "Second.");
}

#[test]
fn an_interrupt_ends_the_command_and_can_empty_the_queue() {
    let (project, server) = (Project::new(), Server::start([bash(SLEEP), say("Third.")]));
    let mut host = hosted(&project, &server).allow_all().spawn();
    host.send_prompt("First");
    let pid = project.wait_for_pid("pid");
    host.send(&with(prompt("NEVER SENT"), "uuid", SECOND));
    let receipt = host.request("interrupt", json!({"cancel_queued": true}));
    assert_eq!(receipt, json!({"still_queued": [], "cancelled": [SECOND]}));
    assert_eq!(host.read_type("result")["terminal_reason"], "aborted_tools");
    wait_until_dead(pid);
    assert_eq!(host.turn("Third")["result"], "Third.");
    assert_has(&host.end_input().assert_success().system("init")[0]["capabilities"], "interrupt_cancel_queued_v1");
    assert!(!server.request(1).contains("NEVER SENT"));
}

#[test]
fn an_interrupt_stops_the_prompt_just_before_it_and_no_later_one() {
    let (project, server) = (Project::new(), Server::start(std::iter::repeat(hang())));
    let interrupt = control("stop", json!({"subtype": "interrupt"}));
    let run = hosted(&project, &server).stdin(format!("{}\n{interrupt}\n", prompt("Go"))).run();
    assert_eq!(run.result()["terminal_reason"], "aborted_streaming");

    let server = Server::start([say("Done.")]);
    hosted(&project, &server).stdin(format!("{interrupt}\n{}\n", prompt("Go"))).run().assert_success();
    assert_eq!(server.request_count(), 1);
}

#[test]
fn the_model_changes_and_changes_back() {
    let server = Server::start([say("One."), error(404, "model: no-such-model"), say("Two."), say("Three.")]);
    let project = Project::new();
    let mut host = hosted(&project, &server).args(["--model", "sonnet"]).spawn();
    host.request("set_model", json!({"model": "haiku"}));
    host.turn("1");
    assert_has(host.refusal("set_model", json!({"model": "no-such-model"})), "no-such-model");
    host.turn("2");
    host.request("set_model", json!({"model": null}));
    host.turn("3");
    let inits = host.end_input().assert_success().system("init");
    for ((request, family), init) in [(0, "haiku"), (2, "haiku"), (3, "sonnet")].into_iter().zip(inits) {
        assert_has(server.request(request).model(), family);
        assert_eq!(init["model"], server.request(request).model());
    }
}

#[test]
fn the_thinking_budget_changes() {
    let (project, server) = (Project::new(), Server::start([say("One.")]));
    let mut host = hosted(&project, &server).args(["--model", "claude-haiku-4-5"]).spawn();
    host.request("set_max_thinking_tokens", json!({"max_thinking_tokens": 3000}));
    host.turn("Go");
    assert_eq!(server.request(0).json()["thinking"]["budget_tokens"], 3000);
}

#[test]
fn the_mode_changes_but_not_to_bypass_without_the_flag() {
    let write = |name: &str| call("Write", json!({"file_path": name, "content": "x"}));
    let (project, server) = (Project::new(), Server::start([write("a"), say("No."), write("b"), say("Yes.")]));
    let mut host = hosted(&project, &server).spawn();
    host.refusal("set_permission_mode", json!({"mode": "bypassPermissions"}));
    assert_has(host.refusal("set_permission_mode", json!({"mode": "reckless"})), "reckless");
    host.turn("1");
    assert_eq!(host.request("set_permission_mode", json!({"mode": "acceptEdits"}))["mode"], "acceptEdits");
    host.turn("2");
    assert_eq!(host.end_input().assert_success().system("status")[0]["permissionMode"], "acceptEdits");
    assert!(!project.exists("a") && project.exists("b"));
}

#[test]
fn context_usage_is_told_during_a_turn_and_adds_up() {
    let (project, server) = (Project::new(), Server::start([say("One."), hang()]));
    let mut host = hosted(&project, &server).spawn();
    host.turn("1");
    let before = host.request("get_context_usage", json!({}));
    host.send_prompt(&"word ".repeat(8000));
    server.wait_for_request(1);
    let usage = host.request("get_context_usage", json!({}));
    assert!(usage["totalTokens"].as_u64().unwrap() > before["totalTokens"].as_u64().unwrap() + 8000);
    let sum: u64 = usage["categories"].as_array().unwrap().iter().map(|row| row["tokens"].as_u64().unwrap()).sum();
    assert_eq!([&usage["maxTokens"], &usage["model"]], [&json!(sum), &json!(server.request(1).model())]);
}

#[test]
fn context_usage_is_told_before_the_first_turn_and_after_a_change_of_model() {
    let (project, server) = (Project::new(), Server::start([say("One.")]));
    project.write("rules", format!("THE RULES {}", "word ".repeat(8000)));
    project.write("CLAUDE.local.md", "x".repeat(300_000));
    let hooks = json!({"SessionStart": [{"hooks": [{"type": "command", "command": "mv rules CLAUDE.md"}]}]});
    let mut host = hosted(&project, &server).args(["--settings", &json!({"hooks": hooks}).to_string()]).spawn();
    let before = host.request("get_context_usage", json!({}));
    host.request("set_model", json!({"model": "claude-haiku-4-5"}));
    let after = host.request("get_context_usage", json!({}));
    host.turn("Go");
    host.send(&control("last", json!({"subtype": "get_context_usage"})));
    let run = host.end_input();
    assert_eq!([run.assert_success().of_type("control_response").len(), run.system("hook_response").len()], [4, 1]);
    assert_has(&run.system("notice")[0], "CLAUDE.local.md");

    let request = server.request(0);
    let (told, real) = (after["totalTokens"].as_u64().unwrap(), request.usage().prompt());
    assert!(real > 10_000 && told.abs_diff(real) < real / 2, "{told} against {real}");
    assert!(before["model"] != request.model() && after["model"] == request.model() && after["maxTokens"] == 200_000);
    assert!(request.contains("THE RULES"));
}

#[test]
fn an_mcp_server_is_listed_turned_off_and_reconnected() {
    let (project, server) = (Project::new(), Server::start([say("One."), say("Two."), say("Three.")]));
    let mut host = hosted(&project, &server).arg("--await-initialize").spawn();
    let entry = |label, mode| json!({"command": "sh", "args": [MCP_SERVER, label, mode]});
    let servers = json!({"bad": entry("bad", "broken"), "good": entry("good", "plain")});
    assert_eq!(host.request("initialize", json!({"mcpServers": servers}))["mcp_servers_applied"], true);
    host.turn("1");
    let status = host.request("mcp_status", json!({}))["mcpServers"].take();
    assert_eq!([&status[0]["status"], &status[1]["status"]], ["failed", "connected"]);
    assert_has(&status[0]["error"], "cannot log in");
    assert_has(&status[1]["tools"], "ping");

    let first = project.wait_for_pid("good.pid");
    host.request("mcp_reconnect", json!({"serverName": "good"}));
    wait_until_dead(first);
    host.request("mcp_toggle", json!({"serverName": "good", "enabled": false}));
    assert_eq!(host.request("mcp_status", json!({}))["mcpServers"][1]["status"], "disabled");
    host.turn("2");
    host.request("mcp_toggle", json!({"serverName": "good", "enabled": true}));
    host.turn("3");
    assert_has(host.refusal("mcp_reconnect", json!({"serverName": "other"})), "other");
    assert_has(host.refusal("mcp_reconnect", json!({"serverName": "bad"})), "cannot log in");
    host.end_input().assert_success();
    let offered = server.requests().into_iter().map(|request| request.tool_names().contains(&"mcp__good__ping"));
    assert_eq!(offered.collect::<Vec<_>>(), [true, false, true]);
}

#[test]
fn a_task_is_stopped_and_that_is_reported_even_after_a_failed_turn() {
    let background = call("Bash", json!({"command": SLEEP, "run_in_background": true}));
    let (project, server) = (Project::new(), Server::start([background, error(400, "No")]));
    let mut host = hosted(&project, &server).allow_all().spawn();
    host.send_prompt("Go");
    let task = json!({"task_id": host.read_system("task_started")["task_id"]});
    host.read_type("result");
    let pid = project.wait_for_pid("pid");
    host.send(&control("stop", with(task.clone(), "subtype", "stop_task")));
    assert_eq!(host.read_system("task_notification")["status"], "stopped");
    wait_until_dead(pid);
    assert_has(host.refusal("stop_task", task), "No task");
    assert!(host.end_input().of_type("control_response").iter().any(|line| line["response"]["subtype"] == "success"));
}
