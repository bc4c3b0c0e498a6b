use agent_core::{Effort, Timestamp, context::TurnOverrides, event::RoundReason};

use super::{
    NewEntry, budget::BudgetState, checks::CheckState, compaction::CompactionState, limits::LimitState,
    runaway::LoopDetector, token_budget::TokenBudgetState, tools::BatchState,
};

/// The machine's state for the running turn.
#[derive(Default)]
pub(super) struct TurnState {
    pub started: Timestamp,
    pub has_called_model: bool,
    pub phase: Phase,
    /// Why the next request is made.
    pub reason: Option<RoundReason>,
    /// The model that replaces the settings' for this turn: a skill's, or a fallback.
    pub model: Option<String>,
    pub effort: Option<Effort>,
    pub recovery: RecoveryState,
    pub batch: BatchState,
    pub loops: LoopDetector,
    pub compaction: CompactionState,
    pub budget: BudgetState,
    pub token_budget: TokenBudgetState,
    pub checks: CheckState,
    pub limits: LimitState,
    pub invalid_outputs: u32,
    /// The turn's first messages, held back until the resumed tool calls have their results.
    pub deferred: Vec<NewEntry>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Phase {
    #[default]
    Model,
    Tools,
}

/// The recoveries that have been tried since tools last ran.
#[derive(Default)]
pub(super) struct RecoveryState {
    pub output_cuts: u32,
    /// The text of replies that were cut, which the next one continues.
    pub text_before_cut: String,
    pub non_answers: u32,
    pub pauses: u32,
    pub too_long_errors: u32,
    pub thinking_dropped: bool,
}

impl TurnState {
    pub(super) fn apply(&mut self, overrides: &TurnOverrides) {
        self.model = overrides.model.clone().or(self.model.take());
        self.effort = overrides.effort.or(self.effort);
    }
}
