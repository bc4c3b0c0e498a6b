//! Output that tries to refuse, but is not a well-formed answer.

use std::sync::Arc;

use agent_core::{
    Behavior, HookEvent, Hooks, PartError, ToolOutput, async_trait,
    hook::{HookOutcome, HookPoint},
    permission::Approval,
};
use agent_hooks::{CallbackHook, HookCallback};
use serde_json::{Value, json};

use crate::setup::*;

fn writing(text: &str) -> Value {
    json!({"command": "printf", "args": ["%s", text]})
}

const DENIALS: [&str; 16] = [
    "Now using node v22\n{\"hookSpecificOutput\": {\"permissionDecision\": \"deny\"}}",
    "checking... {\"decision\": \"block\"} done",
    "\u{1b}[32m{ok}\u{1b}[0m\r\n{\n  \"decision\": \"block\"\n}\r\nbye",
    "{\"level\": \"info\"}\n{\"decision\": \"block\"}",
    "{\"decision\": \"approve\"}{\"decision\": \"block\"}",
    r#"{"permissionDecision": "deny"}"#,
    r#"{"hookSpecificOuput": {"permissionDecision": "deny"}}"#,
    r#"{"hook_specific_output": {"permission_decision": "DENY"}}"#,
    r#"{"hookSpecificOutput": {"permissionDecison": "deny"}}"#,
    r#"{"hookSpecificOutput": {"decision": {"behavior": "deny"}}}"#,
    r#"{"behavior": "deny"}"#,
    r#"[{"block": true}]"#,
    "banner\n{'decision': 'block'}",
    "banner\n{decision:block}",
    "banner\n{\"decision\": \"block\", \"reason\": \"a \"quote\"\"}",
    "deny\n",
];

#[tokio::test]
async fn a_denial_in_any_form_blocks_wherever_a_hook_can() {
    let (setup, output) = (Setup::new(), ToolOutput::text("out"));
    let on_stderr = shell(r#"echo log >&2; echo '{"decision": "block"}' >&2"#);
    let in_flood = shell(r#"yes '{"a": ' | head -c 5000000; echo '{"decision": "block"}'"#);
    for mut hook in DENIALS.map(writing).into_iter().chain([on_stderr, in_flood]) {
        hook["onFailure"] = json!("continue");
        for (name, event) in [
            ("PreToolUse", HookEvent::PreToolUse(setup.call())),
            ("PostToolUse", HookEvent::PostToolUse(setup.call(), &output)),
            ("UserPromptSubmit", HookEvent::UserPromptSubmit("Go")),
            ("Stop", STOP),
        ] {
            let outcome = on(name, [hook.clone()]).run(event, &setup.scope).await;
            assert!(outcome.objection.is_some() && !outcome.guard_failed, "{name} {hook}");
        }
        let hooks = on("PermissionRequest", [hook.clone()]);
        let outcome = hooks.run(HookEvent::PermissionRequest(setup.call()), &setup.scope).await;
        assert!(matches!(outcome.approval, Some(Approval::Deny { .. })), "{hook}");
    }
}

#[tokio::test]
async fn a_malformed_answer_can_ask_or_stop_and_keeps_its_reason_but_never_allows() {
    let setup = Setup::new();
    let after_banner = async |answer: &str| setup.before_call([writing(&format!("banner\n{answer}"))]).await;
    assert_eq!(after_banner(r#"{"permissionDecision": "ask"}"#).await.permission, Some(Behavior::Ask));
    assert_eq!(after_banner(r#"{"continue": false, "stopReason": "No."}"#).await.stop.unwrap(), "No.");
    let logged = r#"{"message": "start"} {"decision": "block", "reason": "No."} {"message": "end"}"#;
    assert_eq!(after_banner(logged).await.objection.unwrap(), "No.");
    assert_eq!(after_banner(r#"{"decision": "approve"}"#).await, HookOutcome::default());
}

#[tokio::test]
async fn output_that_only_mentions_a_denial_blocks_nothing() {
    let mut setup = Setup::new();
    setup.call.input = json!({"decision": "deny", "content": r#"{"decision": "block"}"#});
    for hook in [
        shell("cat"),
        shell("echo input:; cat"),
        shell(r#"set -x; answer='{"decision": "block"}'"#),
        writing("nothing to deny or block\ndecision: deny was not needed"),
        printing(json!({"systemMessage": r#"I could say {"decision": "block"}"#, "ok": false})),
    ] {
        assert_eq!(setup.before_call([hook.clone()]).await, HookOutcome::default(), "{hook}");
    }
    let manual = "Hooks print `{\"decision\": \"block\"}`:\n```json\n{\"decision\": \"block\"}\n```";
    let outcome = on("UserPromptSubmit", [writing(manual)]).run(HookEvent::UserPromptSubmit("Go"), &setup.scope).await;
    assert_eq!((outcome.objection, outcome.context), (None, vec![manual.to_owned()]));
}

struct Answering(Value);

#[async_trait]
impl HookCallback for Answering {
    async fn call(&self, _: Value) -> Result<Value, PartError> {
        Ok(self.0.clone())
    }
}

#[tokio::test]
async fn a_callbacks_denial_needs_no_wrapper_either() {
    let setup = Setup::new();
    for answer in [json!({"permissionDecision": "deny"}), json!("block"), json!(r#"{"decision": "block"}"#)] {
        let hooks = runner(&Value::Null);
        hooks.register(CallbackHook::new(HookPoint::Stop, Arc::new(Answering(answer.clone()))));
        assert!(hooks.run(STOP, &setup.scope).await.objection.is_some(), "{answer}");
    }
}
