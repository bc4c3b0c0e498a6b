//! What a hook is told.

use std::path::{Path, PathBuf};

use agent_core::{HookEvent, HookPoint, HookedCall, Scope};
use serde_json::{Value, json};

/// An event in the terms of the settings.
pub(crate) struct Occasion<'a> {
    pub(crate) point: HookPoint,
    pub(crate) subject: &'a str,
    pub(crate) call: Option<HookedCall<'a>>,
}

impl<'a> Occasion<'a> {
    /// `None` for an event that this version has no hooks for.
    pub(crate) fn of(event: HookEvent<'a>, scope: &'a Scope) -> Option<Self> {
        let subagent = scope.subagent.as_ref().map(|subagent| subagent.kind.as_str());
        let about = |point, call: HookedCall<'a>| Self { point, subject: &call.call.name, call: Some(call) };
        let plain = |point, subject| Self { point, subject, call: None };
        Some(match event {
            HookEvent::PreToolUse(call) => about(HookPoint::PreToolUse, call),
            HookEvent::PostToolUse(call, output) if output.is_error => about(HookPoint::PostToolUseFailure, call),
            HookEvent::PostToolUse(call, _) => about(HookPoint::PostToolUse, call),
            HookEvent::PermissionRequest(call) => about(HookPoint::PermissionRequest, call),
            HookEvent::UserPromptSubmit(_) => plain(HookPoint::UserPromptSubmit, ""),
            HookEvent::Stop { .. } => {
                subagent.map_or(plain(HookPoint::Stop, ""), |kind| plain(HookPoint::SubagentStop, kind))
            }
            HookEvent::SubagentStart => plain(HookPoint::SubagentStart, subagent.unwrap_or_default()),
            HookEvent::SessionStart(source) => plain(HookPoint::SessionStart, source),
            HookEvent::SessionEnd(reason) => plain(HookPoint::SessionEnd, reason),
            HookEvent::PreCompact { manual, .. } => {
                plain(HookPoint::PreCompact, if manual { "manual" } else { "auto" })
            }
            _ => return None,
        })
    }

    /// How events name the hooks that run for it.
    pub(crate) fn name(&self) -> String {
        if self.subject.is_empty() { format!("{:?}", self.point) } else { format!("{:?}:{}", self.point, self.subject) }
    }

    pub(crate) fn input(&self, event: HookEvent<'_>, scope: &Scope) -> Value {
        let transcript = scope.transcript_path.as_deref().unwrap_or(Path::new(""));
        let mut input = json!({
            "session_id": scope.session_id,
            "transcript_path": session_transcript(transcript).to_string_lossy(),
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
            HookEvent::Stop { last_message, after_objection } => {
                input["stop_hook_active"] = after_objection.into();
                input["last_assistant_message"] = last_message.into();
                if scope.subagent.is_some() {
                    input["agent_transcript_path"] = transcript.to_string_lossy().into();
                }
            }
            HookEvent::SessionStart(source) => input["source"] = source.into(),
            HookEvent::SessionEnd(reason) => input["reason"] = reason.into(),
            HookEvent::PreCompact { focus, .. } => {
                input["trigger"] = self.subject.into();
                input["custom_instructions"] = focus.into();
            }
            _ => {}
        }
        input
    }
}

/// A subagent's scope names its own file, `<session>/subagents/<name>`, and hooks expect `<session>.jsonl`.
fn session_transcript(transcript: &Path) -> PathBuf {
    let is_a_subagents = transcript.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"agent-"));
    match transcript.parent().filter(|folder| is_a_subagents && folder.ends_with("subagents")).and_then(Path::parent) {
        Some(session) => session.with_extension("jsonl"),
        None => transcript.to_path_buf(),
    }
}
