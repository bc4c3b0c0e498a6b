//! One session's share of a meter that has served several.

use agent_core::{CostReport, Tokens};

/// What was added to `earlier` to make `now`.
pub(super) fn since(mut now: CostReport, earlier: &CostReport) -> CostReport {
    now.api_time = now.api_time.saturating_sub(earlier.api_time);
    now.models.retain(|model, totals| {
        let Some(before) = earlier.models.get(model) else { return true };
        let less = |class: fn(&Tokens) -> u64| class(&totals.tokens).saturating_sub(class(&before.tokens));
        totals.tokens = Tokens {
            input: less(|tokens| tokens.input),
            output: less(|tokens| tokens.output),
            cache_read: less(|tokens| tokens.cache_read),
            cache_write_5m: less(|tokens| tokens.cache_write_5m),
            cache_write_1h: less(|tokens| tokens.cache_write_1h),
            web_searches: less(|tokens| tokens.web_searches),
        };
        totals.cost = totals.cost.zip(before.cost).map(|(now, before)| now - before);
        totals.tokens != Tokens::default()
    });
    now
}
