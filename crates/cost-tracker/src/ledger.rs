//! Totals per model.

use std::{sync::Arc, time::Duration};

use agent_core::{Charge, CostMeter, CostReport, ModelFacts, cost::ModelTotals};
use parking_lot::Mutex;

/// The totals of a conversation and all that it started. Clones add to the same totals.
#[derive(Clone, Debug, Default)]
pub struct Ledger(Arc<Mutex<CostReport>>);

impl Ledger {
    /// Adds a charge on the model with these facts.
    pub fn record(&self, charge: &Charge, facts: &ModelFacts) {
        let mut share = ModelTotals::default();
        (share.tokens, share.cost, share.estimated) = (charge.tokens, charge.cost, charge.estimated);
        (share.context_window, share.max_output) = (facts.context_window, facts.max_output);
        add(&mut self.0.lock(), &charge.model, &share);
    }

    /// Adds time spent in an attempt.
    pub(crate) fn record_time(&self, time: Duration) {
        let mut report = self.0.lock();
        report.api_time = report.api_time.saturating_add(time);
    }
}

impl CostMeter for Ledger {
    fn report(&self) -> CostReport {
        self.0.lock().clone()
    }

    fn restore(&self, earlier: &CostReport) {
        self.record_time(earlier.api_time);
        let mut report = self.0.lock();
        for (model, share) in &earlier.models {
            add(&mut report, model, share);
        }
    }
}

fn add(report: &mut CostReport, model: &str, share: &ModelTotals) {
    let Some(totals) = report.models.get_mut(model) else {
        report.models.insert(model.to_owned(), share.clone());
        return;
    };
    totals.tokens += share.tokens;
    totals.estimated |= share.estimated;
    totals.cost = totals.cost.zip(share.cost).map(|(sum, more)| sum + more);
    (totals.context_window, totals.max_output) = (share.context_window, share.max_output);
}
