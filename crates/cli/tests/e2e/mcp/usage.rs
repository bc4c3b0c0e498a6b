//! Tools, prompts and the permission tool of a server that behaves.

use agent_testkit::{Server, call, say};
use serde_json::json;

use crate::{
    mcp::fixture::{agent, assert_has, calling, entry, offered, result, with},
    support::{API_KEY, Project},
};

#[test]
fn a_tool_runs_only_if_a_rule_allows_it() {
    let (project, api) = (Project::new(), calling(&["mcp__a__ping", "mcp__b__ping"]));
    let servers = json!({"a": entry("a", "plain"), "b": entry("b", "plain")});
    let run = agent(&project, &api, servers).args(["--allowedTools", "mcp__a"]).prompt("Go").json().run();
    assert_eq!(run.assert_success().result()["permission_denials"][0]["tool_name"], "mcp__b__ping");
    assert_eq!(result(&api, 1), "pong from a");
    assert!(!project.read("b.log").contains("tools/call"));
    assert!(api.request(2).extends(&api.request(0)));
}

#[test]
fn servers_start_together_and_are_listed_by_name_whichever_is_first() {
    let (project, api) = (Project::new(), calling(&[]));
    // `a` can only answer once `c` has started, and `b` once `a` has.
    let servers = json!({"b": entry("b", "after-a"), "a": entry("a", "after-c"), "c": entry("c", "after-b")});
    agent(&project, &api, servers).prompt("Go").run().assert_success();
    assert_eq!(offered(&api), ["a", "b", "c"]);
    assert!(!api.request(0).tool_names().contains(&"ReadMcpResourceTool"));
}

#[test]
fn a_deny_rule_hides_a_server() {
    let (project, api) = (Project::new(), calling(&[]));
    let servers = json!({"a": entry("a", "plain"), "b": entry("b", "plain")});
    agent(&project, &api, servers).args(["--disallowedTools", "mcp__a"]).prompt("Go").run().assert_success();
    assert_eq!(offered(&api), ["b"]);
}

#[test]
fn a_prompt_is_a_slash_command() {
    let (project, api) = (Project::new(), Server::start([say("Hello.")]));
    let run = |prompt| agent(&project, &api, json!({"s": entry("s", "plain")})).prompt(prompt).stream_json().run();
    let init = run("/mcp__s__greet the whole team").assert_success().system("init").remove(0);
    assert!(init["slash_commands"].as_array().unwrap().contains(&json!("mcp__s__greet")));
    assert_has(&api.request(0).last_user_text(), "Greet the whole team.");

    run("/mcp__s__greet").assert_code(1).assert_stderr_has("The argument `who` is missing: /mcp__s__greet <who>");
    assert_eq!(api.request_count(), 1);
}

#[test]
fn a_long_result_is_cut_at_the_limit_and_saved_whole() {
    for (limit, is_cut) in [("", false), ("100", true)] {
        let (project, api) = (Project::new(), calling(&["mcp__s__large"]));
        let agent = agent(&project, &api, json!({"s": entry("s", "plain")})).env("MAX_MCP_OUTPUT_TOKENS", limit);
        agent.allow_all().prompt("Go").run().assert_success();
        let shown = result(&api, 1);
        let whole = match shown.split_once("The whole is in ") {
            Some((_, path)) => project.read(path.trim_end_matches(']')),
            None => shown.clone(),
        };
        assert_eq!(shown.len() < 1_000, is_cut);
        assert_eq!(whole, "x".repeat(50_000) + "END");
    }
}

#[test]
fn the_permission_tool_decides_and_is_hidden_from_the_model() {
    let touch = |file: &str| call("Bash", json!({"command": format!("touch {file}")}));
    let (project, api) = (Project::new(), Server::start([touch("ok"), touch("forbidden"), touch("garbled"), say(".")]));
    let agent = agent(&project, &api, json!({"s": entry("s", "plain")}));
    agent.args(["--permission-prompt-tool", "mcp__s__approve"]).prompt("Go").run().assert_success();
    assert_eq!(["ok", "forbidden", "garbled"].map(|file| project.exists(file)), [true, false, false]);
    assert_has(&result(&api, 2), "not that file");
    assert_has(&result(&api, 3), "did not decide");
    assert_has(&project.read("s.log"), r#""tool_name":"Bash","input":{"command":"touch ok"},"tool_use_id":"#);
    assert!(!api.request(0).tool_names().contains(&"mcp__s__approve"));
}

#[test]
fn a_permission_tool_that_is_not_there_stops_the_run_before_any_request() {
    for (tool, mode, error) in [
        ("mcp__s__nothing", "plain", "no connected MCP server has the tool `mcp__s__nothing`"),
        ("mcp__other__approve", "plain", "mcp__other__approve"),
        ("mcp__s__approve", "broken", "exited with code 3"),
    ] {
        let (project, api) = (Project::new(), Server::start([]));
        let agent = agent(&project, &api, json!({"s": entry("s", mode)})).args(["--permission-prompt-tool", tool]);
        agent.prompt("Go").run().assert_code(2).assert_stderr_has(error);
        assert_eq!(api.request_count(), 0);
    }
}

#[test]
fn our_key_reaches_a_server_only_if_it_is_passed() {
    for (flags, is_given) in [(&[][..], false), (&["--pass-env", "ANTHROPIC_API_KEY"], true)] {
        let (project, api) = (Project::new(), calling(&["mcp__s__variables"]));
        let server = with(entry("s", "plain"), "env", json!({"COPY": "${ANTHROPIC_API_KEY}"}));
        agent(&project, &api, json!({"s": server})).args(flags).allow_all().prompt("Go").run().assert_success();
        assert_eq!(project.read("s.env").matches(API_KEY).count(), if is_given { 2 } else { 0 });
    }
}

#[test]
fn a_secret_in_an_entry_is_masked_in_results_and_errors() {
    let secret = "a-secret-of-the-server";
    let (project, api) = (Project::new(), calling(&["mcp__s__variables"]));
    let server = |label, mode| with(entry(label, mode), "env", json!({"SERVER_TOKEN": secret}));
    let servers = json!({"s": server("s", "plain"), "t": server("t", "broken")});
    let run = agent(&project, &api, servers).allow_all().prompt("Go").stream_json().run();
    run.assert_success().assert_stderr_has("cannot log in with [masked:SERVER_TOKEN]");
    assert_eq!(result(&api, 1), "the token is [masked:SERVER_TOKEN]");
    assert!(!run.stdout.contains(secret));
}

#[test]
fn the_password_of_a_url_in_an_entry_is_masked() {
    let (project, api) = (Project::new(), calling(&[]));
    let server = json!({"command": "sh", "args": ["-c", "echo cannot reach $DATABASE_URL >&2; exit 3"]});
    let server = with(server, "env", json!({"DATABASE_URL": "postgres://app:a-long-password@db/app"}));
    let run = agent(&project, &api, json!({"s": server})).prompt("Go").run();
    run.assert_success().assert_stderr_has("cannot reach postgres://app:[masked:DATABASE_URL]@db/app");
}
