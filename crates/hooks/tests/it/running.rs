use std::time::Duration;

use agent_core::{
    HookEvent, Hooks, SubagentIdentity, ToolOutput,
    compaction::CompactionTrigger,
    hook::{HookOutcome, HookedCompaction, SessionEndReason, SessionStartSource},
};
use serde_json::{Value, json};

use crate::setup::*;

async fn assert_told(setup: &Setup, name: &str, event: HookEvent<'_>, fields: Value) {
    on(name, [shell("cat > input")]).run(event, &setup.scope).await;
    let input: Value = serde_json::from_str(&setup.read("input").unwrap()).unwrap();
    assert_eq!((&input["hook_event_name"], &input["session_id"]), (&json!(name), &json!(setup.scope.session_id)));
    for (key, value) in fields.as_object().unwrap() {
        assert_eq!(input.get(key), Some(value), "{name}.{key}");
    }
}

#[tokio::test]
async fn every_event_arrives_as_data() {
    let mut setup = Setup::new();
    let (good, bad, call) = (ToolOutput::text("ok"), ToolOutput::error("bad"), setup.call());
    for (name, event, fields) in [
        ("PreToolUse", HookEvent::PreToolUse(call), json!({"tool_input": call.call.input, "cwd": call.cwd})),
        ("PostToolUse", HookEvent::PostToolUse(call, &good), json!({"tool_use_id": "c1", "tool_response": "ok"})),
        ("PostToolUseFailure", HookEvent::PostToolUse(call, &bad), json!({"error": "bad"})),
        ("PermissionRequest", HookEvent::PermissionRequest(call), json!({"tool_name": "Bash"})),
        ("UserPromptSubmit", HookEvent::UserPromptSubmit("`touch m`"), json!({"prompt": "`touch m`"})),
        ("Stop", STOP, json!({"stop_hook_active": true, "last_assistant_message": "Done."})),
        (
            "SessionStart",
            HookEvent::SessionStart(SessionStartSource::Resume),
            json!({"source": "resume", "permission_mode": "default"}),
        ),
        (
            "PreCompact",
            HookEvent::PreCompact(HookedCompaction::new(CompactionTrigger::Pressure, None)),
            json!({"trigger": "auto", "custom_instructions": null}),
        ),
    ] {
        assert_told(&setup, name, event, fields).await;
    }
    assert_eq!(setup.read("m"), None);

    let ending = json!({"SessionEnd": [{"matcher": "other", "hooks": [{"command": "cat > end", "timeout": 600}]}]});
    setup.scope.cancel.cancel();
    runner(&ending).run(HookEvent::SessionEnd(SessionEndReason::Other), &setup.scope).await;
    assert!(setup.read("end").unwrap().contains(r#""reason":"other""#));

    let mut scout = SubagentIdentity::new("a1", "scout");
    scout.main_transcript_path = Some("/p/s.jsonl".into());
    setup.scope.subagent = Some(scout);
    setup.scope.transcript_path = Some("/p/s/subagents/agent-a1.jsonl".into());
    assert_told(&setup, "SubagentStart", HookEvent::SubagentStart, json!({"agent_id": "a1", "agent_type": "scout"}))
        .await;
    let paths = json!({"transcript_path": "/p/s.jsonl", "agent_transcript_path": "/p/s/subagents/agent-a1.jsonl"});
    assert_told(&setup, "SubagentStop", STOP, paths).await;
}

#[tokio::test]
async fn the_project_folder_reaches_both_forms_of_command() {
    let setup = Setup::new();
    let root = setup.scope.root.display();
    let direct = json!({"command": "printf", "args": ["%s", "${CLAUDE_PROJECT_DIR}/x $HOME"]});
    let hooks = on("SessionStart", [shell(r#"echo "$CLAUDE_PROJECT_DIR $CLAUDECODE""#), direct]);
    assert_eq!(
        hooks.run(HookEvent::SessionStart(SessionStartSource::Startup), &setup.scope).await.context,
        [format!("{root} 1"), format!("{root}/x $HOME")]
    );
}

#[tokio::test]
async fn hooks_run_together_and_duplicates_once_under_the_stricter_policy() {
    let setup = Setup::new();
    let meet = |own: &str, other: &str| shell(&format!("touch {own}; until [ -e {other} ]; do sleep 0.01; done"));
    assert_eq!(setup.before_call([meet("a", "b"), meet("b", "a")]).await, HookOutcome::default());

    let command = "echo x >> count; exit 1";
    assert!(
        setup.before_call([json!({"command": command, "onFailure": "continue"}), shell(command)]).await.guard_failed
    );
    assert_eq!(setup.read("count").unwrap(), "x\n");
}

#[tokio::test]
async fn a_condition_is_decided_by_the_caller() {
    let setup = Setup::new();
    let guard = |rule: &str| json!({"command": format!("echo {rule} >&2; exit 2"), "if": rule});
    let hooks = on("PreToolUse", [guard("Edit"), guard("Bash")]).rule_matcher(|rule, call| rule == call.call.name);
    assert_eq!(hooks.run(HookEvent::PreToolUse(setup.call()), &setup.scope).await.objection.unwrap(), "Bash");
    assert_eq!(setup.before_call([guard("Edit")]).await.objection.unwrap(), "Edit");
}

#[tokio::test]
async fn an_async_hook_has_no_say_and_is_not_waited_for() {
    let setup = Setup::new();
    let command = "until [ -e go ]; do sleep 0.01; done; touch done; exit 2";
    let hooks = on("Stop", [json!({"command": command, "async": true})]);
    assert_eq!(hooks.run(STOP, &setup.scope).await, HookOutcome::default());
    std::fs::write(setup.scope.root.join("go"), "").unwrap();
    hooks.finish(Duration::from_secs(600)).await;
    assert!(setup.read("done").is_some());
}

#[tokio::test]
async fn a_hook_need_not_read_a_large_input() {
    let mut setup = Setup::new();
    setup.call.input = json!({"content": "x".repeat(1 << 20)});
    assert_eq!(setup.before_call([shell("true")]).await, HookOutcome::default());
}
