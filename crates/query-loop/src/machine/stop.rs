//! What a model that has stopped still owes before its work is checked.

use agent_core::{End, event::RoundReason};
use serde_json::Value;

use super::{Action, Machine, turn_state::Recovery};

const ANSWER_MISSING_NOTE: &str =
    "Your answer counts only if you give it by calling the StructuredOutput tool. Call it now.";

impl Machine {
    pub(super) fn on_model_stopped(&mut self) -> Action {
        self.turn.recovery = Recovery::default();
        let spent = self.turn.result.tokens.output;
        if let Some(note) =
            self.settings.token_budget.and_then(|budget| self.turn.continuations.next_note(spent, budget))
            && self.has_rounds_left()
        {
            self.note(note);
            return self.gather(Some(RoundReason::TokenBudgetContinuation));
        }
        if self.settings.structured_output_tries.is_none() {
            return self.check_work();
        }
        self.turn.wrong_answers += 1;
        self.fail_if_out_of_tries().unwrap_or_else(|| {
            self.note(ANSWER_MISSING_NOTE);
            self.gather(Some(RoundReason::StructuredOutputMissing))
        })
    }

    pub(super) fn on_answer(&mut self, value: Value) -> Action {
        self.turn.result.text = value.to_string();
        self.turn.result.structured_output = Some(value);
        self.turn.wrong_answers = 0;
        self.check_work()
    }

    pub(super) fn fail_if_out_of_tries(&mut self) -> Option<Action> {
        let tries = self.settings.structured_output_tries.filter(|tries| self.turn.wrong_answers >= (*tries).max(1))?;
        let error = format!("The model gave no value that fits the schema in {tries} tries.");
        Some(self.fail(End::StructuredOutputExhausted, error))
    }
}
