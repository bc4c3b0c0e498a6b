//! `initialize`, and the flags that only a host has use for.

use agent_testkit::{Server, call, say};
use serde_json::{Value, json};

use crate::{host::driver::*, support::Project};

#[test]
fn initialize_sets_the_agent_up_and_describes_it() {
    let (project, server) = (Project::new(), Server::start([call("StructuredOutput", json!({"n": 3}))]));
    project.write(".claude/commands/ship.md", "---\ndescription: Ships it\nargument-hint: BRANCH\n---\nShip $0");
    let mut host = hosted(&project, &server).arg("--initialize-fields=settings").spawn();
    // It is awaited, so what overtakes it is still held to it.
    host.send_prompt("Go");
    let answer = host.request(
        "initialize",
        json!({
            "systemPrompt": ["PART ONE", "PART TWO"],
            "appendSystemPrompt": "APPENDED",
            "jsonSchema": {"type": "object", "required": ["n"]},
            "agents": {"critic": {"description": "Finds fault", "prompt": "x".repeat(300_000)}},
            "settings": {"model": "haiku"},
            "planModeInstructions": "Plan well",
        }),
    );
    let run = host.end_input();

    assert_eq!(run.assert_success().result()["structured_output"], json!({"n": 3}));
    let ship = json!({"name": "ship", "description": "Ships it", "argumentHint": "BRANCH"});
    assert!(answer["commands"].as_array().unwrap().contains(&ship), "{answer}");
    assert!(answer["agents"].as_array().unwrap().contains(&json!({"name": "critic", "description": "Finds fault"})));
    assert_has(&answer["models"], server.request(0).model());
    assert_has(server.request(0).model(), "haiku");
    assert_has(server.request(0).system(), "PART ONE\n\nPART TWO");
    assert_has(server.request(0).system(), "APPENDED");
    assert_has(&run.system("notice")[0], "planModeInstructions");
}

#[test]
fn the_empty_prompt_that_sdks_send_by_default_leaves_a_chosen_agent_its_own() {
    let (project, server) = (Project::new(), Server::start([say("Done.")]));
    let agents = json!({"critic": {"description": "Finds fault", "prompt": "FIND FAULT"}}).to_string();
    let flags = ["--system-prompt=", "--agent=critic", "--agents", &agents];
    hosted(&project, &server).args(flags).stdin(prompt("Go").to_string()).run().assert_success();
    assert_has(server.request(0).system(), "FIND FAULT");
}

#[test]
fn initialize_may_be_repeated_but_not_changed() {
    let (project, server) = (Project::new(), Server::start([]));
    let mut host = hosted(&project, &server).spawn();
    let request = json!({"systemPrompt": ["Ours"]});
    assert_eq!(host.request("initialize", request.clone()), host.request("initialize", request));
    assert_has(host.refusal("initialize", json!({"systemPrompt": ["Theirs"]})), "already set up");
    host.end_input().assert_success();
}

#[test]
fn a_set_up_that_cannot_be_honoured_is_refused_on_both_streams_before_any_request() {
    let denied = json!({"own": {"tools": [{"name": "wipe", "permission_policy": "always_deny"}]}});
    let cases: [(&[&str], Value, &str); 7] = [
        (&[], json!({"systemPrompt": 3}), "initialize"),
        (&[], json!({"hooks": {"PreToolUse": [{"matcher": "(", "hookCallbackIds": ["a"]}]}}), "regular expression"),
        (&[], json!({"toolAliases": {"Bash": "mcp__own__bash"}}), "toolAliases"),
        (&[], json!({"sdkMcpServers": ["own"], "sdkMcpServerConfigs": denied}), "policy of the MCP server own"),
        (&[], json!({"settings": {"permissions": {"deny": "Bash"}}}), "settings"),
        (&["--settings={}"], json!({"settings": {}}), "one place"),
        (&["--resume", FIRST], json!({}), FIRST),
    ];
    let (project, server) = (Project::new(), Server::start([]));
    for (flags, request, cause) in cases {
        let input = format!("{}\n{}\n", control("first", with(request, "subtype", "initialize")), prompt("Go"));
        let run = hosted(&project, &server).args(flags).stdin(input).run();
        run.assert_code(2).assert_stderr_has(cause);
        assert_has(&run.result()["errors"], cause);
        assert!(run.of_type("control_response").is_empty());
    }
    assert_eq!(server.request_count(), 0);
}

