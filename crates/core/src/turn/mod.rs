//! How a turn ends: its result, its checks and its change to files.

mod record;
mod stop_check;

use std::{path::PathBuf, time::Duration};

use serde::Serialize;
use serde_json::Value;

use crate::{CostReport, Id, ModelError, StopReason, Tokens, attempts::AttemptResult, permission::Denial};

pub use record::{ChangeTracker, CheckRun, DenialRecord, FailedAttempt, NextWriter, Rewind, TreeChange, TurnEnd};
pub use stop_check::{CheckOutcome, StopCheck, WorkingTree};

/// The result of a turn.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TurnResult {
    /// The session's id.
    pub session_id: Id,
    /// Why the turn ended.
    pub end: End,
    /// The text of the model's last reply, or a built-in command's answer.
    pub text: String,
    /// What went wrong, for the user; `None` on success.
    pub error: Option<String>,
    /// The value that fits the caller's schema.
    pub structured_output: Option<Value>,
    /// Why the model last stopped.
    pub stop_reason: Option<StopReason>,
    /// The number of rounds, each of which is one reply and its tool calls.
    pub rounds: u32,
    /// How long the turn took.
    pub duration: Duration,
    /// How long the turn waited for the model.
    pub api_time: Duration,
    /// The tokens of this turn's own replies, without subagents and summaries.
    pub tokens: Tokens,
    /// The conversation's running totals, subagents and summaries included.
    pub cost: CostReport,
    /// The tool calls that were denied in this turn.
    pub denials: Vec<Denial>,
    /// The hosts that the sandbox refused in this turn, each as the `HOST:PORT` that `--sandbox-allow` takes.
    pub refused_hosts: Vec<String>,
    /// The ids of the prompts that the turn answers.
    pub prompt_ids: Vec<Id>,
    /// The files that the conversation has changed: all of them if changes are tracked, else those of its file tools.
    pub files_changed: Vec<PathBuf>,
    /// Why the change could not be tracked exactly, also when the turn had already failed for another cause.
    pub patch_error: Option<String>,
    /// Every run of a check in this turn, in order.
    pub checks: Vec<CheckRun>,
    /// Each attempt at the task, in order, if the turn was given attempts.
    pub attempts: Vec<AttemptResult>,
}

impl TurnResult {
    /// An empty result with this end.
    pub fn new(session_id: Id, end: End) -> Self {
        Self {
            session_id,
            end,
            text: String::new(),
            error: None,
            structured_output: None,
            stop_reason: None,
            rounds: 0,
            duration: Duration::ZERO,
            api_time: Duration::ZERO,
            tokens: Tokens::default(),
            cost: CostReport::default(),
            denials: Vec::new(),
            refused_hosts: Vec::new(),
            prompt_ids: Vec::new(),
            files_changed: Vec::new(),
            patch_error: None,
            checks: Vec::new(),
            attempts: Vec::new(),
        }
    }

    /// Whether the work was done.
    pub fn is_success(&self) -> bool {
        self.end.class() == EndClass::Success
    }
}

/// Why a turn ended. It serialises under its [`name`](Self::name).
#[derive(Clone, Debug, PartialEq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum End {
    /// The work is done.
    Completed,
    /// The limit on rounds was reached.
    #[serde(rename = "max_turns")]
    #[strum(serialize = "max_turns")]
    MaxRounds,
    /// The budget was spent.
    BudgetExhausted,
    /// The deadline passed.
    Timeout,
    /// The window is full, and automatic compaction is off.
    BlockingLimit,
    /// History could not be made to fit.
    PromptTooLong,
    /// The API failed.
    ApiError(ModelError),
    /// The model refused.
    Refusal,
    /// The model said that it cannot do the task.
    GaveUp,
    /// The model kept giving nothing that could be used.
    EmptyReplies,
    /// The model's replies kept hitting the output limit.
    MaxOutputTokens,
    /// The model kept making the same tool calls with the same results.
    RunawayLoop,
    /// The prompt was blank, could not be expanded, or a hook blocked it.
    PromptRejected,
    /// The prompt was only the name of a slash command that does not exist.
    UnknownCommand,
    /// A hook ended the turn before the work was done.
    HookStopped,
    /// A check failed, or a stop hook kept blocking the stop.
    #[serde(rename = "stop_unmet")]
    #[strum(serialize = "stop_unmet")]
    CheckFailed,
    /// The model gave no value that fits the schema.
    #[serde(rename = "structured_output_retry_exhausted")]
    #[strum(serialize = "structured_output_retry_exhausted")]
    StructuredOutputExhausted,
    /// A denial left the work undone, or the caller wants any denial to fail the turn.
    PermissionDenied,
    /// The journal could not be written.
    JournalFailed,
    /// The patch could not be made.
    PatchFailed,
    /// The session to resume was not found, so no turn began.
    SessionNotFound,
    /// A replay diverged from the recorded run.
    ReplayDiverged,
    /// The turn was interrupted while no tool ran.
    AbortedStreaming,
    /// The turn was interrupted while tools ran.
    AbortedTools,
}

/// What a caller can do about an [`End`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EndClass {
    /// The work is done.
    Success,
    /// Trying again will not help.
    Permanent,
    /// Resume with more turns, money, time or room.
    Limit,
    /// Try again later.
    Transient,
    /// The caller interrupted the turn.
    Interrupted,
}

impl End {
    /// What a caller can do about this end.
    pub fn class(&self) -> EndClass {
        match self {
            Self::Completed => EndClass::Success,
            Self::MaxRounds | Self::BudgetExhausted | Self::Timeout | Self::BlockingLimit | Self::PromptTooLong => {
                EndClass::Limit
            }
            Self::ApiError(error) if error.is_transient() => EndClass::Transient,
            Self::AbortedStreaming | Self::AbortedTools => EndClass::Interrupted,
            _ => EndClass::Permanent,
        }
    }

    /// The end's name in output and logs, where it is the `terminal_reason`.
    pub fn name(&self) -> &'static str {
        self.into()
    }
}
