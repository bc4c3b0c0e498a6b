//! When the change tracker looks at the tree.

use std::{
    pin::pin,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use agent_core::{
    Attachment, CancellationToken, Event, EventKind, Scope,
    turn::{NextWriter, TreeChange},
};
use tokio::{sync::Notify, time::Instant};

use super::Driver;
use crate::machine::Addition;

/// How long after an interrupt the change may take. The SDKs kill five seconds after their SIGTERM.
const AFTER_INTERRUPT: Duration = Duration::from_secs(3);
/// What it gets even if ending the turn's work has used that up.
const AT_LEAST: Duration = Duration::from_millis(500);

/// Whether anything could have changed a file since the last checkpoint.
#[derive(Default)]
pub(super) struct Writes {
    happened: AtomicBool,
    /// A subagent's round ends while the main conversation waits, and must outlive a kill as well.
    pub by_subagent: Notify,
}

impl Writes {
    pub(super) fn see(&self, event: &Event) {
        if matches!(&event.kind, EventKind::ToolFinished(outcome) if outcome.may_have_written) {
            self.note();
            if event.parent_call.is_some() {
                self.by_subagent.notify_one();
            }
        }
    }

    pub(super) fn note(&self) {
        self.happened.store(true, Ordering::Relaxed);
    }
}

impl Driver {
    /// Gives what the model must know of the work that was put back.
    pub(super) async fn begin_tracking(&mut self, scope: &Scope) -> Result<Option<Addition>, String> {
        let Some(tracker) = &self.parts.tracker else { return Ok(None) };
        self.writer = NextWriter::Session;
        let note = tracker.begin(self.machine.history().state(), scope).await?;
        Ok(note.map(|note| Attachment::rules(note).into()))
    }

    /// Has the tracker take in the changes so far, unless there can be none. The next commit stores them.
    pub(super) async fn checkpoint(&mut self, next: NextWriter, scope: &Scope) {
        let Some(tracker) = &self.parts.tracker else { return };
        let is_running_tasks = !self.machine.history().state().background_tasks.is_empty();
        let may_have_changed = self.writes.happened.swap(false, Ordering::Relaxed) || is_running_tasks;
        if std::mem::replace(&mut self.writer, next) != next || may_have_changed {
            scope.cancel.run_until_cancelled(tracker.checkpoint(next, scope)).await;
        }
    }

    /// The whole change of a turn that has ended. Once `stop` has fired, or fired at `stopped`, its time is limited.
    pub(super) async fn final_change(
        &mut self,
        stop: &CancellationToken,
        stopped: Option<Instant>,
    ) -> Result<Option<TreeChange>, String> {
        let Some(tracker) = self.parts.tracker.clone() else { return Ok(None) };
        let (scope, began) = (self.scope(CancellationToken::new()), Instant::now());
        let (deadline, extra) = (self.parts.deadline.map(Instant::from_std), self.parts.time_after_deadline);
        let limit = async {
            let interrupted = async {
                stop.cancelled().await;
                let at = stopped.unwrap_or_else(Instant::now);
                // The deadline fires the turn's token too.
                if deadline.is_some_and(|deadline| at >= deadline) {
                    std::future::pending::<()>().await;
                }
                tokio::time::sleep_until(at + AFTER_INTERRUPT).await;
            };
            match deadline {
                Some(deadline) => {
                    drop(tokio::time::timeout_at(deadline + extra.max(AFTER_INTERRUPT), interrupted).await)
                }
                None => interrupted.await,
            }
            tokio::time::sleep_until(began + AT_LEAST).await;
            scope.cancel.cancel();
        };
        let mut change = pin!(async {
            self.checkpoint(NextWriter::Nobody, &scope).await;
            // A kill while the patch is made must not cost the work. The turn's last step reports a failure.
            let _ = self.commit(Vec::new()).await;
            tracker.change(stop.is_cancelled(), &scope).await.map_err(String::from)
        });
        tokio::select! {
            change = &mut change => change,
            () = limit => change.await,
        }
    }
}
