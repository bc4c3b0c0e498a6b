//! Asks again about a call whose permission prompt an earlier process left unanswered.

use std::sync::Arc;

use agent_core::{PartError, Question, async_trait, hook::HookPoint};
use agent_runtime::{Agent, CallbackHook, HookCallback};
use serde_json::{Value, json};

use super::link::Link;

const REASON: &str = "This call still waited for an answer when its session ended.";

/// The answer waits until a turn comes to that call.
pub(super) async fn ask_again(link: &Link, agent: &Agent) {
    let Some(call) = agent.resolved_open_question().await else { return };
    let hook = CallbackHook::new(HookPoint::PreToolUse, Arc::new(MustBeAnswered(call.id.clone())));
    if let Ok(hook) = hook.matching(&call.name) {
        agent.controls().add_hook(hook);
    }
    let pending = link.put_permission(&call, &Question::new(REASON), None).await;
    link.keep_reopened(call, pending);
}

/// Keeps the rules of this run, which may be wider than the last one's, from running a call that the host refuses.
struct MustBeAnswered(String);

#[async_trait]
impl HookCallback for MustBeAnswered {
    async fn call(&self, input: Value) -> Result<Value, PartError> {
        let ask = json!({"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "ask"}});
        Ok(if input["tool_use_id"] == self.0 { ask } else { json!({}) })
    }
}
