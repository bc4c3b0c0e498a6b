//! The journal's one writer. Every record comes from the machine, so history and the journal always agree.

use std::{io, pin::pin};

use agent_core::{CostReport, Id, Record, StateChange, Timestamp, turn::NextWriter};

use super::Driver;

impl Driver {
    /// Appends the records, what the change tracker has added, and the meter's totals if they have changed.
    pub(super) async fn commit(&mut self, mut records: Vec<Record>) -> io::Result<()> {
        // Until the conversation has begun, there is no session to hold the work.
        if let Some(tracker) = self.components.tracker.as_ref().filter(|_| self.machine.history().prefix().is_some()) {
            for work in tracker.records(self.machine.history().state().work.len()) {
                records.extend(self.machine.record_state(StateChange::Work(work), Timestamp::now()));
            }
        }
        let cost = self.cost();
        if self.components.meter.is_some() && cost != *self.machine.history().cost() {
            records.extend(self.machine.record_cost(cost, Timestamp::now()));
        }
        let Some(journal) = &self.components.journal else { return Ok(()) };
        let records = [std::mem::take(&mut self.unsaved), records].into_iter().flatten().collect::<Vec<_>>();
        if records.is_empty() {
            return Ok(());
        }
        journal.append(&records).await.inspect_err(|_| self.unsaved = records)
    }

    pub(super) async fn sync(&mut self) -> io::Result<()> {
        self.commit(Vec::new()).await?;
        match &self.components.journal {
            Some(journal) => journal.sync().await,
            None => Ok(()),
        }
    }

    /// Closes the current session, and starts an empty one.
    pub(super) async fn start_over(&mut self, session_id: Id) -> io::Result<()> {
        self.commit(Vec::new()).await?;
        if let Some(journal) = &self.components.journal {
            journal.start_over(session_id).await?;
        }
        self.machine.start_over(session_id);
        self.cleared_cost = self.metered();
        Ok(())
    }

    /// Writes a record to a cleared session. An empty one cannot be resumed, so `--continue` would pick the old one.
    pub(super) async fn commit_first_record(&mut self) -> io::Result<()> {
        let records = self.machine.record_cost(CostReport::default(), Timestamp::now());
        self.commit(records).await
    }

    /// Awaits `work`, and meanwhile saves what must survive a kill: subagents' cost and edits, and open permission
    /// prompts.
    pub(super) async fn journal_during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let (mut work, charged, writes) = (pin!(work), self.subagent_charged.clone(), self.writes.clone());
        loop {
            tokio::select! {
                biased;
                outcome = &mut work => return outcome,
                // Records that the journal refuses are kept, and the next step reports the error.
                () = charged.notified() => drop(self.commit(Vec::new()).await),
                () = writes.by_subagent.notified(), if self.writer == NextWriter::Session => {
                    let cancel = self.handle.steering().turn.clone();
                    self.checkpoint(NextWriter::Session, &self.scope(cancel)).await;
                    let _ = self.commit(Vec::new()).await;
                }
                Some((change, reply)) = self.state_requests.recv() => if !reply.is_closed() {
                    let records = self.machine.record_state(change, Timestamp::now());
                    let _ = reply.send(self.commit(records).await);
                },
            }
        }
    }
}
