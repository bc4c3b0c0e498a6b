//! Sends a permission request again that an earlier process left unanswered.

use std::sync::Arc;

use agent_core::{PartError, Question, async_trait, hook::HookPoint};
use agent_runtime::{Agent, CallbackHook, HookCallback};
use serde_json::{Value, json};

use super::connection::Connection;

const REASON: &str = "This call still waited for an answer when its session ended.";

/// Sends the request now. Its answer is kept until a turn reaches the tool call.
pub(super) async fn ask_again(connection: &Connection, agent: &Agent) {
    let Some(call) = agent.resolved_open_question().await else { return };
    let hook = CallbackHook::new(HookPoint::PreToolUse, Arc::new(ForcePrompt(call.id.clone())));
    if let Ok(hook) = hook.matching(&call.name) {
        agent.controls().add_hook(hook);
    }
    let pending = connection.request_permission(&call, &Question::new(REASON), None).await;
    connection.keep_resumed(call, pending);
}

/// A hook that forces a prompt for one tool call. This run's rules may allow it, and must not override the host's
/// denial.
struct ForcePrompt(String);

#[async_trait]
impl HookCallback for ForcePrompt {
    async fn call(&self, input: Value) -> Result<Value, PartError> {
        let ask = json!({"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "ask"}});
        Ok(if input["tool_use_id"] == self.0 { ask } else { json!({}) })
    }
}
