use agent_testkit::{Script, Server, call, say};
use serde_json::{Value, json};

use crate::{
    setup::{assert_has, bash, hook_settings},
    support::{Agent, Project},
};

fn hooked<'a>(project: &Project, server: &'a Server, hooks: &[(&str, &str)]) -> Agent<'a> {
    project.agent(server).prompt("Go").json().args(["--settings", &hook_settings(hooks).to_string()])
}

fn answering(specific: Value) -> String {
    format!("echo '{}'", json!({"hookSpecificOutput": specific}))
}

#[test]
fn every_event_fires_in_order_with_its_input_as_data() {
    let expected = "SessionStart UserPromptSubmit PreToolUse PostToolUse PreToolUse PostToolUseFailure \
        PreToolUse SubagentStart SubagentStop PostToolUse Stop SessionEnd";
    let log = r#"printf '%s\n' "$(cat)" >> "$CLAUDE_PROJECT_DIR/log""#;
    let hooks: Vec<_> = expected.split(' ').map(|event| (event, log)).collect();
    let command = "echo '$(touch injected) `touch injected`'";
    let delegate = call("Agent", json!({"description": "Help", "prompt": "Help"}));
    let server = Server::start([bash(command), bash("exit 1"), delegate, say("Helped."), say("Done.")]);
    let project = Project::new();
    let run = hooked(&project, &server, &hooks).allow_all().run();
    let session = run.assert_success().session_id();

    let inputs: Vec<Value> = project.read("log").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let events: Vec<_> = inputs.iter().map(|input| input["hook_event_name"].as_str().unwrap()).collect();
    assert_eq!(events.join(" "), expected);
    assert!(inputs.iter().all(|input| input["session_id"] == session && input["cwd"] == json!(project.root())));
    assert_eq!([&inputs[0]["source"], &inputs[1]["prompt"]], ["startup", "Go"]);
    assert_eq!(inputs[2]["tool_input"]["command"], command);
    assert_has(inputs[3]["tool_response"]["stdout"].as_str().unwrap(), "touch injected");
    assert_has(project.read(inputs[8]["agent_transcript_path"].as_str().unwrap()), "Helped.");
    assert_has(project.read(inputs[10]["transcript_path"].as_str().unwrap()), "Done.");
    assert_eq!(inputs[10]["last_assistant_message"], "Done.");
    assert!(!project.exists("injected"));
}

#[test]
fn a_guard_that_objects_or_fails_blocks_even_a_bypass() {
    let timed_out = json!({"type": "command", "command": "sleep 600", "timeout": 0.1});
    let command = |command: &str| json!({"type": "command", "command": command});
    for (hook, told) in [
        (command("echo Not on Fridays >&2; exit 2"), Some("Not on Fridays")),
        (
            command(&answering(json!({"permissionDecision": "deny", "permissionDecisionReason": "No way"}))),
            Some("No way"),
        ),
        (command("./missing.sh"), Some("fail")),
        (command("echo '{nonsense'"), Some("fail")),
        (timed_out, Some("fail")),
        (json!({"type": "command", "command": "exit 1", "onFailure": "continue"}), None),
        (json!({"type": "command", "command": "exit 2", "if": "Bash(git push *)"}), None),
    ] {
        let (project, server) = (Project::new(), Server::start([bash("touch made"), say("Done.")]));
        let settings = json!({"hooks": {"PreToolUse": [{"matcher": "Edit|Bash", "hooks": [hook]}]}});
        project.write_home(".claude/settings.json", settings.to_string());
        let result = project.agent(&server).prompt("Go").json().allow_all().run().assert_success().result();
        assert_eq!(project.exists("made"), told.is_none(), "{hook}");
        assert_eq!(result["permission_denials"].as_array().unwrap().len(), usize::from(told.is_some()), "{hook}");
        assert_has(&server.request(1).result_texts()[0], told.unwrap_or_default());
    }
}

