//! Estimates what the next round and a report after it will take of the budget.
//!
//! The model's wrapper enforces the ceiling, and sends no request unless the money covers its whole prompt uncached.
//! These figures only decide when the model must stop working, so that one more request is still covered.

use agent_core::{Money, model::PromptSize};

use super::Machine;

/// The output that a report may take, thinking included.
const REPORT_TOKENS: u64 = 1_000;
/// The output, and the tool results, of the smallest round that is worth a request.
const ROUND_TOKENS: u64 = 500;
/// A reply with less room than this could not hold an answer.
const MIN_REPLY_TOKENS: u64 = 256;
/// Text that the server has not counted is reserved at this many times its estimate.
const UNCOUNTED_FACTOR: u64 = 2;

pub(super) struct Forecast {
    left: Money,
    size: PromptSize,
    /// The price of a token that the server has seen before.
    known_token: Money,
    new_token: Money,
    output_token: Money,
}

impl Machine {
    /// `None` without a budget, or without the model's prices.
    pub(super) fn forecast(&self) -> Option<Forecast> {
        let (left, size) = (self.allowances.money?.left, self.history.size());
        let facts = self.catalog.facts(self.model());
        let prices = facts.prices.as_ref()?;
        let long = prices.long_context.as_ref().filter(|tier| size.total() > tier.above_prompt_tokens);
        let rates = long.map_or(prices.standard, |tier| tier.rates);
        // A reservation adds a tenth, in case inference is pinned to the US.
        let reserved = |price: Money| price + Money::from_picos(price.picos().div_ceil(10));
        let (used, new_token) = (self.result.tokens, reserved(rates.input.max(rates.cache_write_5m)));
        let known_token = if used.cache_read + used.cache_write() > 0 { rates.cache_read } else { new_token };
        Some(Forecast { left, size, known_token, new_token, output_token: reserved(rates.output) })
    }

    /// The money that this conversation needs for its report, and that its subagents must therefore leave.
    pub fn money_for_report(&self) -> Money {
        self.forecast().map_or(Money::ZERO, |forecast| forecast.report(REPORT_TOKENS))
    }
}

impl Forecast {
    /// What a request for the report reserves, once results of this size have been added to history.
    pub(super) fn report(&self, result_tokens: u64) -> Money {
        let prompt = self.size.total().saturating_add(result_tokens * UNCOUNTED_FACTOR);
        self.new_token.times(prompt) + self.output_token.times(REPORT_TOKENS)
    }

    /// The largest prompt that the money pays for, beside a report's output.
    pub(super) fn affordable_tokens(&self) -> u64 {
        tokens_for(self.left - self.output_token.times(REPORT_TOKENS), self.new_token)
    }

    fn prompt(&self) -> Money {
        self.known_token.times(self.size.measured) + self.new_token.times(self.size.estimated)
    }

    /// The output that the next reply may take with a report still to follow; `None` if that is too little to work with.
    pub(super) fn output_before_report(&self) -> Option<u64> {
        // A reply is paid for twice: as output, and as a part of the next prompt.
        let spare = self.left - self.prompt() - self.report(ROUND_TOKENS);
        Some(tokens_for(spare, self.output_token + self.new_token)).filter(|tokens| *tokens >= ROUND_TOKENS)
    }

    /// The output that all the money pays for; `None` if that could not hold an answer.
    pub(super) fn last_output(&self) -> Option<u64> {
        Some(tokens_for(self.left - self.prompt(), self.output_token)).filter(|tokens| *tokens >= MIN_REPLY_TOKENS)
    }

    /// The tokens of tool results that can be added with a report still to follow.
    pub(super) fn results_before_report(&self) -> u64 {
        let spare = self.left - self.report(0) - self.new_token.times(self.size.estimated);
        tokens_for(spare, self.new_token.times(UNCOUNTED_FACTOR))
    }
}

fn tokens_for(money: Money, price: Money) -> u64 {
    money.picos().checked_div(price.picos()).unwrap_or(u64::MAX)
}
