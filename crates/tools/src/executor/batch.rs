//! The calls of one reply: a task for each, and their outcomes in order.
//!
//! Calls are tasks, not futures that `next` polls, so that they go on while the reply streams and never sit
//! unpolled in the event channel's queue while the caller waits in the same queue.

use std::{collections::VecDeque, sync::Arc};

use agent_core::{
    CallOutcome, CancellationToken, ToolContext, ToolOutput, ToolUse, async_trait,
    tool::{ToolBatch, TurnEffect},
};
use tokio::{
    sync::{Semaphore, watch},
    task::JoinHandle,
};

use super::{Parts, call::Call, wording};

/// How far the batch has come, for its calls to wait on.
pub(super) struct Progress {
    /// The reply's calls, once it is on record. Their ids may differ from those of their previews.
    pub(super) committed: Option<Vec<ToolUse>>,
    /// How many outcomes the caller has asked for. It has had all but the last of them.
    pub(super) asked: usize,
    /// Whether an outcome has ended the turn, so that no further call may start.
    pub(super) halted: bool,
    /// The context as the outcomes that the caller has had left it.
    pub(super) context: ToolContext,
}

pub(super) struct Batch {
    parts: Arc<Parts>,
    progress: watch::Sender<Progress>,
    lanes: Arc<Semaphore>,
    pending: VecDeque<Pending>,
    delivered: usize,
}

struct Pending {
    call: ToolUse,
    lets_next_go: CancellationToken,
    task: JoinHandle<CallOutcome>,
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Batch {
    pub(super) fn new(parts: Arc<Parts>, context: ToolContext) -> Self {
        // The limit is the batch's own: a subagent's calls must not wait for the lane that its parent's call holds.
        let lanes = Arc::new(Semaphore::new(parts.concurrency.min(Semaphore::MAX_PERMITS)));
        let progress = watch::Sender::new(Progress { committed: None, asked: 0, halted: false, context });
        Self { parts, progress, lanes, pending: VecDeque::new(), delivered: 0 }
    }

    fn is_committed(&self) -> bool {
        self.progress.borrow().committed.is_some()
    }

    fn push(&mut self, call: ToolUse) {
        let lets_next_go = CancellationToken::new();
        let running = Call {
            parts: self.parts.clone(),
            progress: self.progress.subscribe(),
            lanes: self.lanes.clone(),
            place: self.pending.len(),
            may_go: self.pending.back().map(|before| before.lets_next_go.clone()),
            lets_next_go: lets_next_go.clone(),
        };
        let task = tokio::spawn(running.outcome(call.clone()));
        self.pending.push_back(Pending { call, lets_next_go, task });
    }
}

#[async_trait]
impl ToolBatch for Batch {
    fn preview(&mut self, call: &ToolUse) {
        if !self.is_committed() {
            self.push(call.clone());
        }
    }

    fn commit(&mut self, calls: Vec<ToolUse>) {
        if self.is_committed() {
            return;
        }
        let same = |(seen, call): &(&Pending, &ToolUse)| {
            seen.call.name == call.name && seen.call.input == call.input && seen.call.input_error == call.input_error
        };
        let counted = self.pending.iter().zip(&calls).take_while(same).count();
        self.pending.truncate(counted);
        for (place, call) in calls.iter().enumerate() {
            match self.pending.get_mut(place) {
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
        self.progress.send_modify(|progress| progress.asked = self.delivered + 1);
        // This is the only wait, and the call stays in the queue during it, so the future may be dropped.
        let ended = (&mut first.task).await;
        let call = first.call.clone();
        self.pending.pop_front();
        self.delivered += 1;
        let mut outcome = ended.unwrap_or_else(|error| {
            let text = match error.try_into_panic() {
                Ok(payload) => wording::panic(&call.name, &*payload),
                Err(_) => wording::INTERRUPTED_DURING.to_owned(),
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
    matches!(output.verdict, Some(TurnEffect::GiveUp(_) | TurnEffect::HookStop(_) | TurnEffect::Interrupt))
}
