//! Whether a turn may end once the model has stopped.

use agent_core::{End, RoundReason, StopVerdict};
use serde_json::Value;

use super::{
    Action, Machine,
    turn_state::{Phase, Recovery},
};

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
            return self.check_stop();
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
        self.check_stop()
    }

    pub(super) fn fail_if_out_of_tries(&mut self) -> Option<Action> {
        let tries = self.settings.structured_output_tries.filter(|tries| self.turn.wrong_answers >= (*tries).max(1))?;
        let error = format!("The model gave no value that fits the schema in {tries} tries.");
        Some(self.fail(End::StructuredOutputExhausted, error))
    }

    fn check_stop(&mut self) -> Action {
        self.turn.phase = Phase::Model;
        Action::CheckStop { last_message: self.turn.result.text.clone(), after_objection: self.turn.objections > 0 }
    }

    pub(super) fn on_stop_checked(&mut self, verdict: StopVerdict) -> Action {
        let (words, reason) = match verdict {
            StopVerdict::Object(objection) if self.turn.objections >= self.settings.max_objections => {
                let error = format!("A stop check still objects after {} tries: {objection}", self.turn.objections);
                return self.fail(End::StopUnmet, error);
            }
            StopVerdict::Object(objection) => {
                self.turn.objections += 1;
                (
                    format!("You cannot stop yet. A check of your work objects:\n{objection}"),
                    RoundReason::StopHookBlocking,
                )
            }
            StopVerdict::Fail(objection) => return self.fail(End::StopUnmet, objection),
            StopVerdict::Inform(news) => (news, RoundReason::NextTurn),
            // The model had finished, so ending here cuts nothing short.
            _ => return self.finish(End::Completed, None),
        };
        // More work may change the answer, so it must be given again.
        self.turn.result.structured_output = None;
        self.note(words);
        self.gather(Some(reason))
    }

    pub(super) fn stopped_by_hook(&mut self, reason: &str) -> Action {
        self.fail(End::HookStopped, format!("A hook stopped the run: {reason}"))
    }
}
