//! The control request `mcp_set_servers`.

use agent_testkit::{Server, call, say};
use serde_json::json;

use crate::{
    host::driver::hosted,
    mcp::fixture::{assert_has, config, entry, result},
    support::{Project, wait_until_dead},
};

#[test]
fn a_host_adds_keeps_and_removes_servers() {
    let (project, api) = (Project::new(), Server::start([call("mcp__a__ping", json!({})), say("1"), say("2")]));
    let mut host = hosted(&project, &api).env("MCP_TIMEOUT", "170000").args(["--allowedTools", "mcp__a"]).spawn();
    let first = json!({"a": entry("a", "plain"), "b": entry("b", "plain"), "bad": entry("bad", "broken"), "odd": {}});
    let answer = host.request("mcp_set_servers", json!({"servers": first}));
    assert_eq!([&answer["added"], &answer["removed"]], [&json!(["a", "b", "bad"]), &json!([])]);
    assert_has(&answer["errors"]["bad"].to_string(), "cannot log in");
    assert_has(&answer["errors"]["odd"].to_string(), "no `command`");
    host.turn("Go");
    assert_eq!(result(&api, 1), "pong from a");

    let answer = host.request("mcp_set_servers", json!({"servers": {"b": entry("b", "plain")}}));
    assert_eq!(answer, json!({"added": [], "removed": ["a", "bad"], "errors": {}}));
    wait_until_dead(project.wait_for_pid("a.pid"));
    host.turn("Again");
    host.end_input().assert_success();
    assert_eq!(["mcp__a__ping", "mcp__b__ping"].map(|name| api.request(2).tool_names().contains(&name)), [false, true]);
    assert_eq!(project.read("b.log").matches(r#""method":"initialize""#).count(), 1);
}

#[test]
fn the_settings_limits_hold_and_other_servers_stay() {
    let (project, api) = (Project::new(), Server::start([]));
    let servers = config(json!({"flag": entry("flag", "plain"), "judge": entry("judge", "plain")}));
    let settings = json!({"deniedMcpServers": [{"serverName": "shell"}]}).to_string();
    let flags = ["--mcp-config", &servers, "--settings", &settings, "--permission-prompt-tool", "mcp__judge__approve"];
    let mut host = hosted(&project, &api).env("MCP_TIMEOUT", "170000").args(flags).spawn();
    let wanted = json!({"shell": entry("shell", "plain"), "judge": entry("other", "plain")});
    let answer = host.request("mcp_set_servers", json!({"servers": wanted}));
    assert_eq!([&answer["added"], &answer["removed"]], [&json!([]); 2]);
    assert_has(&answer["errors"]["shell"].to_string(), "deniedMcpServers");
    assert_has(&answer["errors"]["judge"].to_string(), "cannot be replaced");
    assert_eq!(host.request("mcp_status", json!({}))["mcpServers"].as_array().unwrap().len(), 2);

    let policy = json!({"s": {"command": "true", "tools": [{"name": "t", "permission_policy": "always_deny"}]}});
    assert_has(&host.refusal("mcp_set_servers", json!({"servers": policy})), "`tools` policy");
    host.end_input();
}
