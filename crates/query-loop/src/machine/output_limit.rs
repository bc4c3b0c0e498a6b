//! Recovery from a reply that was cut at `max_tokens`.

use agent_core::{Block, Effort, End, Reply, event::RoundReason, model::DEFAULT_MAX_TOKENS};

use super::{Action, Machine};

const MAX_CUTS: u32 = 3;
/// The `max_tokens` from the effort `high` up, at which thinking alone can pass the default.
const HIGH_EFFORT_MAX_TOKENS: u64 = 64_000;
pub(super) const CUT_NOTE: &str = "Your reply reached the output limit and was cut off. Any tool calls in it were dropped, complete \
    ones too: none ran, so make them again, with less in each reply. Text before them is kept, so do not repeat it.";

impl Machine {
    pub(super) fn max_tokens(&self) -> u64 {
        let facts = self.facts();
        let (highest, effort) = (facts.max_output, self.turn.effort.or(self.settings.effort).or(facts.default_effort));
        let usual = match effort {
            _ if self.output_limit_raised => highest,
            Some(Effort::High | Effort::XHigh | Effort::Max) => HIGH_EFFORT_MAX_TOKENS,
            _ => DEFAULT_MAX_TOKENS,
        };
        self.settings.max_output_tokens.unwrap_or(usual).min(highest)
    }

    pub(super) fn on_output_cut(&mut self, reply: Reply) -> Action {
        let before = self.max_tokens();
        let keeps_money = self.turn.limits.max_tokens.is_some_and(|tokens| tokens < before);
        if reply.limited_by_budget || (keeps_money && self.turn.recovery.output_cuts >= MAX_CUTS) {
            let affordable_tokens = reply.affordable_tokens;
            self.store_text_only(reply);
            return self.on_out_of_money(
                affordable_tokens,
                "The budget ran out in the middle of a reply.".to_owned(),
                true,
            );
        }
        self.output_limit_raised |= !keeps_money;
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

    /// Stores the blocks before the first tool call, since any call in a cut reply may be incomplete. Returns
    /// whether there were any.
    pub(super) fn store_text_only(&mut self, reply: Reply) -> bool {
        let is_text = |block: &&Block| block.is_thinking() || block.as_text().is_some();
        let words = reply.message.content().iter().take_while(is_text).cloned().collect();
        let is_stored = self.store_reply(reply, words).is_some();
        if is_stored {
            self.turn.recovery.text_before_cut = self.result.text.clone();
        }
        is_stored
    }
}
