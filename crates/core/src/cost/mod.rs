//! Money, token counts and totals.

mod money;
mod usage;

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

pub use money::Money;
pub use usage::{ServerWork, Tokens, Usage};

/// Keeps the cost totals of a conversation, including its subagents and side requests.
pub trait CostMeter: Send + Sync {
    /// The totals so far.
    fn report(&self) -> CostReport;

    /// Adds what an earlier run spent. It counts in the totals, but not against this run's budget.
    fn restore(&self, earlier: &CostReport);
}

/// What one attempt at a request cost on one model.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Charge {
    /// The model that is billed.
    pub model: String,
    /// The tokens that the attempt used.
    pub tokens: Tokens,
    /// The attempt's cost, if the model's prices are known.
    pub cost: Option<Money>,
    /// Whether the counts are a cautious estimate, as for an attempt that broke off.
    pub estimated: bool,
}

impl Charge {
    /// A charge whose counts the server gave.
    pub fn new(model: impl Into<String>, tokens: Tokens, cost: Option<Money>) -> Self {
        Self { model: model.into(), tokens, cost, estimated: false }
    }
}

/// The tokens and cost of a conversation, for each model.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct CostReport {
    /// Each model's share, by name.
    pub models: BTreeMap<String, ModelTotals>,
    /// The time spent waiting for models.
    pub api_time: Duration,
}

/// One model's share of a [`CostReport`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ModelTotals {
    /// The tokens that the model used.
    pub tokens: Tokens,
    /// The cost of the model's tokens; `None` if any of them had no price.
    pub cost: Option<Money>,
    /// Whether any of the counts is a cautious estimate, so that the invoice may be lower.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub estimated: bool,
    /// The model's context window, in tokens.
    pub context_window: u64,
    /// The model's highest `max_tokens`.
    pub max_output: u64,
}

impl CostReport {
    /// Whether any model's share is [estimated](ModelTotals::estimated).
    pub fn is_estimate(&self) -> bool {
        self.models.values().any(|totals| totals.estimated)
    }

    /// The cost over all models; `None` if any model's price is unknown.
    pub fn total(&self) -> Option<Money> {
        self.models.values().map(|totals| totals.cost).sum()
    }
}
