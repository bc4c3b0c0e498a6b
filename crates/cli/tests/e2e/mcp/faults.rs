//! Servers that die, stall, flood or refuse to end.

use agent_testkit::{Script, Server, call, error, say};
use serde_json::json;

use crate::{
    mcp::fixture::{agent, assert_has, calling, entry, offered, result, with},
    support::{Project, Signal, wait_until_dead},
};

#[test]
fn servers_that_cannot_start_are_reported_and_spare_the_rest() {
    let (project, api) = (Project::new(), calling(&["mcp__good__ping"]));
    let servers = json!({
        "good": entry("good", "plain"),
        "broken": entry("broken", "broken"),
        "missing": {"command": "no-such-program"},
        "old": {"type": "sse", "url": api.url()},
        "odd": {"args": ["x"]},
        "hosted": {"type": "sdk", "name": "hosted"},
    });
    (agent(&project, &api, servers).allow_all().prompt("Go").run().assert_success())
        .assert_stderr_has("`broken`: not available: it exited with code 3; its error output: cannot log in")
        .assert_stderr_has("`missing`: not available: `no-such-program` was not found")
        .assert_stderr_has("`old`: not available: the old HTTP+SSE transport")
        .assert_stderr_has("`odd`: not available: it has no `command`")
        .assert_stderr_has("`hosted`: not available: it is of type `sdk`, and there is no host");
    assert_eq!(offered(&api), ["good"]);
    assert_eq!(result(&api, 1), "pong from good");
}

#[test]
fn a_server_that_never_answers_is_given_up() {
    let (project, api) = (Project::new(), calling(&[]));
    let run = agent(&project, &api, json!({"s": entry("s", "mute")})).env("MCP_TIMEOUT", "300").prompt("Go").run();
    run.assert_success().assert_stderr_has("`s`: not available: it gave no answer in 300ms");
}

#[test]
fn the_runs_time_limit_bounds_the_wait_for_a_server() {
    for required in [false, true] {
        let (project, api) = (Project::new(), Server::start([]));
        let servers = json!({"s": with(entry("s", "mute"), "required", json!(required))});
        agent(&project, &api, servers).args(["--timeout", "1s"]).prompt("Go").run().assert_code(3);
        assert_eq!(api.request_count(), 0);
    }
}

#[test]
fn a_required_server_that_fails_stops_the_run_before_any_request() {
    let (project, api) = (Project::new(), Server::start([]));
    let servers = json!({"s": with(entry("s", "broken"), "required", json!(true))});
    let run = agent(&project, &api, servers).prompt("Go").run();
    run.assert_code(2).assert_stderr_has("`s` is not available: it exited with code 3");
    assert_eq!(api.request_count(), 0);
}

#[test]
fn a_required_server_that_is_busy_is_worth_another_run() {
    let (project, api) =
        (Project::new(), Server::builder().side_route("/mcp", Script::always(error(503, "Busy"))).start([]));
    let servers = json!({"s": {"url": format!("{}/mcp", api.url()), "required": true}});
    agent(&project, &api, servers).prompt("Go").run().assert_code(75).assert_stderr_has("HTTP 503");
    assert_eq!(api.request_count(), 0);
}

