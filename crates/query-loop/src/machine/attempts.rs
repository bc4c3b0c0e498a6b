//! What the machine decides and records between attempts.

use agent_core::{
    End, Money, Record, Timestamp,
    attempts::{AttemptResult, Attempts},
};

use super::{Machine, NewEntry};

/// Whether an end is the attempt's own failure, so that another may do better. An outage, an interrupt or a fault of the
/// host is not: the run then stays in its attempt, and can be resumed there.
pub(crate) fn is_own_failure(end: &End) -> bool {
    use End::*;
    matches!(
        end,
        CheckFailed
            | GaveUp
            | Refusal
            | EmptyReplies
            | MaxOutputTokens
            | RunawayLoop
            | StructuredOutputExhausted
            | PermissionDenied
            | MaxRounds
            | BlockingLimit
            | PromptTooLong
    )
}

/// What a new attempt is told of the one before it.
pub(crate) fn note_after(failure: &AttemptResult) -> String {
    format!(
        "An earlier attempt at this task failed, and its changes to files have been taken back. Ignored files, such as \
         installed dependencies, are as it left them. It ended like this:\n{}",
        failure.error.as_ref().unwrap_or(&failure.reason)
    )
}

impl Machine {
    /// The fraction of the money left that this attempt may spend. Attempts are weighed by the price of their models'
    /// output, so that each can afford about as many tokens.
    pub(crate) fn budget_fraction(&self, attempts: &Attempts, number: usize) -> f64 {
        let price = |model: &Option<String>| {
            let facts = self.catalog.facts(model.as_ref().unwrap_or(&self.settings.model));
            Some(facts.prices.as_ref()?.standard.output)
        };
        let left = attempts.models().get(number - 1..).unwrap_or_default();
        let total = left.iter().map(price).sum::<Option<Money>>().filter(|total| *total > Money::ZERO);
        match left.first().and_then(price).zip(total) {
            Some((own, total)) => own.dollars() / total.dollars(),
            None => 1.0 / left.len().max(1) as f64,
        }
    }

    /// Records entries between turns. The driver stores the returned records.
    pub(crate) fn record_entries(&mut self, entries: Vec<NewEntry>, now: Timestamp) -> Vec<Record> {
        self.now = now;
        self.add(entries);
        std::mem::take(&mut self.records)
    }
}
