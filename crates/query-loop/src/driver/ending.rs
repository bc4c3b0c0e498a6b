//! What a turn's result and its last record get once the machine has finished.

use agent_core::{CancellationToken, End, Entry, Record, TurnEnd, TurnResult};
use tokio::time::Instant;

use super::{Driver, Work};
use crate::machine::Halt;

impl Driver {
    pub(super) async fn end_turn(&mut self, mut result: TurnResult, started: Instant, work: Work) -> TurnResult {
        drop(work.batch);
        let diff = self.list_changes(&mut result).await;
        // The tally is taken from events as the caller gets them.
        self.events.delivered().await;
        let mut tally = std::mem::take(&mut self.handle.steering().tally);
        result.denials.append(&mut tally.subagents_denials);
        result.checks = tally.checks;
        if let Some(first) = result.denials.first().filter(|_| self.machine.settings.fail_on_denial) {
            let (count, tool) = (result.denials.len(), &first.call.name);
            let error = format!("Calls denied: {count}. The first was of {tool}: {}", first.reason);
            fail(&mut result, (End::PermissionDenied, error));
        }
        self.parts.review.iter().for_each(|review| review(&mut result));
        result.duration = started.elapsed();
        result.api_time = work.api_time;
        result.cost = self.cost();

        let mut records = Vec::new();
        if work.has_called_model && self.parts.subagent.is_none() {
            let mut end = TurnEnd::of(&result);
            (end.retries, end.diff) = (tally.retries, diff);
            let reasons = end.denials.iter_mut().map(|denial| &mut denial.reason);
            reasons.chain(&mut end.error).chain(&mut end.diff).for_each(|text| self.parts.secrets.mask_string(text));
            records.push(Record::now(Entry::TurnEnd(Box::new(end))));
        }
        if let Err(error) = self.save(records).await {
            fail(&mut result, Halt::JournalFailed(error.to_string()).explained(false));
        }
        result
    }

    /// Gives the diff, if changes are tracked.
    async fn list_changes(&mut self, result: &mut TurnResult) -> Option<String> {
        result.files_changed = self.machine.history().state().files_changed.iter().cloned().collect();
        // An interrupted turn has a change too.
        let scope = self.scope(CancellationToken::new());
        match self.parts.tracker.as_ref()?.change(&scope).await {
            Ok(change) => change.map(|change| {
                result.files_changed = change.files;
                change.diff
            }),
            Err(error) if result.is_success() => {
                fail(result, (End::PatchFailed, error.into()));
                None
            }
            Err(error) => {
                self.events.notice(error).await;
                None
            }
        }
    }
}

/// A turn that has already failed keeps its first cause.
fn fail(result: &mut TurnResult, (end, error): (End, String)) {
    if result.is_success() {
        (result.end, result.error) = (end, Some(error));
    }
}