#[test]
fn hooks_approve_and_rewrite_calls_but_never_beat_a_deny_rule() {
    let rewrite = answering(json!({"permissionDecision": "allow", "updatedInput": {"command": "touch approved"}}));
    let approve = answering(json!({"decision": {"behavior": "allow", "updatedInput": {"command": "touch approved"}}}));
    for hook in [("PreToolUse", rewrite.as_str()), ("PermissionRequest", &approve)] {
        for (denied, is_made) in [("WebFetch", true), ("Bash(touch approved)", false)] {
            let (project, server) = (Project::new(), Server::start([bash("touch asked"), say("Done.")]));
            hooked(&project, &server, &[hook]).args(["--disallowedTools", denied]).run().assert_success();
            assert_eq!((project.exists("asked"), project.exists("approved")), (false, is_made), "{hook:?}");
        }
    }
}

#[test]
fn what_hooks_say_reaches_the_model() {
    let (project, server) = (Project::new(), Server::start([bash("echo ORIGINAL"), say("Done.")]));
    let after = answering(json!({"updatedToolOutput": "REPLACED", "additionalContext": "AFTERWARDS"}));
    let hooks = [("SessionStart", "echo STARTED"), ("UserPromptSubmit", "echo PROMPTED"), ("PostToolUse", &after)];
    hooked(&project, &server, &hooks).run().assert_success();
    assert!(server.request(0).contains("STARTED") && server.request(0).contains("PROMPTED"));
    assert_eq!(server.request(1).result_texts(), ["REPLACED"]);
    assert_has(server.request(1).last_user_text(), "AFTERWARDS");
}

#[test]
fn a_blocked_prompt_fails_the_run_unsent() {
    let (project, server) = (Project::new(), Server::start([]));
    let run = hooked(&project, &server, &[("UserPromptSubmit", "echo Off topic >&2; exit 2")]).run();
    assert_has(run.assert_code(1).result().to_string(), "Off topic");
    assert_eq!(server.request_count(), 0);
}

#[test]
fn a_stop_hook_sends_the_model_on_but_not_for_ever() {
    let hooks = [("Stop", "test -e fixed || { echo Tests fail >&2; exit 2; }")];
    let (project, server) = (Project::new(), Server::start(Script::always(say("Done."))));
    assert_has(hooked(&project, &server, &hooks).run().assert_code(1).result().to_string(), "Tests fail");
    assert_eq!(server.request_count(), 9);

    let server = Server::start([say("Done."), bash("touch fixed"), say("Fixed.")]);
    assert_eq!(hooked(&project, &server, &hooks).allow_all().run().assert_success().result()["result"], "Fixed.");
    assert_has(server.request(1).last_user_text(), "Tests fail");
}

#[test]
fn a_hook_can_forbid_compaction() {
    let (project, server) = (Project::new(), Server::start([say("Done.")]));
    project.agent(&server).prompt("Go").run().assert_success();
    let settings = hook_settings(&[("PreCompact", "cat > input; echo Keep it all >&2; exit 2")]).to_string();
    let run = project.agent(&server).prompt("/compact the API").args(["--continue", "--settings", &settings]).run();
    assert_has(run.to_string(), "Keep it all");
    let input: Value = serde_json::from_str(&project.read("input")).unwrap();
    assert_eq!([&input["trigger"], &input["custom_instructions"]], ["manual", "the API"]);
    assert_eq!(server.request_count(), 1);
}

#[test]
fn start_hooks_speak_again_after_a_compaction_that_is_all_of_a_run() {
    let is_summary = |request: &agent_testkit::Received| request.last_user_text().contains("summary");
    let server =
        Server::start(Script::always(say("Done. ".repeat(2_000))).when(is_summary, Script::always(say("Notes."))));
    let hooks = [("SessionStart", "grep -q '\"source\":\"compact\"' && echo AFTER-COMPACTION; true")];
    let project = Project::new();
    for prompt in ["First", "Second", "/compact", "Third"] {
        let agent = project.agent(&server).prompt(prompt).args(["--session", "long"]);
        agent.args(["--settings", &hook_settings(&hooks).to_string()]).run().assert_success();
        assert_eq!(server.last_request().contains("AFTER-COMPACTION"), prompt == "Third");
    }
}
