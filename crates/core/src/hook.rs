//! The `Hooks` trait, its events and its outcomes.

use std::path::Path;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Access, Behavior, Scope, ToolOutput, ToolUse, compaction::CompactionTrigger, permission::Approval};

/// The user's code around prompts, calls and stops.
#[async_trait]
pub trait Hooks: Send + Sync {
    /// Whether any hook may run at this point for this subject: a tool's name, a subagent's kind, a source or a trigger.
    fn watches(&self, point: HookPoint, subject: &str) -> bool;

    /// Runs the hooks that match and joins their answers. Dropping the future ends them.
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

/// A call as hooks see it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct HookedCall<'a> {
    /// The call, with any change that earlier hooks made.
    pub call: &'a ToolUse,
    /// What it touches.
    pub access: &'a Access,
    /// The folder in which it runs.
    pub cwd: &'a Path,
}

impl<'a> HookedCall<'a> {
    /// This call, made in this folder.
    pub fn new(call: &'a ToolUse, access: &'a Access, cwd: &'a Path) -> Self {
        Self { call, access, cwd }
    }
}

/// A stop as hooks see it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct HookedStop<'a> {
    /// The model's last words.
    pub last_message: &'a str,
    /// Whether it already went on once in this turn because of an objection.
    pub after_objection: bool,
}

impl<'a> HookedStop<'a> {
    /// A stop with these last words.
    pub const fn new(last_message: &'a str, after_objection: bool) -> Self {
        Self { last_message, after_objection }
    }
}

/// A compaction as hooks see it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct HookedCompaction<'a> {
    /// Why history shrinks.
    pub trigger: CompactionTrigger,
    /// What the caller wants the summary to dwell on.
    pub focus: Option<&'a str>,
}

impl<'a> HookedCompaction<'a> {
    /// A compaction with this cause.
    pub fn new(trigger: CompactionTrigger, focus: Option<&'a str>) -> Self {
        Self { trigger, focus }
    }
}

/// How a conversation begins or goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SessionStartSource {
    /// It is new.
    Startup,
    /// It goes on from a stored session.
    Resume,
    /// It goes on in a copy of one.
    Fork,
    /// It starts over after `/clear`.
    Clear,
    /// Its history has shrunk.
    Compact,
}

/// Why a conversation ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SessionEndReason {
    /// `/clear` starts another.
    Clear,
    /// It is closed.
    Other,
}

/// What hooks are told.
#[derive(Clone, Copy, Debug)]
pub enum HookEvent<'a> {
    /// A valid call is about to be judged.
    PreToolUse(HookedCall<'a>),
    /// A call has run and gave this, which may be a failure.
    PostToolUse(HookedCall<'a>, &'a ToolOutput),
    /// The policy wants somebody asked about a call.
    PermissionRequest(HookedCall<'a>),
    /// The user gave this prompt.
    UserPromptSubmit(&'a str),
    /// The model has stopped, in the main conversation or a subagent's.
    Stop(HookedStop<'a>),
    /// The scope's subagent is starting.
    SubagentStart,
    /// A conversation begins or goes on.
    SessionStart(SessionStartSource),
    /// A conversation ends.
    SessionEnd(SessionEndReason),
    /// History is about to shrink.
    PreCompact(HookedCompaction<'a>),
}

impl<'a> HookEvent<'a> {
    /// The point at which it happens in this scope, and the subject that matchers see.
    pub fn place(self, scope: &'a Scope) -> (HookPoint, &'a str) {
        let subagent = scope.subagent.as_ref().map(|subagent| subagent.kind.as_str());
        match self {
            Self::PreToolUse(hooked) => (HookPoint::PreToolUse, &hooked.call.name),
            Self::PostToolUse(hooked, output) if output.is_error => (HookPoint::PostToolUseFailure, &hooked.call.name),
            Self::PostToolUse(hooked, _) => (HookPoint::PostToolUse, &hooked.call.name),
            Self::PermissionRequest(hooked) => (HookPoint::PermissionRequest, &hooked.call.name),
            Self::UserPromptSubmit(_) => (HookPoint::UserPromptSubmit, ""),
            Self::Stop(_) => subagent.map_or((HookPoint::Stop, ""), |kind| (HookPoint::SubagentStop, kind)),
            Self::SubagentStart => (HookPoint::SubagentStart, subagent.unwrap_or_default()),
            Self::SessionStart(SessionStartSource::Startup) => (HookPoint::SessionStart, "startup"),
            Self::SessionStart(SessionStartSource::Resume) => (HookPoint::SessionStart, "resume"),
            Self::SessionStart(SessionStartSource::Fork) => (HookPoint::SessionStart, "fork"),
            Self::SessionStart(SessionStartSource::Clear) => (HookPoint::SessionStart, "clear"),
            Self::SessionStart(SessionStartSource::Compact) => (HookPoint::SessionStart, "compact"),
            Self::SessionEnd(SessionEndReason::Clear) => (HookPoint::SessionEnd, "clear"),
            Self::SessionEnd(SessionEndReason::Other) => (HookPoint::SessionEnd, "other"),
            Self::PreCompact(HookedCompaction { trigger: CompactionTrigger::Manual, .. }) => {
                (HookPoint::PreCompact, "manual")
            }
            Self::PreCompact(_) => (HookPoint::PreCompact, "auto"),
        }
    }
}

/// The joined answer of the hooks that ran. The default says nothing.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct HookOutcome {
    /// Why a hook objects: to the call, the prompt, the stop or the compaction. After a call, it is a word to the model.
    pub objection: Option<String>,
    /// Whether the objection stands only because a guard failed to answer.
    pub guard_failed: bool,
    /// Why a hook ends the turn at once.
    pub stop: Option<String>,
    /// A hook's say before a call, short of objecting: allow it or ask about it.
    pub permission: Option<Behavior>,
    /// A hook's answer to a permission request.
    pub approval: Option<Approval>,
    /// Arguments to use in place of the model's.
    pub updated_input: Option<Value>,
    /// Text to show the model in place of the tool's.
    pub updated_output: Option<String>,
    /// What hooks want the model to know.
    pub context: Vec<String>,
}
