//! Ends a turn's work, and collects the facts from which the machine makes its result.

use std::time::Duration;

use agent_core::{CancellationToken, End, EndClass, Timestamp, permission::PermissionUpdate};
use tokio::time::Instant;

use super::{Driver, Work};
use crate::machine::TurnFacts;

const SUBAGENTS_END_WITHIN: Duration = Duration::from_secs(3);

impl Driver {
    pub(super) async fn conclude(&mut self, end: &End, started: Timestamp, work: &mut Work) -> TurnFacts {
        let is_success = end.class() == EndClass::Success;
        let stopped = work.cancel.is_cancelled().then(|| *work.cancelled_at.get_or_init(Instant::now));
        let mut stop = work.cancel.clone();
        if !is_success && stopped.is_none() {
            // The turn's token is about to fire, so an interrupt needs another to be heard.
            stop = CancellationToken::new();
            self.handle.steering().turn = stop.clone();
        }
        // Only a turn that succeeds has waited for its subagents. What they have spent belongs in this result.
        if !is_success {
            work.cancel.cancel();
            let _ = tokio::time::timeout(SUBAGENTS_END_WITHIN, work.subagents_ended.notified()).await;
        }
        // A policy that cannot be changed has no rules to drop.
        let _ = self.handle.update_policy(&PermissionUpdate::EndTurn);
        work.batch = None;
        self.stop_processes().await;

        let change = self.final_change(&stop, stopped).await;
        let tally = std::mem::take(&mut *self.tally.lock());
        let found_changes = match self.parts.tree.as_ref().filter(|_| is_success && tally.needs_search()) {
            Some(tree) => work.cancel.run_until_cancelled(tree.changed_since(started)).await == Some(true),
            None => false,
        };
        TurnFacts {
            prompt_id: work.prompt_id,
            duration: work.started.elapsed(),
            api_time: work.api_time,
            cost: self.cost(),
            review: self.parts.review.as_ref().and_then(|review| review(end)),
            tally,
            change,
            found_changes,
        }
    }

    pub(super) async fn stop_processes(&self) {
        if let Some(tree) = &self.parts.tree {
            tree.stop_processes().await;
        }
    }
}
