//! Money, token counts and totals.

mod money;
mod usage;

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

pub use money::Money;
pub use usage::{ServerWork, Tokens, Usage};

/// Keeps the totals of a conversation and of all that it started.
pub trait CostMeter: Send + Sync {
    /// The totals so far.
    fn report(&self) -> CostReport;

    /// Adds what an earlier invocation spent. It counts in the totals, but not against this one's budget.
    fn restore(&self, earlier: &CostReport);
}

/// What one attempt cost on one model.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Charge {
    /// The model.
    pub model: String,
    /// What it used.
    pub tokens: Tokens,
    /// The price, if known.
    pub cost: Option<Money>,
    /// Whether the attempt broke off, so that the counts are a cautious guess.
    pub estimated: bool,
}

impl Charge {
    /// A charge whose counts the server gave.
    pub fn new(model: impl Into<String>, tokens: Tokens, cost: Option<Money>) -> Self {
        Self { model: model.into(), tokens, cost, estimated: false }
    }
}

/// Totals per model.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct CostReport {
    /// Each model's share, by name.
    pub models: BTreeMap<String, ModelTotals>,
    /// Time spent in attempts.
    pub api_time: Duration,
}

/// One model's share of a [`CostReport`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ModelTotals {
    /// What it used.
    pub tokens: Tokens,
    /// What that cost; `None` if any of it had no price.
    pub cost: Option<Money>,
    /// Its window.
    pub context_window: u64,
    /// Its highest `max_tokens`.
    pub max_output: u64,
}

impl CostReport {
    /// The sum; `None` if any model's price is unknown.
    pub fn total(&self) -> Option<Money> {
        self.models.values().map(|totals| totals.cost).sum()
    }
}
