//! Cleans up after a turn, and collects the report from which the machine makes its result.

use std::time::Duration;

use agent_core::{CancellationToken, End, EndClass, Timestamp, permission::PermissionUpdate};
use tokio::time::Instant;

use super::{ActiveTurn, Driver};
use crate::machine::TurnReport;

const SUBAGENT_GRACE: Duration = Duration::from_secs(3);

impl Driver {
    pub(super) async fn clean_up(&mut self, end: &End, started: Timestamp, turn: &mut ActiveTurn) -> TurnReport {
        let is_success = end.class() == EndClass::Success;
        let stopped = turn.cancel.is_cancelled().then(|| *turn.cancelled_at.get_or_init(Instant::now));
        let mut stop = turn.cancel.clone();
        if !is_success && stopped.is_none() {
            // The turn's token is cancelled below, so a later interrupt needs a new one.
            stop = CancellationToken::new();
            self.handle.steering().turn = stop.clone();
        }
        // A failed turn may have running subagents. Wait for them to end, so that the result has their cost.
        if !is_success {
            turn.cancel.cancel();
            let _ = tokio::time::timeout(SUBAGENT_GRACE, turn.subagents_ended.notified()).await;
        }
        // A policy that cannot be changed has no rules to drop.
        let _ = self.handle.update_policy(&PermissionUpdate::EndTurn);
        turn.batch = None;
        self.stop_processes().await;

        let change = self.final_change(&stop, stopped).await;
        let stats = std::mem::take(&mut *self.stats.lock());
        let found_changes = match self.components.tree.as_ref().filter(|_| is_success && stats.needs_disk_scan()) {
            Some(tree) => turn.cancel.run_until_cancelled(tree.changed_since(started)).await == Some(true),
            None => false,
        };
        TurnReport {
            prompt_id: turn.prompt_id,
            duration: turn.started.elapsed(),
            api_time: turn.api_time,
            cost: self.cost(),
            review: self.components.review.as_ref().and_then(|review| review(end)),
            stats,
            change,
            found_changes,
        }
    }

    pub(super) async fn stop_processes(&self) {
        if let Some(tree) = &self.components.tree {
            tree.stop_processes().await;
        }
    }
}
