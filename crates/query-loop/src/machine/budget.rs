//! Compacts history when the budget runs short. Every request reserves the uncached price of its whole prompt, so a
//! smaller prompt lets the run use money that would otherwise be left over.

use agent_core::{
    End,
    compaction::{CompactionDecision, CompactionTrigger},
    event::RoundReason,
};

use super::{Action, Limit, Machine, output_limit::CUT_NOTE};

/// The money is short once it leaves the next reply less than this, with a report still to follow.
const AMPLE_OUTPUT_TOKENS: u64 = 2_500;

#[derive(Default)]
pub(super) struct BudgetState {
    /// The error that ends the turn unless the compaction under way succeeds.
    withheld_error: Option<String>,
    was_reply_cut: bool,
    /// After the compactor declined, the size that history must reach before it is asked again.
    declined_until: u64,
}

impl Machine {
    /// Compacts before the model would have to be told that its next call is its last.
    pub(super) fn compact_if_money_is_short(&mut self) -> Option<Action> {
        let forecast = self.forecast()?;
        let is_short = forecast.output_before_report().is_none_or(|tokens| tokens < AMPLE_OUTPUT_TOKENS);
        let is_other_limit_near = self.exhausted_limit().is_some_and(|limit| limit != Limit::Money);
        if !is_short || is_other_limit_near || self.result.rounds == 0 {
            return None;
        }
        self.compact_for_budget(forecast.affordable_tokens())
    }

    /// Handles a request that the budget refused or cut short. The money left pays for a prompt of `affordable_tokens`.
    pub(super) fn on_out_of_money(
        &mut self,
        affordable_tokens: Option<u64>,
        error: String,
        was_reply_cut: bool,
    ) -> Action {
        let Some(action) = affordable_tokens.and_then(|tokens| self.compact_for_budget(tokens)) else {
            return self.fail(End::BudgetExhausted, error);
        };
        (self.turn.budget.withheld_error, self.turn.budget.was_reply_cut) = (Some(error), was_reply_cut);
        action
    }

    fn compact_for_budget(&mut self, affordable_tokens: u64) -> Option<Action> {
        let size = self.history.size().total();
        // The budget takes a prompt that no server has counted at twice its estimate.
        let window = (affordable_tokens / 2).min(self.usable_window());
        let has_room = self.history.prefix().is_some_and(|prefix| prefix.estimated_tokens() < window);
        let is_automatic = matches!(self.compaction_decision(self.context_window()), CompactionDecision::Compact(_));
        let is_paused = self.turn.reason == Some(RoundReason::PauseTurn);
        let may_help = has_room && size > window.max(self.turn.budget.declined_until) && !self.is_thrashing();
        (may_help && is_automatic && !is_paused && self.has_rounds_left())
            .then(|| self.compact(CompactionTrigger::Budget, None, window))
    }

    /// Readies the next request after any compaction.
    pub(super) fn reset_budget_state(&mut self) {
        if std::mem::take(&mut self.turn.budget).was_reply_cut {
            self.note(CUT_NOTE);
            self.turn.reason = Some(RoundReason::MaxOutputTokensRecovery);
        }
    }

    pub(super) fn on_budget_compaction_declined(&mut self) -> Action {
        let size = self.history.size().total();
        self.turn.budget.declined_until = size + size / 4;
        match self.turn.budget.withheld_error.take() {
            Some(error) => self.fail(End::BudgetExhausted, error),
            None => self.call_model(),
        }
    }
}
