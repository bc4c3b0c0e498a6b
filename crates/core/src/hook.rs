//! The `Hooks` trait, its events and its outcomes.

use std::path::Path;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Access, Behavior, Scope, ToolOutput, ToolUse, compaction::CompactionTrigger, permission::Approval};

/// Runs the user's code before and after prompts, tool calls, compactions and stops.
#[async_trait]
pub trait Hooks: Send + Sync {
    /// Whether any hook may run at this point for this subject: a tool's name, a subagent's kind, a source or a trigger.
    fn watches(&self, point: HookPoint, subject: &str) -> bool;

    /// Runs the hooks that match and merges their answers. Dropping the future ends them.
    async fn run(&self, event: HookEvent<'_>, scope: &Scope) -> HookOutcome;
}

/// A point at which hooks run. The names are those of the settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum HookPoint {
    PreToolUse,
    PostToolUse,
    PostToolUseFailure,
    PermissionRequest,
    UserPromptSubmit,
    Stop,
    SubagentStart,
    SubagentStop,
    SessionStart,
    SessionEnd,
    PreCompact,
}

/// A tool call as hooks see it.
#[derive(Clone, Copy, Debug, derive_more::Constructor)]
#[non_exhaustive]
pub struct HookedCall<'a> {
    /// The tool call, with any change that earlier hooks made.
    pub call: &'a ToolUse,
    /// What the tool call reads, writes or runs.
    pub access: &'a Access,
    /// The folder in which the tool call runs.
    pub cwd: &'a Path,
}

/// A stop as hooks see it.
#[derive(Clone, Copy, Debug, derive_more::Constructor)]
#[non_exhaustive]
pub struct HookedStop<'a> {
    /// The text of the model's last reply.
    pub last_message: &'a str,
    /// Whether a stop hook or a failed check has already sent the model back to work in this turn.
    pub after_objection: bool,
}

/// A compaction as hooks see it.
#[derive(Clone, Copy, Debug, derive_more::Constructor)]
#[non_exhaustive]
pub struct HookedCompaction<'a> {
    /// Why history is compacted.
    pub trigger: CompactionTrigger,
    /// What the caller wants the summary to concentrate on.
    pub focus: Option<&'a str>,
}

/// Why `SessionStart` hooks run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum SessionStartSource {
    /// The conversation is new.
    Startup,
    /// The conversation continues a stored session.
    Resume,
    /// The conversation continues a copy of a stored session.
    Fork,
    /// The conversation starts over after `/clear`.
    Clear,
    /// The conversation's history has been compacted.
    Compact,
}

/// Why a conversation ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum SessionEndReason {
    /// `/clear` starts another conversation.
    Clear,
    /// The engine is closed.
    Other,
}

/// An event for which hooks run, with its details.
#[derive(Clone, Copy, Debug)]
pub enum HookEvent<'a> {
    /// A valid tool call is about to be checked for permission.
    PreToolUse(HookedCall<'a>),
    /// A tool call has run and returned this output, which may be an error.
    PostToolUse(HookedCall<'a>, &'a ToolOutput),
    /// A tool call needs approval.
    PermissionRequest(HookedCall<'a>),
    /// The user submitted this prompt.
    UserPromptSubmit(&'a str),
    /// The model has stopped, in the main conversation or a subagent's.
    Stop(HookedStop<'a>),
    /// The scope's subagent is starting.
    SubagentStart,
    /// A conversation begins or continues.
    SessionStart(SessionStartSource),
    /// A conversation ends.
    SessionEnd(SessionEndReason),
    /// History is about to be compacted.
    PreCompact(HookedCompaction<'a>),
}

impl<'a> HookEvent<'a> {
    /// The event's hook point in this scope, and the subject that hooks' matchers are compared with.
    pub fn point_and_subject(self, scope: &'a Scope) -> (HookPoint, &'a str) {
        let subagent = scope.subagent.as_ref().map(|subagent| subagent.kind.as_str());
        match self {
            Self::PreToolUse(hooked) => (HookPoint::PreToolUse, &hooked.call.name),
            Self::PostToolUse(hooked, output) if output.is_error => (HookPoint::PostToolUseFailure, &hooked.call.name),
            Self::PostToolUse(hooked, _) => (HookPoint::PostToolUse, &hooked.call.name),
            Self::PermissionRequest(hooked) => (HookPoint::PermissionRequest, &hooked.call.name),
            Self::UserPromptSubmit(_) => (HookPoint::UserPromptSubmit, ""),
            Self::Stop(_) => subagent.map_or((HookPoint::Stop, ""), |kind| (HookPoint::SubagentStop, kind)),
            Self::SubagentStart => (HookPoint::SubagentStart, subagent.unwrap_or_default()),
            Self::SessionStart(source) => (HookPoint::SessionStart, source.into()),
            Self::SessionEnd(reason) => (HookPoint::SessionEnd, reason.into()),
            Self::PreCompact(HookedCompaction { trigger: CompactionTrigger::Manual, .. }) => {
                (HookPoint::PreCompact, "manual")
            }
            Self::PreCompact(_) => (HookPoint::PreCompact, "auto"),
        }
    }
}

/// The merged answer of the hooks that ran. The default has no effect.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct HookOutcome {
    /// Why a hook blocks the tool call, prompt, stop or compaction. After a tool call, it is feedback for the model.
    pub objection: Option<String>,
    /// Whether the block stands only because a hook that must answer failed to.
    pub guard_failed: bool,
    /// Why a hook ends the turn at once.
    pub stop: Option<String>,
    /// A `PreToolUse` hook's decision to allow the tool call or to ask about it. A denial is an `objection`.
    pub permission: Option<Behavior>,
    /// A hook's answer to a permission request.
    pub approval: Option<Approval>,
    /// Arguments to use in place of the model's.
    pub updated_input: Option<Value>,
    /// Text to show the model in place of the tool's.
    pub updated_output: Option<String>,
    /// Text that hooks add to the conversation for the model.
    pub context: Vec<String>,
}