#[test]
fn flags_that_contradict_each_other_or_have_no_counterpart_are_refused_by_name() {
    let (project, server) = (Project::new(), Server::start([]));
    hosted(&project, &server).json().run().assert_code(2).assert_stderr_has("--output-format stream-json");
    hosted(&project, &server).prompt("Go").run().assert_code(2).assert_stderr_has("stdin");
    let run = hosted(&project, &server).arg("--project-config-root=/srv").run();
    run.assert_code(2).assert_stderr_has("--project-config-root is not supported");
    for flag in
        ["--session-mirror", "--await-initialize", "--initialize-fields=settings", "--permission-prompt-tool=stdio"]
    {
        project.agent(&server).prompt("Go").arg(flag).run().assert_code(2).assert_stderr_has("--input-format");
    }
}

#[test]
fn a_resume_at_a_message_drops_only_the_turn_that_the_host_names() {
    let (project, server) = (Project::new(), Server::start([say("One."), say("Two."), say("Three.")]));
    let input = format!("{}\n{}\n", prompt("KEPT"), with(prompt("DROPPED"), "uuid", SECOND));
    let reply = hosted(&project, &server).stdin(input).run().assert_success().of_type("assistant").remove(0);
    let rewind = |dropped| {
        let flags =
            ["--continue", "--resume-session-at", reply["uuid"].as_str().unwrap(), "--resume-drops-turn", dropped];
        hosted(&project, &server).args(flags).stdin(prompt("Again").to_string()).run()
    };
    rewind(FIRST).assert_code(2).assert_stderr_has(SECOND);
    rewind(SECOND).assert_success();
    assert!(server.request(2).contains("KEPT") && !server.request(2).contains("DROPPED"));
}

#[test]
fn a_host_can_load_a_plugin_without_its_servers() {
    let (project, server) = (Project::new(), Server::start([say("Done.")]));
    project.write(project.outside("kit/.mcp.json"), json!({"db": {"command": "true"}}).to_string());
    let mut running = hosted(&project, &server).spawn();
    running.request("initialize", json!({"plugins": [{"path": project.outside("kit"), "skipMcpDiscovery": true}]}));
    running.turn("Go");
    let init = running.end_input().system("init").remove(0);
    assert_eq!((&init["plugins"][0]["name"], &init["mcp_servers"]), (&json!("kit"), &json!([])));
}

#[test]
fn a_host_is_told_that_a_session_is_missing() {
    let (project, server) = (Project::new(), Server::start([]));
    let run = hosted(&project, &server)
        .args(["--resume", "gone"])
        .stdin(format!("{}\n", crate::host::driver::prompt("Go")))
        .run();
    assert_eq!(run.assert_code(2).result()["terminal_reason"], "session_not_found");
}

#[test]
fn a_signal_is_heard_while_a_required_server_starts() {
    let (project, server) = (Project::new(), Server::start([]));
    let silent = json!({"command": "sh", "args": ["-c", "echo $$ > pid; exec sleep 600"], "required": true});
    let mut running =
        hosted(&project, &server).args(["--mcp-config", &json!({"mcpServers": {"s": silent}}).to_string()]).spawn();
    running.send_prompt("Go");
    let pid = project.wait_for_pid("pid");
    running.signal(crate::support::Signal::TERM);
    running.wait().assert_code(143);
    crate::support::wait_for("the server's end", || (!crate::support::is_alive(pid)).then_some(()));
}
