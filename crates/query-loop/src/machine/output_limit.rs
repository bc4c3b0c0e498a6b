//! Recovery from a reply that was cut at `max_tokens`.

use agent_core::{Block, End, Reply, event::RoundReason, model::DEFAULT_MAX_TOKENS};

use super::{Action, Machine};

const MAX_CUTS: u32 = 3;
const CUT_NOTE: &str = "Your reply reached the output limit and was cut off; no tool call in it was run. \
    Go on from exactly where it stops, without repeating yourself, and work in smaller pieces.";

impl Machine {
    pub(super) fn max_tokens(&self) -> u64 {
        let highest = self.catalog.facts(self.model()).max_output;
        let usual = if self.turn.recovery.output_limit_raised { highest } else { DEFAULT_MAX_TOKENS };
        self.settings.max_output_tokens.unwrap_or(usual).min(highest)
    }

    pub(super) fn on_output_cut(&mut self, reply: Reply) -> Action {
        if reply.limited_by_budget {
            self.store_text_only(reply);
            return self.fail(End::BudgetExhausted, "The budget ran out in the middle of a reply.");
        }
        let before = self.max_tokens();
        self.turn.recovery.output_limit_raised = true;
        if self.max_tokens() > before {
            return self.next_round(Some(RoundReason::MaxOutputTokensEscalate));
        }
        self.store_text_only(reply);
        self.turn.recovery.output_cuts += 1;
        if self.turn.recovery.output_cuts > MAX_CUTS {
            return self.fail(End::MaxOutputTokens, format!("The model's replies kept passing {before} tokens."));
        }
        self.note(CUT_NOTE);
        self.next_round(Some(RoundReason::MaxOutputTokensRecovery))
    }

    /// Stores the blocks before the first tool call, since any call in a cut reply may be incomplete.
    fn store_text_only(&mut self, reply: Reply) {
        let is_text = |block: &&Block| block.is_thinking() || block.as_text().is_some();
        let words = reply.message.content().iter().take_while(is_text).cloned().collect();
        if self.store_reply(reply, words).is_some() {
            self.turn.recovery.text_before_cut = self.result.text.clone();
        }
    }
}
