//! A guard that says no, or whose answer cannot be read, never lets the call through. Nothing is run.

#![no_main]

use std::sync::Arc;

use agent_core::{
    hook::{HookPoint, HookedCall},
    permission::Approval,
    *,
};
use agent_fuzz::block_on;
use agent_hooks::{CallbackHook, HookCallback, HookConfig, HookRunner};
use agent_process::Launcher;
use serde_json::{Value, json};

struct Answering(Value);

#[async_trait]
impl HookCallback for Answering {
    async fn call(&self, _: Value) -> Result<Value, PartError> {
        Ok(self.0.clone())
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(answer) = serde_json::from_slice::<Value>(input) else { return };
    // The same value as settings, which are only read.
    let _ = HookConfig::parse(&answer);

    let hooks = HookRunner::new(HookConfig::default(), Launcher::new([("PATH", "")]));
    for point in [HookPoint::PreToolUse, HookPoint::PostToolUse, HookPoint::PermissionRequest] {
        hooks.register(CallbackHook::new(point, Arc::new(Answering(answer.clone()))));
    }
    let (call, access) = (ToolUse::new("call", "Bash", json!({})), Access::Command("true".to_owned()));
    let (hooked, output) = (HookedCall::new(&call, &access, "/".as_ref()), ToolOutput::text("Done."));
    let [before, after, asked] =
        [HookEvent::PreToolUse(hooked), HookEvent::PostToolUse(hooked, &output), HookEvent::PermissionRequest(hooked)]
            .map(|event| block_on(hooks.run(event, &Scope::new("/"))));

    let specific = &answer["hookSpecificOutput"];
    let says_no =
        [&answer["decision"], &specific["permissionDecision"]].iter().any(|it| *it == "deny" || *it == "block");
    if says_no || !(answer.is_object() || answer.is_null()) {
        assert!(before.objection.is_some());
    }
    assert!(before.objection.is_none() || (before.permission.is_none() && before.updated_input.is_none()));
    assert!(after.permission.is_none() && after.approval.is_none());
    assert!(!matches!(asked.approval, Some(Approval::Allow { .. })) || specific.to_string().contains("allow"));
    assert!(before.context.iter().chain(&before.objection).all(|text| text.chars().count() <= 10_000));
});
