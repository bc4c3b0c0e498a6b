use agent_core::{
    Behavior, EventKind, HookEvent, Hooks, ToolOutput,
    hook::{HookOutcome, SessionStartSource},
    permission::Approval,
};
use serde_json::json;

use crate::setup::*;

#[tokio::test]
async fn a_guard_that_does_not_answer_blocks_unless_it_is_optional() {
    let setup = Setup::new();
    for (mut hook, cause) in [
        (shell("/no/such/guard"), "127"),
        (json!({"command": "no-such-guard", "args": []}), "not found"),
        (shell("echo oops >&2; exit 1"), "oops"),
        (shell("kill -9 $$"), "signal"),
        (json!({"command": "sleep 600", "timeout": 0.05}), "timed out"),
        (shell("echo '{\"decision\":'"), "JSON"),
        (specific(json!({"permissionDecision": "maybe"})), "maybe"),
        (specific(json!({"updatedInput": "ls"})), "JSON"),
        (shell("echo '{'; head -c 5000000 /dev/zero"), "4 MiB"),
    ] {
        let (outcome, mut events) =
            setup.heard(&on("PreToolUse", [hook.clone()]), HookEvent::PreToolUse(setup.call())).await;
        events.retain(|event| !matches!(event, EventKind::HookProgress(..)));
        assert!(outcome.guard_failed && outcome.objection.as_ref().unwrap().contains(cause), "{outcome:?}");
        assert!(matches!(&events[..], [
            EventKind::HookStarted(started), EventKind::HookFinished(ended, report), EventKind::Notice(_),
        ] if started == ended && started.name == "PreToolUse:Bash" && report.failure.is_some()));

        hook["onFailure"] = json!("continue");
        assert_eq!(setup.before_call([hook]).await, HookOutcome::default());
    }
}

#[tokio::test]
async fn a_refusal_is_no_failure_and_nothing_undoes_it() {
    let setup = Setup::new();
    let allow = || specific(json!({"permissionDecision": "allow"}));
    for hooks in [
        vec![shell("echo No. >&2; exit 2")],
        vec![shell(r#"echo '{"decision":"approve"}'; echo No. >&2; exit 2"#)],
        vec![shell(r#"echo '{"decision":"block","reason":"No."}'; exit 1"#)],
        vec![shell(r#"printf '\357\273\277{"decision":"block","reason":"No."}\r\n'"#)],
        vec![allow(), specific(json!({"permissionDecision": "deny", "permissionDecisionReason": "No."}))],
        vec![shell("echo No. >&2; exit 2"), shell("exit 1")],
    ] {
        let outcome = setup.before_call(hooks).await;
        assert!(outcome.objection.unwrap().starts_with("No.") && !outcome.guard_failed && outcome.permission.is_none());
    }
    assert!(setup.before_call([shell("exit 2")]).await.objection.unwrap().contains("no reason"));
}

#[tokio::test]
async fn a_guard_can_allow_ask_defer_and_replace_input() {
    let setup = Setup::new();
    let decide = |decision: &str| specific(json!({"permissionDecision": decision, "updatedInput": {"by": decision}}));
    assert_eq!(setup.before_call([shell("echo checked")]).await, HookOutcome::default());
    assert_eq!(setup.before_call([decide("allow")]).await.permission, Some(Behavior::Allow));

    let outcome = setup.before_call([decide("allow"), decide("ask")]).await;
    assert_eq!((outcome.permission, outcome.updated_input), (Some(Behavior::Ask), Some(json!({"by": "allow"}))));

    let outcome = setup.before_call([decide("defer")]).await;
    assert!(outcome.objection.is_some() && outcome.stop.is_some());
}

#[tokio::test]
async fn a_hook_after_a_call_can_replace_its_output() {
    let setup = Setup::new();
    let output = ToolOutput::text("secret");
    for replacement in [json!("x"), json!([{"type": "text", "text": "x"}]), json!({"stdout": "x", "stderr": ""})] {
        let hooks = on("PostToolUse", [specific(json!({"updatedToolOutput": replacement, "additionalContext": "c"}))]);
        let outcome = hooks.run(HookEvent::PostToolUse(setup.call(), &output), &setup.scope).await;
        assert_eq!((outcome.updated_output.as_deref(), outcome.context), (Some("x"), vec!["c".to_owned()]));
    }
}

#[tokio::test]
async fn of_answers_to_a_permission_request_a_denial_wins() {
    let setup = Setup::new();
    let event = HookEvent::PermissionRequest(setup.call());
    let answer = |behavior: &str| specific(json!({"decision": {"behavior": behavior, "message": "No."}}));
    let outcome = on("PermissionRequest", [answer("allow"), shell("exit 1")]).run(event, &setup.scope).await;
    assert!(matches!(outcome.approval, Some(Approval::Allow { .. })) && outcome.objection.is_none());
    let hooks = on("PermissionRequest", [answer("allow"), shell("echo No. >&2; exit 2")]);
    assert_eq!(hooks.run(event, &setup.scope).await.approval, Some(Approval::deny("No.")));
    let outcome = on("PermissionRequest", [answer("allow"), answer("deny")]).run(event, &setup.scope).await;
    assert_eq!(outcome.approval, Some(Approval::deny("No.")));
}

#[tokio::test]
async fn plain_output_at_the_start_is_capped_context_and_nothing_blocks_there() {
    let setup = Setup::new();
    let hooks = on("SessionStart", [shell("yes 漢 | head -n 20000; echo end"), shell("echo no >&2; exit 2")]);
    let (outcome, events) = setup.heard(&hooks, HookEvent::SessionStart(SessionStartSource::Startup)).await;
    let [context] = &outcome.context[..] else { panic!("{outcome:?}") };
    assert!(context.chars().count() <= 10_000 && context.ends_with("end") && outcome.objection.is_none());
    assert_eq!(notices(&events).len(), 1);
}

#[tokio::test]
async fn a_stop_hook_can_end_the_turn_and_blocks_on_failure_only_if_told_to() {
    let setup = Setup::new();
    let ending = printing(json!({"continue": false, "stopReason": "Enough.", "systemMessage": "Look."}));
    let (outcome, events) = setup.heard(&on("Stop", [ending]), STOP).await;
    assert_eq!((outcome.stop.as_deref(), notices(&events)), (Some("Enough."), vec!["Look."]));

    let (outcome, events) = setup.heard(&on("Stop", [shell("exit 1")]), STOP).await;
    assert_eq!((outcome, notices(&events).len()), (HookOutcome::default(), 1));
    assert!(
        on("Stop", [json!({"command": "exit 1", "onFailure": "block"})]).run(STOP, &setup.scope).await.guard_failed
    );
}
