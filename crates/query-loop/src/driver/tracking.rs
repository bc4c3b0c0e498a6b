//! Decides when the change tracker takes a checkpoint, and how long it gets at the end of a turn.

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
use crate::machine::NewEntry;

/// How long the tracker gets after an interrupt. The SDKs kill five seconds after their SIGTERM.
const TIME_AFTER_INTERRUPT: Duration = Duration::from_secs(3);
/// How long the tracker gets even if the turn's clean-up has used up its time.
const MIN_TIME: Duration = Duration::from_millis(500);

/// Tracks whether anything could have changed a file since the last checkpoint.
#[derive(Default)]
pub(super) struct WriteWatcher {
    happened: AtomicBool,
    /// Signals a subagent's write, which must be saved while the main conversation is still waiting for it.
    pub by_subagent: Notify,
}

impl WriteWatcher {
    pub(super) fn observe(&self, event: &Event) {
        if matches!(&event.kind, EventKind::ToolFinished(outcome) if outcome.may_have_written) {
            self.mark();
            if event.parent_call.is_some() {
                self.by_subagent.notify_one();
            }
        }
    }

    pub(super) fn mark(&self) {
        self.happened.store(true, Ordering::Relaxed);
    }
}

impl Driver {
    /// Starts the tracker, and returns its note to the model about the changes that it restored.
    pub(super) async fn begin_tracking(&mut self, scope: &Scope) -> Result<Option<NewEntry>, String> {
        let Some(tracker) = &self.components.tracker else { return Ok(None) };
        self.writer = NextWriter::Session;
        let note = tracker.begin(self.machine.history().state(), scope).await?;
        Ok(note.map(|note| Attachment::rules(note).into()))
    }

    /// Takes a checkpoint, unless no file can have changed. The next commit stores it.
    pub(super) async fn checkpoint(&mut self, next: NextWriter, scope: &Scope) {
        let Some(tracker) = &self.components.tracker else { return };
        let is_running_tasks = !self.machine.history().state().background_tasks.is_empty();
        let may_have_changed = self.writes.happened.swap(false, Ordering::Relaxed) || is_running_tasks;
        if std::mem::replace(&mut self.writer, next) != next || may_have_changed {
            scope.cancel.run_until_cancelled(tracker.checkpoint(next, scope)).await;
        }
    }

    /// The whole change at the end of a turn. The tracker's time is limited from `stopped`, or from when `stop` is
    /// cancelled.
    pub(super) async fn final_change(
        &mut self,
        stop: &CancellationToken,
        stopped: Option<Instant>,
    ) -> Option<Result<TreeChange, String>> {
        let tracker = self.components.tracker.clone()?;
        let (scope, began) = (self.scope(CancellationToken::new()), Instant::now());
        let (deadline, extra) = (self.components.deadline.map(Instant::from_std), self.components.time_after_deadline);
        let limit = async {
            let interrupted = async {
                stop.cancelled().await;
                let at = stopped.unwrap_or_else(Instant::now);
                // The deadline cancels the turn's token too, but has its own time limit below.
                if deadline.is_some_and(|deadline| at >= deadline) {
                    std::future::pending::<()>().await;
                }
                tokio::time::sleep_until(at + TIME_AFTER_INTERRUPT).await;
            };
            match deadline {
                Some(deadline) => {
                    drop(tokio::time::timeout_at(deadline + extra.max(TIME_AFTER_INTERRUPT), interrupted).await)
                }
                None => interrupted.await,
            }
            tokio::time::sleep_until(began + MIN_TIME).await;
            scope.cancel.cancel();
        };
        let mut change = pin!(async {
            self.checkpoint(NextWriter::Nobody, &scope).await;
            // Saved first, so that a kill while the patch is made loses nothing. The final sync reports an error.
            let _ = self.commit(Vec::new()).await;
            tracker.change(stop.is_cancelled(), &scope).await.map_err(String::from).transpose()
        });
        tokio::select! {
            change = &mut change => change,
            () = limit => change.await,
        }
    }
}
