//! The events that a turn reports.

mod mask;
mod sender;

use std::{path::PathBuf, sync::Arc, time::Duration};

use jiff::Timestamp;
use serde::Serialize;

use crate::{
    CallOutcome, Id, ModelEvent, PermissionMode, Reply, Tokens, ToolUse, TurnResult, UserEntry,
    compaction::CompactionTrigger, hook::HookPoint, turn::CheckRun,
};

pub use sender::EventSender;

/// Something that happened in an engine.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Event {
    /// Its id. An event that reports a record has the record's.
    pub id: Id,
    /// When it happened.
    pub at: Timestamp,
    /// The call that started the subagent in which it happened; `None` in the main conversation.
    pub parent_call: Option<Arc<str>>,
    /// What happened.
    pub kind: EventKind,
}

impl Event {
    /// An event of the main conversation.
    pub fn new(id: Id, at: Timestamp, kind: EventKind) -> Self {
        Self { id, at, parent_call: None, kind }
    }

    /// An event of the main conversation with a new id and the current time.
    pub fn now(kind: EventKind) -> Self {
        Self::new(Id::random(), Timestamp::now(), kind)
    }

    /// The result, if this event ends a turn of the main conversation.
    pub fn turn_result(&self) -> Option<&TurnResult> {
        match (&self.kind, &self.parent_call) {
            (EventKind::Finished(result), None) => Some(result),
            _ => None,
        }
    }
}

/// The kinds of [`Event`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum EventKind {
    /// A turn begins.
    TurnStarted(TurnInfo),
    /// A prompt or a note has entered history.
    Message(UserEntry),
    /// A request is about to be sent.
    RequestStarted(RequestInfo),
    /// A request made progress, was paid for, or is made again.
    Model(ModelEvent),
    /// A reply is complete and on record.
    Reply(Reply),
    /// A tool begins to run. Calls that never run have no such event.
    ToolStarted(ToolUse),
    /// A call has its result, as history holds it.
    ToolFinished(Box<CallOutcome>),
    /// A small model's line on a batch of calls.
    ToolSummary(ToolSummary),
    /// History is about to shrink.
    CompactionStarted(CompactionTrigger),
    /// That has ended.
    CompactionEnded(CompactionReport),
    /// The conversation starts over as this session.
    Cleared(Id),
    /// A hook begins to run.
    HookStarted(HookRun),
    /// A hook that takes its time has printed this so far.
    HookProgress(HookRun, HookReport),
    /// A hook has ended.
    HookFinished(HookRun, HookReport),
    /// A command that must pass has run.
    Checked(CheckRun),
    /// A background command or a subagent has started.
    TaskStarted(BackgroundTask),
    /// It has ended.
    TaskFinished(BackgroundTask, TaskReport),
    /// A prompt that the user might give next.
    PromptSuggested(String),
    /// Something that the user should know, though the run goes on.
    Notice(String),
    /// The turn is over. Exactly one ends each turn.
    Finished(Box<TurnResult>),
}

/// How a turn begins.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TurnInfo {
    /// The session.
    pub session_id: Id,
    /// The folder.
    pub root: PathBuf,
    /// The model.
    pub model: String,
    /// The permission mode.
    pub permission_mode: PermissionMode,
    /// The names of the tools on offer.
    pub tools: Vec<String>,
    /// The names of the slash commands on offer.
    pub commands: Vec<String>,
}

impl TurnInfo {
    /// A turn in the default mode, with no tools or commands.
    pub fn new(session_id: Id, root: impl Into<PathBuf>, model: impl Into<String>) -> Self {
        Self {
            session_id,
            root: root.into(),
            model: model.into(),
            permission_mode: PermissionMode::default(),
            tools: Vec::new(),
            commands: Vec::new(),
        }
    }
}

/// A request that is about to be sent.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RequestInfo {
    /// The model that is asked.
    pub model: String,
    /// Why the loop went round again; `None` for a turn's first request.
    pub reason: Option<RoundReason>,
}

