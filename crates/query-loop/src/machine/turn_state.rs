use agent_core::{Effort, End, Id, Timestamp, TurnResult, context::TurnOverrides, event::RoundReason};

use super::{
    Addition, checks::Checking, compaction::Shrinking, runaway::Repeats, token_budget::Continuations, tools::Batch,
};

/// What the machine knows of the turn under way.
pub(super) struct TurnState {
    /// The result as far as it is known.
    pub result: TurnResult,
    pub started: Timestamp,
    pub has_called_model: bool,
    pub phase: Phase,
    /// Why the coming request is made.
    pub reason: Option<RoundReason>,
    /// A model in place of the settings': a skill's, or a fallback.
    pub model: Option<String>,
    pub effort: Option<Effort>,
    pub recovery: Recovery,
    pub batch: Batch,
    pub repeats: Repeats,
    pub shrinking: Shrinking,
    pub continuations: Continuations,
    pub checking: Checking,
    pub wrong_answers: u32,
    /// What the turn began with, until the calls that it took up have their results.
    pub deferred: Vec<Addition>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Model,
    Tools,
}

/// What has been tried since tools last ran.
#[derive(Default)]
pub(super) struct Recovery {
    pub output_limit_raised: bool,
    pub output_cuts: u32,
    /// The text of replies that were cut, which the next one continues.
    pub text_before_cut: String,
    pub non_answers: u32,
    pub pauses: u32,
    pub too_long_errors: u32,
    pub thinking_dropped: bool,
}

impl TurnState {
    pub(super) fn new(session_id: Id) -> Self {
        Self {
            result: TurnResult::new(session_id, End::Completed),
            started: Timestamp::UNIX_EPOCH,
            has_called_model: false,
            phase: Phase::Model,
            reason: None,
            model: None,
            effort: None,
            recovery: Recovery::default(),
            batch: Batch::default(),
            repeats: Repeats::default(),
            shrinking: Shrinking::default(),
            continuations: Continuations::default(),
            checking: Checking::default(),
            wrong_answers: 0,
            deferred: Vec::new(),
        }
    }

    pub(super) fn apply(&mut self, overrides: &TurnOverrides) {
        self.model = overrides.model.clone().or(self.model.take());
        self.effort = overrides.effort.or(self.effort);
    }
}