#[test]
fn a_server_that_dies_is_started_again_for_the_next_call() {
    // A process that the server started keeps its pipes open.
    for mode in ["plain", "stubborn"] {
        let (project, api) = (Project::new(), calling(&["mcp__s__die", "mcp__s__ping"]));
        agent(&project, &api, json!({"s": entry("s", mode)})).allow_all().prompt("Go").run().assert_success();
        assert_has(&result(&api, 1), "it exited with code 7; its error output: out of luck");
        assert_eq!(result(&api, 2), "pong from s");
        assert_eq!(project.read("s.log").matches(r#""name":"die""#).count(), 1, "the call is not repeated");
        assert!(api.request(2).extends(&api.request(0)));
    }
}

#[test]
fn a_server_that_only_ever_dies_is_given_up() {
    let dying = (0..5).map(|n| call("mcp__s__die", json!({"n": n})));
    let (project, api) = (Project::new(), Server::start(dying.chain([say("Done.")]).collect::<Vec<_>>()));
    let run = agent(&project, &api, json!({"s": entry("s", "plain")})).allow_all().prompt("Go").run();
    run.assert_success().assert_stderr_has("`s`: not available: it exited with code 7");
    assert_eq!(project.read("s.log").matches(r#""method":"initialize""#).count(), 4);
}

#[test]
fn a_call_that_hangs_is_given_up() {
    let server = entry("s", "plain");
    for (server, variable) in [(with(server.clone(), "timeout", json!(200)), ""), (server, "200")] {
        let (project, api) = (Project::new(), calling(&["mcp__s__hang"]));
        let agent = agent(&project, &api, json!({"s": server})).env("MCP_TOOL_TIMEOUT", variable);
        agent.allow_all().prompt("Go").run().assert_success();
        assert_has(&result(&api, 1), "it gave no answer in 200ms");
    }
}

#[test]
fn a_message_over_the_limit_fails_its_call_alone() {
    let (project, api) = (Project::new(), calling(&["mcp__s__flood", "mcp__s__ping"]));
    agent(&project, &api, json!({"s": entry("s", "plain")})).allow_all().prompt("Go").run().assert_success();
    assert_has(&result(&api, 1), "a message of more than 16 MiB");
    assert_eq!(result(&api, 2), "pong from s");
}

#[test]
fn noise_on_both_outputs_is_ignored() {
    let (project, api) = (Project::new(), calling(&["mcp__s__ping"]));
    let run = agent(&project, &api, json!({"s": entry("s", "noisy")})).allow_all().prompt("Go").run();
    assert!(!run.assert_success().stderr.contains("a line of its log"));
    assert_eq!(result(&api, 1), "pong from s");
}

#[test]
fn odd_names_are_mapped_and_bad_schemas_dropped() {
    let long = "read/".repeat(14);
    let more = json!([
        {"name": long, "inputSchema": {"type": "object"}},
        {"name": "bad", "inputSchema": {"type": "object", "properties": {"n": {"type": "int"}}}},
        {"name": "worse", "inputSchema": "none"},
    ]);
    let more: String = more.as_array().unwrap().iter().map(|tool| format!("{tool},")).collect();
    let mapped = "mcp__my_s__read_read_read_read_read_read_read_read_read_ce519c5f";
    let (project, api) = (Project::new(), calling(&[mapped]));
    let servers = json!({"my.s": with(entry("s", "plain"), "env", json!({"MORE_TOOLS": more}))});
    (agent(&project, &api, servers).args(["--allowedTools", "mcp__my_s"]).prompt("Go").run().assert_success())
        .assert_stderr_has("`mcp__my_s__bad` is offered without the malformed parts of its input schema")
        .assert_stderr_has("`mcp__my_s__worse` is left out");
    assert_eq!(result(&api, 1), "pong from s");
    assert_has(&project.read("s.log"), &long);
}

#[test]
fn a_server_that_ignores_its_end_is_killed_with_its_children() {
    let (project, api) = (Project::new(), calling(&["mcp__s__ping"]));
    agent(&project, &api, json!({"s": entry("s", "stubborn")})).allow_all().prompt("Go").run().assert_success();
    ["s.pid", "s.child"].into_iter().for_each(|file| wait_until_dead(project.wait_for_pid(file)));
}

#[test]
fn a_signal_ends_a_server_that_is_starting_or_in_a_call() {
    for (mode, required, file) in [("mute", false, "s.pid"), ("mute", true, "s.pid"), ("stubborn", false, "s.hanging")]
    {
        let (project, api) = (Project::new(), calling(&["mcp__s__hang"]));
        let servers = json!({"s": with(entry("s", mode), "required", json!(required))});
        let mut running = agent(&project, &api, servers).allow_all().prompt("Go").spawn();
        let server = project.wait_for_pid(file);
        running.signal(Signal::TERM);
        running.wait().assert_code(143);
        wait_until_dead(server);
    }
}
