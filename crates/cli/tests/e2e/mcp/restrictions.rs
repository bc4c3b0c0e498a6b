//! What keeps a server from starting, and a rule from reaching the wrong one.

use agent_testkit::{Server, call, say};
use serde_json::json;

use crate::{
    mcp::fixture::{agent, assert_has, calling, config, entry, offered, result, with},
    support::Project,
};

#[test]
fn an_allow_rule_reaches_only_the_server_that_it_names() {
    for (rule, allowed) in [
        ("mcp__db", [true, false]),
        ("mcp__db__*", [true, false]),
        ("mcp__db__p*", [true, false]),
        ("mcp__db__prod", [false, true]),
        ("mcp__db__prod__*", [false, true]),
    ] {
        let (project, api) = (Project::new(), calling(&["mcp__db__ping", "mcp__db__prod__ping"]));
        let servers = json!({"db": entry("db", "plain"), "db__prod": entry("prod", "plain")});
        agent(&project, &api, servers).prompt("Go").args(["--allowedTools", rule]).run().assert_success();
        assert_eq!([1, 2].map(|round| result(&api, round).starts_with("pong")), allowed, "{rule}");
    }
}

#[test]
fn an_agents_tools_name_only_that_server() {
    let (project, api) = (Project::new(), calling(&[]));
    let agents = json!({"own": {"description": "d", "prompt": "Work.", "tools": ["mcp__db"]}}).to_string();
    let servers = json!({"db": entry("db", "plain"), "db__prod": entry("prod", "plain")});
    agent(&project, &api, servers).prompt("Go").args(["--agents", &agents, "--agent", "own"]).run().assert_success();
    assert_eq!(offered(&api), ["db"]);
}

#[test]
fn lists_in_an_untrusted_checkout_keep_servers_from_starting_and_add_none() {
    let command: Vec<_> =
        [json!("sh")].into_iter().chain(entry("b", "plain")["args"].as_array().unwrap().clone()).collect();
    let (a, b) = (json!({"serverName": "a"}), json!({"serverName": "b"}));
    for (of_user, of_checkout, started) in [
        (json!({}), json!({"deniedMcpServers": [a]}), "b"),
        (json!({}), json!({"deniedMcpServers": [{"serverCommand": command}]}), "a"),
        (json!({}), json!({"allowedMcpServers": []}), ""),
        (json!({}), json!({"allowedMcpServers": [a, {"serverCommand": command}]}), "b"),
        (json!({"allowedMcpServers": [a]}), json!({"allowedMcpServers": [a, b]}), "a"),
        (json!({"allowedMcpServers": [a, b]}), json!({"deniedMcpServers": [b]}), "a"),
        (json!({"strictPluginOnlyCustomization": ["mcp"]}), json!({}), ""),
    ] {
        let (project, api) = (Project::new(), calling(&[]));
        project.write_home(".claude/settings.json", of_user.to_string());
        project.write(".claude/settings.json", of_checkout.to_string());
        let servers = json!({"a": entry("a", "plain"), "b": entry("b", "plain")});
        agent(&project, &api, servers).prompt("Go").run().assert_success().assert_stderr_has("the MCP server");
        assert_eq!(offered(&api).concat(), started, "{of_user} {of_checkout}");
        assert_eq!([project.exists("a.pid"), project.exists("b.pid")], [started == "a", started == "b"]);
    }
}

/// `agent config` starts no server, so no address here is reached.
#[test]
fn a_url_pattern_is_matched_part_by_part() {
    let (project, api) = (Project::new(), Server::start([]));
    for (key, pattern, url, is_kept) in [
        ("allowedMcpServers", "https://*.a.test/*", "https://x.a.test/mcp", true),
        ("allowedMcpServers", "https://*.a.test/*", "https://b.test/x.a.test/", false),
        ("allowedMcpServers", "https://a.test*", "https://a.test@b.test/", false),
        ("allowedMcpServers", "https://a.test", "https://a.test:8443/mcp", false),
        ("allowedMcpServers", "*://a.test:*/*", "http://a.test:8080/mcp", true),
        ("deniedMcpServers", "https://A.test", "https://a.TEST.:8443/mcp", false),
        ("deniedMcpServers", "https://a.test/mcp", "https://a.test:443/mcp/?x=1", false),
        ("deniedMcpServers", "https://a.test/mcp", "https://a.test/other", true),
    ] {
        let (settings, servers) =
            (json!({key: [{"serverUrl": pattern}]}).to_string(), config(json!({"s": {"url": url}})));
        let run = project.agent(&api).args(["config", "--settings", &settings, "--mcp-config", &servers]).run();
        assert_eq!(run.assert_success().stdout.contains("s: http"), is_kept, "{key} {pattern} {url}");
    }
}

#[test]
fn a_denied_server_fails_the_run_if_it_is_required_and_no_subagent_starts_it() {
    let (project, denied) = (Project::new(), ["--settings", r#"{"deniedMcpServers": [{"serverName": "a"}]}"#]);
    let servers = json!({"a": with(entry("a", "plain"), "required", json!(true))});
    let run = agent(&project, &Server::start([]), servers).prompt("Go").args(denied).run();
    run.assert_code(2).assert_stderr_has("deniedMcpServers");

    let agents = json!({"own": {"description": "d", "prompt": "Work.", "mcpServers": [{"a": entry("a", "plain")}]}});
    let delegate = call("Agent", json!({"description": "job", "prompt": "Look.", "subagent_type": "own"}));
    let api = Server::start([delegate, say("Nothing."), say("Done.")]);
    project.agent(&api).prompt("Go").args(denied).args(["--agents", &agents.to_string()]).run().assert_success();
    assert_has(&result(&api, 2), "Nothing.");
    assert!(!project.exists("a.pid"));
}

#[test]
fn from_a_subfolder_the_repositorys_servers_start_at_its_top_if_it_is_trusted() {
    for is_trusted in [false, true] {
        let (project, api) = (Project::new(), calling(&[]));
        project.write(".mcp.json", config(json!({"top": entry("top", "plain"), "both": entry("far", "plain")})));
        project.write("app/.mcp.json", config(json!({"both": entry("near", "plain")})));
        let agent = agent(&project, &api, json!({})).prompt("Go").current_dir(project.path("app"));
        agent.args(is_trusted.then_some("--trust-project")).run().assert_success();
        assert_eq!(
            ["top.pid", "app/near.pid", "far.pid"].map(|file| project.exists(file)),
            [is_trusted, is_trusted, false]
        );
    }
}
