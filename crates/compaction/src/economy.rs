//! Whether compaction saves money.
//!
//! Old history is rented: every request pays to read it from the cache. Compaction buys it out, at the price of writing
//! what is kept to the cache again. Nobody knows how long a job will go on, so the time to buy is when the rent already
//! paid has reached that price. For a steady job this is also the cheapest rhythm there is.

use agent_core::{
    ItemKind, Role,
    compaction::ContextPressure,
    model::{Prices, Rates},
};

use crate::plan::{LOG_TOKENS, is_pinned, preferred_cut};

/// Below this size, history is worth more to the model than its rent.
const FROM_TOKENS: u64 = 80_000;

pub(crate) fn compaction_pays(pressure: &ContextPressure<'_>) -> bool {
    let Some(prices) = pressure.facts.prices.as_ref().filter(|_| pressure.tokens >= FROM_TOKENS) else { return false };
    let cut = preferred_cut(pressure.items);
    let (mut kept, mut removable, mut tokens_rented) = (0, 0, 0_u64);
    for (at, item) in pressure.items.iter().enumerate() {
        if at >= cut || is_pinned(item) || item.kind == ItemKind::Digest {
            kept += item.message.estimated_tokens();
        } else {
            removable += item.message.estimated_tokens();
            if item.message.role() == Role::Assistant {
                tokens_rented = tokens_rented.saturating_add(removable);
            }
        }
    }
    let removed = removable.min(pressure.tokens.saturating_sub(kept));
    let saved = removed - (removed / 10).min(LOG_TOKENS);
    let size_after = pressure.tokens - saved;
    let rates_after = rates_at(prices, size_after);
    let rent = rates_at(prices, pressure.tokens).cache_read.times(tokens_rented);
    // Where cache writes cost nothing extra, any compaction would pay, but a small one is not worth the lost thinking.
    saved >= pressure.tokens / 4 && rent > (rates_after.cache_write_5m - rates_after.cache_read).times(size_after)
}

fn rates_at(prices: &Prices, prompt_tokens: u64) -> Rates {
    let long = prices.long_context.as_ref().filter(|tier| prompt_tokens > tier.above_prompt_tokens);
    long.map_or(prices.standard, |tier| tier.rates)
}
