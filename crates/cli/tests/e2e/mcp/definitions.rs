//! Servers that agents and plugins declare.

use agent_testkit::{Answer, Server, call, say};
use serde_json::json;

use crate::{
    mcp::fixture::{agent, assert_has, config, entry, offered, result, with},
    support::{Project, is_alive},
};

fn delegate() -> Answer {
    call("Agent", json!({"description": "A job", "prompt": "THE JOB", "subagent_type": "tester"}))
}

fn with_tester() -> Project {
    let project = Project::new();
    let own = entry("own", "plain");
    let servers = format!("mcpServers:\n  - own:\n      command: sh\n      args: {}\n  - shared", own["args"]);
    project.write(
        ".claude/agents/tester.md",
        format!("---\nname: tester\ndescription: d\ntools: Read\n{servers}\n---\nTest."),
    );
    project
}

#[test]
fn a_subagents_server_is_its_alone_and_lives_as_long_as_it_does() {
    let project = with_tester();
    let is_running = call("Bash", json!({"command": "kill -0 $(cat own.pid) && echo running || echo ended"}));
    let api = Server::start([delegate(), call("mcp__own__ping", json!({})), say("Tested."), is_running, say("Done.")]);
    let servers = json!({"shared": entry("shared", "plain"), "other": entry("other", "plain")});
    agent(&project, &api, servers).prompt("Go").allow_all().arg("--trust-project").run().assert_success();

    assert_eq!(offered(&api), ["other", "shared"]);
    let child = api.request(1);
    let pings: Vec<_> = child.tool_names().into_iter().filter(|tool| tool.ends_with("__ping")).collect();
    assert_eq!(pings, ["mcp__own__ping", "mcp__shared__ping"]);
    assert_eq!(result(&api, 2), "pong from own");
    assert_has(&result(&api, 4), "ended");
}

#[test]
fn a_subagents_server_needs_trust_a_rule_and_a_run_that_is_not_strict() {
    for flags in [&[][..], &["--trust-project", "--strict-mcp-config"]] {
        let (project, api) = (with_tester(), Server::start([delegate(), say("Tested."), say("Done.")]));
        let run = agent(&project, &api, json!({})).prompt("Go").allow_all().args(flags).run();
        run.assert_success().assert_stderr_has("Ignored `mcpServers`");
        assert!(!project.exists("own.pid") && api.request(1).tool_names() == ["Read"]);
    }
    let api = Server::start([delegate(), call("mcp__own__ping", json!({})), say("Denied."), say("Done.")]);
    let run = agent(&with_tester(), &api, json!({})).prompt("Go").json().arg("--trust-project").run();
    assert_eq!(run.assert_success().result()["permission_denials"][0]["tool_name"], "mcp__own__ping");
}

#[test]
fn the_main_conversation_gets_the_servers_of_the_agent_that_it_takes_on() {
    let (project, api) = (with_tester(), Server::start([say("Done.")]));
    agent(&project, &api, json!({})).prompt("Go").args(["--trust-project", "--agent", "tester"]).run().assert_success();
    assert_eq!(offered(&api), ["own"]);
}

#[test]
fn a_plugins_server_bears_its_name_and_knows_its_folder_and_the_session() {
    let project = Project::new();
    let server = with(entry("db", "plain"), "env", json!({"DATA": "${CLAUDE_PLUGIN_ROOT}/data"}));
    project.write(project.outside("kit/.mcp.json"), config(json!({"db": server})));
    let api = Server::start([call("mcp__plugin_kit_db__variables", json!({})), say("Done.")]);
    let run = agent(&project, &api, json!({}))
        .prompt("Go")
        .json()
        .allow_all()
        .arg("--plugin-dir")
        .arg(project.outside("kit"))
        .run();
    run.assert_success();

    let variables = project.read("db.env");
    assert_has(&variables, &format!("DATA={}\n", project.outside("kit/data").display()));
    assert_has(&variables, &format!("CLAUDE_CODE_SESSION_ID={}\n", run.session_id()));
    assert_has(&variables, "CLAUDECODE=1\n");
    assert!(!is_alive(project.wait_for_pid("db.pid")));
}

#[test]
fn a_plugin_can_be_loaded_without_its_servers() {
    let (project, api) = (Project::new(), Server::start([say("Done.")]));
    project.write(project.outside("kit/.mcp.json"), config(json!({"db": entry("db", "plain")})));
    let agent = project.agent(&api).prompt("Go").stream_json().arg("--plugin-dir-no-mcp").arg(project.outside("kit"));
    let init = agent.run().assert_success().system("init").remove(0);
    assert_eq!((&init["plugins"][0]["name"], &init["mcp_servers"]), (&json!("kit"), &json!([])));
}
