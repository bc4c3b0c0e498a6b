//! Runs the tool calls of one reply, each as a tokio task, and returns their outcomes in call order.
//!
//! Tasks keep running while the reply streams. A future that only `next` polled could also deadlock, by holding a place
//! in the event channel's queue while the caller waits behind it.

use std::{collections::VecDeque, sync::Arc};

use agent_core::{
    CallOutcome, CancellationToken, ToolContext, ToolOutput, ToolUse, async_trait,
    tool::{ToolBatch, TurnEffect},
};
use tokio::{
    sync::{Semaphore, watch},
    task::JoinHandle,
};
use tracing::Instrument;

use super::{ExecutorInner, call::CallTask, messages};

/// The state of the batch, which its calls wait on.
pub(super) struct BatchProgress {
    /// The reply's calls, once the reply is in the journal. Their ids may differ from those of their previews.
    pub(super) committed: Option<Vec<ToolUse>>,
    /// Whether an outcome has ended the turn, so that no further call may start.
    pub(super) halted: bool,
    /// The tool context, with the changes of every delivered outcome applied.
    pub(super) context: ToolContext,
}

pub(super) struct Batch {
    executor: Arc<ExecutorInner>,
    progress: watch::Sender<BatchProgress>,
    permits: Arc<Semaphore>,
    pending: VecDeque<PendingCall>,
}

struct PendingCall {
    call: ToolUse,
    next_may_start: CancellationToken,
    is_requested: CancellationToken,
    task: JoinHandle<CallOutcome>,
}

impl Drop for PendingCall {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Batch {
    pub(super) fn new(executor: Arc<ExecutorInner>, context: ToolContext) -> Self {
        // Each batch has its own semaphore, so that a subagent's calls never wait for the permit that its parent holds.
        let permits = Arc::new(Semaphore::new(executor.concurrency.min(Semaphore::MAX_PERMITS)));
        let progress = watch::Sender::new(BatchProgress { committed: None, halted: false, context });
        Self { executor, progress, permits, pending: VecDeque::new() }
    }

    fn is_committed(&self) -> bool {
        self.progress.borrow().committed.is_some()
    }

    fn push(&mut self, call: ToolUse) {
        let (next_may_start, is_requested) = (CancellationToken::new(), CancellationToken::new());
        let running = CallTask {
            executor: self.executor.clone(),
            progress: self.progress.subscribe(),
            permits: self.permits.clone(),
            index: self.pending.len(),
            may_start: self.pending.back().map(|before| before.next_may_start.clone()),
            next_may_start: next_may_start.clone(),
            is_requested: is_requested.clone(),
        };
        let span = tracing::info_span!("tool_call", tool = call.name, id = call.id);
        let task = tokio::spawn(running.outcome(call.clone()).instrument(span));
        self.pending.push_back(PendingCall { call, next_may_start, is_requested, task });
    }
}

#[async_trait]
impl ToolBatch for Batch {
    fn preview(&mut self, call: &ToolUse) {
        if !self.is_committed() {
            self.push(call.clone().unwrapped());
        }
    }

    fn commit(&mut self, calls: Vec<ToolUse>) {
        if self.is_committed() {
            return;
        }
        let calls: Vec<_> = calls.into_iter().map(ToolUse::unwrapped).collect();
        let same = |(seen, call): &(&PendingCall, &ToolUse)| {
            seen.call.name == call.name && seen.call.input == call.input && seen.call.input_error == call.input_error
        };
        let counted = self.pending.iter().zip(&calls).take_while(same).count();
        self.pending.truncate(counted);
        for (index, call) in calls.iter().enumerate() {
            match self.pending.get_mut(index) {
                Some(seen) => seen.call = call.clone(),
                None => self.push(call.clone()),
            }
        }
        self.progress.send_modify(|progress| progress.committed = Some(calls));
    }

    async fn next(&mut self) -> Option<CallOutcome> {
        if !self.is_committed() {
            return None;
        }
        let first = self.pending.front_mut()?;
        first.is_requested.cancel();
        // Cancel safe: this is the only await, and the call stays in the queue until it is over.
        let ended = (&mut first.task).await;
        let call = first.call.clone();
        self.pending.pop_front();
        let mut outcome = ended.unwrap_or_else(|error| {
            let text = match error.try_into_panic() {
                Ok(payload) => messages::panic(&call.name, &*payload),
                Err(_) => messages::INTERRUPTED_DURING.to_owned(),
            };
            CallOutcome::new(call.clone(), ToolOutput::error(text))
        });
        outcome.call = call;
        self.progress.send_modify(|progress| {
            progress.context.apply(&outcome.output.changes);
            progress.halted |= ends_turn(&outcome.output);
        });
        Some(outcome)
    }
}

pub(super) fn ends_turn(output: &ToolOutput) -> bool {
    matches!(output.effect, Some(TurnEffect::GiveUp(_) | TurnEffect::HookStop(_) | TurnEffect::Interrupt))
}