impl RequestInfo {
    /// A request to this model.
    pub fn new(model: impl Into<String>, reason: Option<RoundReason>) -> Self {
        Self { model: model.into(), reason }
    }
}

/// A small model's line on a batch of calls.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ToolSummary {
    /// The line.
    pub summary: String,
    /// The calls.
    pub call_ids: Vec<String>,
}

impl ToolSummary {
    /// This line on these calls.
    pub fn new(summary: impl Into<String>, call_ids: Vec<String>) -> Self {
        Self { summary: summary.into(), call_ids }
    }
}

/// How a compaction ended.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CompactionReport {
    /// Why it began.
    pub trigger: CompactionTrigger,
    /// The size before.
    pub pre_tokens: u64,
    /// The size after; `None` if history stayed as it was.
    pub post_tokens: Option<u64>,
}

impl CompactionReport {
    /// A report of these sizes.
    pub fn new(trigger: CompactionTrigger, pre_tokens: u64, post_tokens: Option<u64>) -> Self {
        Self { trigger, pre_tokens, post_tokens }
    }
}

/// Why the loop goes round again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RoundReason {
    /// Tool results are ready.
    #[serde(rename = "next_turn")]
    ToolResults,
    /// The reply was cut, and is asked for again at the model's highest limit.
    MaxOutputTokensEscalate,
    /// It was cut again, and the model is told to go on from there.
    MaxOutputTokensRecovery,
    /// The prompt was too long, and shrank without a model.
    CollapseDrainRetry,
    /// It was still too long and was summarised, or rejected media became a note.
    ReactiveCompactRetry,
    /// A stop hook or check objected.
    StopHookBlocking,
    /// Too little of the token budget is spent.
    TokenBudgetContinuation,
    /// The server paused the turn.
    PauseTurn,
    /// The reply held nothing that could be used.
    EmptyReply,
    /// Rejected thinking was dropped.
    RepairedHistory,
    /// The model stopped without the structured value.
    StructuredOutputMissing,
}

/// One run of one hook.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HookRun {
    /// Joins its start to its end.
    pub id: Id,
    /// Where it runs.
    pub point: HookPoint,
    /// The point and the subject, such as `PreToolUse:Bash`.
    pub name: String,
}

impl HookRun {
    /// A run at this point.
    pub fn new(id: Id, point: HookPoint, name: impl Into<String>) -> Self {
        Self { id, point, name: name.into() }
    }
}

/// How a hook ended.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct HookReport {
    /// Its exit code, if it exited.
    pub exit_code: Option<i32>,
    /// What it printed.
    pub stdout: String,
    /// What it printed as errors.
    pub stderr: String,
    /// Why it gave no answer, if it did not.
    pub failure: Option<String>,
}

/// A background command or a subagent.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BackgroundTask {
    /// The name by which it can be stopped.
    pub id: String,
    /// The call that started it.
    pub call_id: String,
    /// What it does.
    pub description: String,
    /// The subagent's kind; `None` for a command.
    pub subagent: Option<String>,
}

impl BackgroundTask {
    /// The task that this call started.
    pub fn new(
        id: impl Into<String>,
        call_id: impl Into<String>,
        description: impl Into<String>,
        subagent: Option<String>,
    ) -> Self {
        Self { id: id.into(), call_id: call_id.into(), description: description.into(), subagent }
    }
}

/// How a [`BackgroundTask`] ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TaskReport {
    /// Whether it worked.
    pub status: TaskStatus,
    /// A few words on the outcome.
    pub summary: String,
    /// Where its output is.
    pub output_file: Option<PathBuf>,
    /// What a subagent used.
    pub tokens: Tokens,
    /// How long it ran.
    pub duration: Duration,
}

impl TaskReport {
    /// A report with no output file and no tokens.
    pub fn new(status: TaskStatus, summary: impl Into<String>, duration: Duration) -> Self {
        Self { status, summary: summary.into(), duration, output_file: None, tokens: Tokens::default() }
    }
}

/// Whether a [`BackgroundTask`] worked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum TaskStatus {
    Completed,
    Failed,
    Stopped,
}
