//! One session's share of a meter that has served several.

use agent_core::{CostReport, Tokens};

/// What was added to `earlier` to make `now`.
pub(super) fn since(mut now: CostReport, earlier: &CostReport) -> CostReport {
    now.api_time = now.api_time.saturating_sub(earlier.api_time);
    now.models.retain(|model, totals| {
        let Some(before) = earlier.models.get(model) else { return true };
        totals.tokens = totals.tokens.saturating_sub(before.tokens);
        totals.cost = totals.cost.zip(before.cost).map(|(now, before)| now - before);
        totals.tokens != Tokens::default()
    });
    now
}
