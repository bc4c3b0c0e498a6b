//! The most that a request can cost.

use agent_core::{Money, Request, model::Prices};

use crate::pricing::{max_rates, rates_for, with_us_surcharge};

/// A reply with less room than this could not hold a call or an answer, and is not worth its prompt.
const MIN_REPLY_TOKENS: u64 = 256;
/// Few replies are longer than this.
const AMPLE_REPLY_TOKENS: u64 = 8_000;

/// The more expensive service tiers that may apply to a request.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tiers {
    pub(crate) fast: bool,
    pub(crate) hour_cache: bool,
}

/// An upper bound on a request's price, as a function of its `max_tokens`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Quote {
    /// The price of the prompt and of the searches that the request allows.
    fixed: Money,
    per_prompt_token: Money,
    per_output_token: Money,
    requested_tokens: u64,
}

/// The prompt's size with its estimated part doubled, for dense text, other scripts and a provider's own framing.
pub(crate) fn max_prompt_tokens(request: &Request) -> u64 {
    request.size.measured.saturating_add(request.size.estimated.saturating_mul(2))
}

/// The most that a prompt which the server has counted can take. A count may differ a little from the bill. One that
/// is below the bill for a part of the prompt comes from a gateway's own tokenizer, and is not believed.
pub(crate) fn max_counted_tokens(request: &Request, count: u64) -> Option<u64> {
    let least = request.size.measured.max(request.size.total() / 2).max(1);
    (count >= least).then(|| count.saturating_add(count / 50))
}

impl Quote {
    /// `prompt` is the most tokens that the request's prompt can take.
    pub(crate) fn new(request: &Request, prompt: u64, prices: &Prices, tiers: Tiers) -> Self {
        let rates = max_rates(prices.standard, rates_for(prices, prompt, tiers.fast));
        // The cache may have expired, and an account may pin inference to the US without the request saying so.
        let hour_cache = if tiers.hour_cache { rates.cache_write_1h } else { Money::ZERO };
        let per_prompt_token =
            with_us_surcharge(rates.input.max(rates.cache_read).max(rates.cache_write_5m).max(hour_cache));
        let searches = request.prefix.tools().iter().filter_map(|tool| tool.extra.get("max_uses")?.as_u64());
        Self {
            fixed: per_prompt_token.times(prompt) + searches.map(|uses| prices.web_search.times(uses)).sum(),
            per_prompt_token,
            per_output_token: with_us_surcharge(rates.output),
            requested_tokens: request.max_tokens,
        }
    }

    /// A quote that is at least as high as both.
    pub(crate) fn max(self, other: Self) -> Self {
        Self {
            fixed: self.fixed.max(other.fixed),
            per_prompt_token: self.per_prompt_token.max(other.per_prompt_token),
            per_output_token: self.per_output_token.max(other.per_output_token),
            requested_tokens: self.requested_tokens,
        }
    }

    /// Whether this much money leaves so little for the reply that an exact count of the prompt is worth a request.
    pub(crate) fn is_tight(&self, money: Money) -> bool {
        money < self.price(self.requested_tokens.min(AMPLE_REPLY_TOKENS))
    }

    /// The largest prompt that this much money pays for, beside the shortest useful reply.
    pub(crate) fn prompt_tokens_for(&self, money: Money) -> Option<u64> {
        (money - self.per_output_token.times(MIN_REPLY_TOKENS)).picos().checked_div(self.per_prompt_token.picos())
    }

    pub(crate) fn price(&self, max_tokens: u64) -> Money {
        self.fixed + self.per_output_token.times(max_tokens)
    }

    /// The price of the smallest request that is worth sending.
    pub(crate) fn min_price(&self) -> Money {
        self.price(self.requested_tokens.min(MIN_REPLY_TOKENS))
    }

    /// The `max_tokens` that this much money pays for, if it pays for a useful reply.
    pub(crate) fn max_tokens_for(&self, money: Money) -> Option<u64> {
        let affordable = (money - self.fixed).picos().checked_div(self.per_output_token.picos());
        (money >= self.min_price()).then(|| affordable.unwrap_or(u64::MAX).min(self.requested_tokens))
    }
}
