//! The JSON that a hook reads on standard input.

use std::path::Path;

use agent_core::{
    HookEvent, HookedStop, Scope,
    hook::{HookPoint, HookedCall},
};
use serde_json::{Value, json};

/// The parts of an event by which hooks are selected.
pub(crate) struct EventInfo<'a> {
    pub(crate) point: HookPoint,
    pub(crate) subject: &'a str,
    pub(crate) call: Option<HookedCall<'a>>,
}

impl<'a> EventInfo<'a> {
    pub(crate) fn of(event: HookEvent<'a>, scope: &'a Scope) -> Self {
        let (point, subject) = event.point_and_subject(scope);
        let call = match event {
            HookEvent::PreToolUse(call) | HookEvent::PostToolUse(call, _) | HookEvent::PermissionRequest(call) => {
                Some(call)
            }
            _ => None,
        };
        Self { point, subject, call }
    }

    /// The name under which the event's hooks are reported, such as `PreToolUse:Bash`.
    pub(crate) fn name(&self) -> String {
        if self.subject.is_empty() { format!("{:?}", self.point) } else { format!("{:?}:{}", self.point, self.subject) }
    }

    pub(crate) fn input(&self, event: HookEvent<'_>, scope: &Scope) -> Value {
        let transcript = scope.transcript_path.as_deref().unwrap_or(Path::new(""));
        let of_session = scope.subagent.as_ref().and_then(|subagent| subagent.main_transcript_path.as_deref());
        let mut input = json!({
            "session_id": scope.session_id,
            "transcript_path": of_session.unwrap_or(transcript).to_string_lossy(),
            "cwd": self.call.map_or(scope.root.as_path(), |call| call.cwd).to_string_lossy(),
            "hook_event_name": self.point,
            "permission_mode": scope.permission_mode,
        });
        if let Some(subagent) = &scope.subagent {
            input["agent_id"] = json!(subagent.id);
            input["agent_type"] = json!(subagent.kind);
        }
        if let Some(HookedCall { call, .. }) = self.call {
            input["tool_name"] = json!(call.name);
            input["tool_input"] = call.input.clone();
            input["tool_use_id"] = json!(call.id);
        }
        match event {
            HookEvent::PostToolUse(_, output) if output.is_error => input["error"] = output.to_text().into(),
            HookEvent::PostToolUse(_, output) if output.details.is_null() => {
                input["tool_response"] = output.to_text().into();
            }
            HookEvent::PostToolUse(_, output) => input["tool_response"] = output.details.clone(),
            HookEvent::UserPromptSubmit(prompt) => input["prompt"] = prompt.into(),
            HookEvent::Stop(HookedStop { last_message, after_objection, .. }) => {
                input["stop_hook_active"] = after_objection.into();
                input["last_assistant_message"] = last_message.into();
                if scope.subagent.is_some() {
                    input["agent_transcript_path"] = transcript.to_string_lossy().into();
                }
            }
            HookEvent::SessionStart(_) => input["source"] = self.subject.into(),
            HookEvent::SessionEnd(_) => input["reason"] = self.subject.into(),
            HookEvent::PreCompact(compaction) => {
                input["trigger"] = self.subject.into();
                input["custom_instructions"] = compaction.focus.into();
            }
            HookEvent::PreToolUse(_) | HookEvent::PermissionRequest(_) | HookEvent::SubagentStart => {}
        }
        input
    }
}
