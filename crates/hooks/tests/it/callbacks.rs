use std::{sync::Arc, time::Duration};

use agent_core::{
    HookEvent, Hooks, PartError, async_trait,
    hook::{HookOutcome, HookPoint},
};
use agent_hooks::{CallbackHook, HookCallback, OnFailure};
use serde_json::{Value, json};

use crate::setup::*;

enum Host {
    Denying,
    Failing,
    Silent,
}

#[async_trait]
impl HookCallback for Host {
    async fn call(&self, input: Value) -> Result<Value, PartError> {
        match self {
            Self::Denying => Ok(json!({"decision": "block", "reason": input["tool_use_id"]})),
            Self::Failing => Err("it raised".into()),
            Self::Silent => std::future::pending().await,
        }
    }
}

fn guard(host: Host) -> CallbackHook {
    CallbackHook::new(HookPoint::PreToolUse, Arc::new(host)).timeout(Duration::from_secs(5))
}

#[tokio::test]
async fn a_callback_counts_from_when_it_is_registered() {
    let (setup, hooks) = (Setup::new(), runner(&Value::Null));
    assert!(!hooks.watches(HookPoint::PreToolUse, "Bash"));
    hooks.register(guard(Host::Denying).matching("Bash").unwrap());
    assert!(hooks.watches(HookPoint::PreToolUse, "Bash") && !hooks.watches(HookPoint::PreToolUse, "Read"));
    let outcome = hooks.run(HookEvent::PreToolUse(setup.call()), &setup.scope).await;
    assert_eq!((outcome.objection.as_deref(), outcome.guard_failed), (Some("c1"), false));
}

#[tokio::test(start_paused = true)]
async fn a_callback_that_fails_or_hangs_is_a_failed_guard() {
    let setup = Setup::new();
    for (hook, cause) in [(guard(Host::Failing), "it raised"), (guard(Host::Silent), "timed out after 5 s")] {
        let (strict, lenient) = (runner(&Value::Null), runner(&Value::Null));
        strict.register(hook.clone());
        lenient.register(hook.on_failure(OnFailure::Continue));
        let outcome = strict.run(HookEvent::PreToolUse(setup.call()), &setup.scope).await;
        assert!(outcome.guard_failed && outcome.objection.unwrap().contains(cause));
        assert_eq!(lenient.run(HookEvent::PreToolUse(setup.call()), &setup.scope).await, HookOutcome::default());
    }
}
