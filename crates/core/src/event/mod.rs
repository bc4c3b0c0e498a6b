//! The events that a turn reports.

mod mask;
mod sender;

use std::{path::PathBuf, sync::Arc, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    CallOutcome, Id, ModelEvent, PermissionMode, Reply, Tokens, ToolUse, TurnResult, UserEntry,
    compaction::CompactionTrigger, hook::HookPoint, turn::CheckRun,
};

pub use sender::EventSender;

/// Something that happened in an engine.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Event {
    /// The event's id. An event that reports a record has that record's id.
    pub id: Id,
    /// When the event happened.
    pub at: Timestamp,
    /// The id of the tool call that started the subagent that sent the event; `None` in the main conversation.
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
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EventKind {
    /// A turn begins.
    TurnStarted(TurnInfo),
    /// A prompt or a note has entered history.
    Message(UserEntry),
    /// A request is about to be sent.
    RequestStarted(RequestInfo),
    /// A request made progress, was charged, is retried or falls back to another model.
    Model(ModelEvent),
    /// A model's reply is complete and recorded.
    Reply(Reply),
    /// A tool begins to run. A tool call that never runs, such as a denied one, has no such event.
    ToolStarted(ToolUse),
    /// A tool call has its result, masked and cut as history holds it.
    ToolFinished(Box<CallOutcome>),
    /// A small model has summarised a batch of tool calls in one line.
    ToolSummary(ToolSummary),
    /// A compaction of history begins.
    CompactionStarted(CompactionTrigger),
    /// A compaction has ended, whether or not it changed history.
    CompactionEnded(CompactionReport),
    /// The conversation was cleared, and continues as the session with this id.
    Cleared(Id),
    /// A hook begins to run.
    HookStarted(HookRun),
    /// A slow hook is still running, and has printed this so far.
    HookProgress(HookRun, HookReport),
    /// A hook has ended.
    HookFinished(HookRun, HookReport),
    /// A check's command, such as that of `--until`, has run.
    Checked(CheckRun),
    /// A background command or a subagent has started.
    TaskStarted(BackgroundTask),
    /// A background command or a subagent has ended.
    TaskFinished(BackgroundTask, TaskReport),
    /// A prompt that the user might give next.
    PromptSuggested(String),
    /// Something that the user should know, though the run goes on.
    Notice(String),
    /// The turn is over. Each turn ends with exactly one such event.
    Finished(Box<TurnResult>),
}

/// The session, model and tools with which a turn begins.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TurnInfo {
    /// The session's id.
    pub session_id: Id,
    /// The folder in which the conversation runs.
    pub root: PathBuf,
    /// The model that the turn starts with.
    pub model: String,
    /// The permission mode at the start of the turn.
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
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RequestInfo {
    /// The model that gets the request.
    pub model: String,
    /// Why the loop sends another request; `None` for a turn's first.
    pub reason: Option<RoundReason>,
    /// The most output tokens that the loop asks for. The budget or the model may allow fewer.
    pub max_tokens: Option<u64>,
}

impl RequestInfo {
    /// A request to this model.
    pub fn new(model: impl Into<String>, reason: Option<RoundReason>) -> Self {
        Self { model: model.into(), reason, max_tokens: None }
    }
}

/// A small model's one-line summary of a batch of tool calls.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ToolSummary {
    /// The one-line summary.
    pub summary: String,
    /// The ids of the tool calls that are summarised.
    pub call_ids: Vec<String>,
}

impl ToolSummary {
    /// A summary of the tool calls with these ids.
    pub fn new(summary: impl Into<String>, call_ids: Vec<String>) -> Self {
        Self { summary: summary.into(), call_ids }
    }
}

/// How a compaction ended.
#[derive(Clone, Copy, Debug, Serialize, derive_more::Constructor)]
#[non_exhaustive]
pub struct CompactionReport {
    /// Why the compaction began.
    pub trigger: CompactionTrigger,
    /// The request's size before the compaction.
    pub pre_tokens: u64,
    /// The request's estimated size after the compaction; `None` if history was left unchanged.
    pub post_tokens: Option<u64>,
}

/// Why the loop sends another request in the same turn. The serialised names are part of the output protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RoundReason {
    /// Tool results are ready.
    #[serde(rename = "next_turn")]
    ToolResults,
    /// The reply hit `max_tokens`, and is requested again with the model's highest limit.
    MaxOutputTokensEscalate,
    /// The reply hit `max_tokens` again, and the model is told to continue from there.
    MaxOutputTokensRecovery,
    /// The prompt was too long, and history was compacted without a model.
    CollapseDrainRetry,
    /// The prompt was still too long and history was summarised, or rejected media was replaced by a note.
    ReactiveCompactRetry,
    /// A check failed, or a stop hook blocked the stop.
    StopHookBlocking,
    /// Too little of the token budget is spent.
    TokenBudgetContinuation,
    /// The server paused the turn.
    PauseTurn,
    /// The reply held nothing that could be used.
    EmptyReply,
    /// The API rejected earlier thinking, which was dropped from history.
    RepairedHistory,
    /// The model stopped without giving its structured output.
    StructuredOutputMissing,
}

/// One run of one hook.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct HookRun {
    /// The id that all events of this run share.
    pub id: Id,
    /// The point at which the hook runs.
    pub point: HookPoint,
    /// The point and the subject, such as `PreToolUse:Bash`.
    pub name: String,
}

impl HookRun {
    /// A run of a hook at this point.
    pub fn new(id: Id, point: HookPoint, name: impl Into<String>) -> Self {
        Self { id, point, name: name.into() }
    }
}

/// How a hook ended.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct HookReport {
    /// The hook's exit code, if it exited.
    pub exit_code: Option<i32>,
    /// The hook's standard output.
    pub stdout: String,
    /// The hook's standard error.
    pub stderr: String,
    /// Why the hook gave no usable answer, such as a timeout.
    pub failure: Option<String>,
}

/// A background command or a subagent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct BackgroundTask {
    /// The id by which the task can be stopped.
    pub id: String,
    /// The id of the tool call that started the task.
    pub call_id: String,
    /// What the task does.
    pub description: String,
    /// The subagent's kind; `None` for a command.
    pub subagent: Option<String>,
}

impl BackgroundTask {
    /// The task that the tool call `call_id` started.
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
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TaskReport {
    /// Whether the task completed, failed or was stopped.
    pub status: TaskStatus,
    /// A few words on the outcome.
    pub summary: String,
    /// The file that holds the task's output.
    pub output_file: Option<PathBuf>,
    /// The tokens that the task used, if it is a subagent.
    pub tokens: Tokens,
    /// How long the task ran.
    pub duration: Duration,
}

impl TaskReport {
    /// A report with no output file and no tokens.
    pub fn new(status: TaskStatus, summary: impl Into<String>, duration: Duration) -> Self {
        Self { status, summary: summary.into(), duration, output_file: None, tokens: Tokens::default() }
    }
}

/// Whether a [`BackgroundTask`] worked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum TaskStatus {
    Completed,
    Failed,
    Stopped,
}
