//! Decides whether a model that has stopped must continue, for its token budget or its structured output.

use agent_core::{End, event::RoundReason, tool::names::STRUCTURED_OUTPUT};
use serde_json::Value;

use super::{Action, Machine, turn_state::RecoveryState};

impl Machine {
    pub(super) fn on_model_stopped(&mut self) -> Action {
        self.turn.recovery = RecoveryState::default();
        if let Some(failure) = self.fail_if_unfinished() {
            return failure;
        }
        let spent = self.result.tokens.output;
        if let Some(note) =
            self.settings.token_budget.and_then(|budget| self.turn.token_budget.next_note(spent, budget))
            && self.has_rounds_left()
            && !self.is_last_call()
        {
            self.note(note);
            return self.collect_attachments(Some(RoundReason::TokenBudgetContinuation));
        }
        if self.settings.structured_output_tries.is_none() {
            return self.run_checks();
        }
        self.turn.invalid_outputs += 1;
        self.fail_if_out_of_tries().unwrap_or_else(|| {
            self.note(format!(
                "Your answer counts only if you give it by calling the {STRUCTURED_OUTPUT} tool. Call it now."
            ));
            self.collect_attachments(Some(RoundReason::StructuredOutputMissing))
        })
    }

    pub(super) fn on_structured_output(&mut self, value: Value) -> Action {
        self.result.text = value.to_string();
        self.result.structured_output = Some(value);
        self.turn.invalid_outputs = 0;
        self.run_checks()
    }

    pub(super) fn fail_if_out_of_tries(&mut self) -> Option<Action> {
        let tries =
            self.settings.structured_output_tries.filter(|tries| self.turn.invalid_outputs >= (*tries).max(1))?;
        let error = format!("The model gave no value that fits the schema in {tries} tries.");
        Some(self.fail(End::StructuredOutputExhausted, error))
    }
}
