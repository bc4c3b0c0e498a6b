//! How a turn ends: its result, its checks and its change to files.

mod record;
mod stop_check;

use std::{path::PathBuf, time::Duration};

use serde_json::Value;

use crate::{CostReport, Id, ModelError, StopReason, Tokens, permission::Denial};

pub use record::{ChangeTracker, CheckRun, DenialRecord, FailedAttempt, NextWriter, TreeChange, TurnEnd};
pub use stop_check::{CheckOutcome, StopCheck, WorkingTree};

/// How a turn ended.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TurnResult {
    /// The session.
    pub session_id: Id,
    /// Why it ended.
    pub end: End,
    /// The model's last words, or a local command's answer.
    pub text: String,
    /// What went wrong, for the user; `None` on success.
    pub error: Option<String>,
    /// The value that fits the caller's schema.
    pub structured_output: Option<Value>,
    /// Why the model last stopped.
    pub stop_reason: Option<StopReason>,
    /// The rounds taken.
    pub rounds: u32,
    /// The time taken.
    pub duration: Duration,
    /// The part of it spent waiting for the model.
    pub api_time: Duration,
    /// What this turn's own replies used.
    pub tokens: Tokens,
    /// The conversation's running totals, subagents and summaries included.
    pub cost: CostReport,
    /// The calls that this turn denied.
    pub denials: Vec<Denial>,
    /// The prompts that it answers.
    pub prompt_ids: Vec<Id>,
    /// The files that the conversation has changed: all of them if changes are tracked, else those of its file tools.
    pub files_changed: Vec<PathBuf>,
    /// Why the change could not be tracked exactly, also when the turn had already failed for another cause.
    pub patch_error: Option<String>,
    /// Every run of a check in this turn, in order.
    pub checks: Vec<CheckRun>,
}

impl TurnResult {
    /// A result with nothing in it but its end.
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
            prompt_ids: Vec::new(),
            files_changed: Vec::new(),
            patch_error: None,
            checks: Vec::new(),
        }
    }

    /// Whether the work was done.
    pub fn is_success(&self) -> bool {
        self.end.class() == EndClass::Success
    }
}

/// Why a turn ended.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum End {
    /// The work is done.
    Completed,
    /// The rounds ran out.
    MaxRounds,
    /// The money ran out.
    BudgetExhausted,
    /// The time ran out.
    Timeout,
    /// The window is full, and automatic compaction is off.
    BlockingLimit,
    /// History could not be made to fit.
    PromptTooLong,
    /// The API failed.
    ApiError(ModelError),
    /// The model declined.
    Refusal,
    /// The model said that it cannot do the task.
    GaveUp,
    /// The model kept giving nothing that could be used.
    EmptyReplies,
    /// Its replies kept being cut at the output limit.
    MaxOutputTokens,
    /// It kept making the same calls with the same results.
    RunawayLoop,
    /// The prompt was blank, could not be expanded, or a hook blocked it.
    PromptRejected,
    /// The prompt was only the name of a slash command that does not exist.
    UnknownCommand,
    /// A hook ended the turn before the work was done.
    HookStopped,
    /// A check failed, or a stop hook kept objecting.
    StopUnmet,
    /// The model gave no value that fits the schema.
    StructuredOutputExhausted,
    /// A denial left the work undone, or the caller wants any denial to fail the turn.
    PermissionDenied,
    /// The journal could not be written, so nothing more may happen.
    JournalFailed,
    /// The patch could not be made.
    PatchFailed,
    /// The session to go on from could not be found, so no turn began.
    SessionNotFound,
    /// A replay went otherwise than the run that was recorded.
    ReplayDiverged,
    /// It was interrupted while no tool ran.
    AbortedStreaming,
    /// It was interrupted while tools ran.
    AbortedTools,
}

/// What a caller can do about an [`End`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EndClass {
    /// Nothing: the work is done.
    Success,
    /// Trying again will not help.
    Permanent,
    /// Resume with more turns, money, time or room.
    Limit,
    /// Try again later.
    Transient,
    /// The caller ended it.
    Interrupted,
}

impl End {
    /// What a caller can do about it.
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

    /// Its name in results and logs.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Completed => "completed",
            Self::MaxRounds => "max_turns",
            Self::BudgetExhausted => "budget_exhausted",
            Self::Timeout => "timeout",
            Self::BlockingLimit => "blocking_limit",
            Self::PromptTooLong => "prompt_too_long",
            Self::ApiError(_) => "api_error",
            Self::Refusal => "refusal",
            Self::GaveUp => "gave_up",
            Self::EmptyReplies => "empty_replies",
            Self::MaxOutputTokens => "max_output_tokens",
            Self::RunawayLoop => "runaway_loop",
            Self::PromptRejected => "prompt_rejected",
            Self::UnknownCommand => "unknown_command",
            Self::HookStopped => "hook_stopped",
            Self::StopUnmet => "stop_unmet",
            Self::StructuredOutputExhausted => "structured_output_retry_exhausted",
            Self::PermissionDenied => "permission_denied",
            Self::JournalFailed => "journal_failed",
            Self::PatchFailed => "patch_failed",
            Self::SessionNotFound => "session_not_found",
            Self::ReplayDiverged => "replay_diverged",
            Self::AbortedStreaming => "aborted_streaming",
            Self::AbortedTools => "aborted_tools",
        }
    }
}
