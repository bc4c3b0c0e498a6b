use std::path::Path;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Access, Approval, Behavior, Scope, ToolOutput, ToolUse};

/// The user's code around prompts, calls and stops.
#[async_trait]
pub trait Hooks: Send + Sync {
    /// Whether any hook may run at this point for this subject: a tool's name, a subagent's kind, a source or a trigger.
    fn watches(&self, point: HookPoint, subject: &str) -> bool;

    /// Runs the hooks that match and joins their answers. Dropping the future ends them.
    async fn run(&self, event: HookEvent<'_>, scope: &Scope) -> HookVerdict;
}

/// A point at which hooks run. The names are those of the settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
#[non_exhaustive]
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

/// What hooks are told.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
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
    Stop {
        /// Its last words.
        last_message: &'a str,
        /// Whether it already went on once in this turn because of an objection.
        after_objection: bool,
    },
    /// The scope's subagent is starting.
    SubagentStart,
    /// A conversation begins or goes on: `startup`, `resume`, `fork`, `clear` or `compact`.
    SessionStart(&'a str),
    /// A conversation ends: `clear` or `other`.
    SessionEnd(&'a str),
    /// History is about to shrink.
    PreCompact {
        /// Whether the caller asked for it.
        manual: bool,
        /// What the caller wants the summary to dwell on.
        focus: Option<&'a str>,
    },
}

/// The joined answer of the hooks that ran. The default says nothing.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct HookVerdict {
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

/// Has a say when the model stops.
#[async_trait]
pub trait StopCheck: Send + Sync {
    /// Decides whether the turn may end. Dropping the future ends the check.
    async fn check(&self, scope: &Scope) -> StopVerdict;
}

/// A [`StopCheck`]'s answer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StopVerdict {
    /// The turn may end.
    Pass,
    /// The work is not done. The words go to the model, and too many objections fail the turn.
    Object(String),
    /// There is news, such as a subagent's report. The words go to the model.
    Inform(String),
    /// The turn ends now, for this reason.
    End(String),
    /// The work is not done, for this reason, and the turn fails now.
    Fail(String),
}
