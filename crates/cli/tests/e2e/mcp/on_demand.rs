//! Tools that are loaded on demand.

use agent_testkit::{Answer, Server, call, say, think};
use serde_json::{Value, json};

use crate::{
    mcp::fixture::{agent, assert_has, calling, entry, result, with},
    support::Project,
};

/// One server with 75 tools.
fn servers() -> Value {
    let nouns = ["branch", "comment", "directory", "entity", "invoice", "issue", "label", "message", "pipeline"];
    let nouns = nouns.into_iter().chain([
        "project",
        "pull_request",
        "relation",
        "release",
        "snapshot",
        "ticket",
        "user",
        "webhook",
    ]);
    let tool = |verb, noun| {
        let description = format!("Will {verb} a {noun}. {}", "It does so well. ".repeat(20));
        let schema = json!({"type": "object", "properties": {"id": {"type": "string"}}});
        format!("{},", json!({"name": format!("{verb}_{noun}"), "description": description, "inputSchema": schema}))
    };
    let more: String =
        nouns.flat_map(|noun| ["create", "delete", "get", "update"].map(|verb| tool(verb, noun))).collect();
    json!({"s": with(entry("s", "plain"), "env", json!({"MORE_TOOLS": more}))})
}

fn search(query: &str) -> Answer {
    call("ToolSearch", json!({"query": query}))
}

fn deferred(name: &str, arguments: Value) -> Answer {
    call("CallDeferredTool", json!({"name": name, "arguments": arguments}))
}

/// The names of the tools that this round's search found.
fn found(api: &Server, round: usize) -> Vec<String> {
    let name = |line: &str| Some(serde_json::from_str::<Value>(line).ok()?["name"].as_str()?.replace("mcp__s__", ""));
    result(api, round).lines().filter_map(name).collect()
}

#[test]
fn a_tool_is_found_and_called_and_no_request_is_rewritten() {
    let (project, without) = (Project::new(), calling(&[]));
    agent(&project, &without, json!({})).prompt("Go").run().assert_success();
    let api = Server::start([
        think("Which one?").call("ToolSearch", json!({"query": "delete old branches"})),
        deferred("mcp__s__delete_branch", json!({"id": "7"})),
        search("select:mcp__s__ping, get_user"),
        call("mcp__s__ping", json!({})),
        say("Done."),
    ]);
    let run = agent(&project, &api, servers())
        .args(["--allowedTools", "mcp__s", "--output-format", "stream-json", "--verbose"])
        .prompt("Go")
        .run();
    run.assert_success();

    let size = |api: &Server| api.request(0).json()["tools"].to_string().len() / 4;
    assert!(size(&api) - size(&without) < 800, "75 tools add {} tokens", size(&api) - size(&without));
    assert_eq!(found(&api, 1)[0], "delete_branch");
    assert_has(&result(&api, 1), r#""input_schema":{"type":"object","properties":{"id""#);
    assert_has(&project.read("s.log"), r#""name":"delete_branch","arguments":{"id":"7"}"#);
    assert_eq!(found(&api, 3), ["get_user", "ping"]);
    assert_eq!([result(&api, 2), result(&api, 4)], ["pong from s"; 2]);
    assert!((1..5).all(|round| api.request(round).extends(&api.request(round - 1))));

    assert_has(&run.of_type("system")[0]["tools"].to_string(), "mcp__s__delete_branch");
    let blocks: Vec<_> = run.of_type("assistant").iter().map(|line| line["message"]["content"][0].clone()).collect();
    assert!(
        blocks.iter().any(|block| block["name"] == "mcp__s__delete_branch" && block["input"] == json!({"id": "7"}))
    );
}

#[test]
fn rules_and_hooks_judge_the_tool_that_is_meant() {
    let project = Project::new();
    let api = Server::start([
        search("delete user"),
        deferred("mcp__s__delete_user", json!({})),
        deferred("mcp__s__update_user", json!({})),
        deferred("mcp__s__get_user", json!(r#"{"id": "1"}"#)),
        call("CallDeferredTool", json!({"name": "mcp__s__get_user", "id": "2"})),
        deferred("Bash", json!({"command": "touch made"})),
        say("Done."),
    ]);
    let hook = json!([{"matcher": "mcp__s__get_user", "hooks": [{"type": "command", "command": "cat >>seen"}]}]);
    let rules = json!({"allow": ["CallDeferredTool", "mcp__s__get_user"], "deny": ["mcp__s__delete_user"]});
    let settings = json!({"hooks": {"PreToolUse": hook}, "permissions": rules}).to_string();
    agent(&project, &api, servers()).args(["--settings", &settings]).prompt("Go").run();

    assert!(!api.request(1).contains("delete_user"));
    for (round, part) in
        [(2, "no tool named"), (3, "Permission denied"), (4, "pong"), (5, "in `arguments`"), (6, "Permission denied")]
    {
        assert_has(&result(&api, round), part);
    }
    assert_has(&project.read("seen"), r#""tool_input":{"id":"1"}"#);
    assert_eq!(project.read("s.log").matches("tools/call").count(), 1);
}

#[test]
fn the_user_decides_what_is_deferred() {
    let (few, mut always) = (json!({"s": entry("s", "plain")}), servers());
    always["s"]["alwaysLoad"] = json!(true);
    for (servers, setting, denied, is_deferred) in [
        (servers(), "false", "Write", false),
        (servers(), "auto:50", "Write", false),
        (servers(), "", "ToolSearch", false),
        (always, "", "Write", false),
        (few.clone(), "", "Write", false),
        (few, "true", "Write", true),
    ] {
        let (project, api) = (Project::new(), calling(&[]));
        let agent = agent(&project, &api, servers).env("ENABLE_TOOL_SEARCH", setting);
        agent.args(["--disallowedTools", denied]).prompt("Go").run().assert_success();
        let offered = ["ToolSearch", "mcp__s__ping"].map(|name| api.request(0).tool_names().contains(&name));
        assert_eq!(offered, [is_deferred, !is_deferred], "{setting} {denied}");
    }
}

#[test]
fn a_servers_instructions_come_once_with_its_tools() {
    for (setting, counts) in [("false", [1, 1]), ("true", [0, 1])] {
        let (project, api) = (Project::new(), Server::start([search("ping large"), say("Done.")]));
        let servers = json!({"s": with(entry("s", "plain"), "env", json!({"INSTRUCTIONS": "Always knock."}))});
        agent(&project, &api, servers).env("ENABLE_TOOL_SEARCH", setting).prompt("Go").run().assert_success();
        assert_eq!(
            [0, 1].map(|round| api.request(round).json().to_string().matches("> Always knock.").count()),
            counts
        );
    }
}
