//! Sends a request, and starts read-only tool calls while its reply streams.

use std::sync::Arc;

use agent_core::{
    Block, EventKind, FallbackNotice, ModelEvent, Observer, Request, Scope, ToolContext, ToolExecutor, async_trait,
    event::EventSender, tool::ToolBatch,
};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{ActiveTurn, Driver, deadline, partial_reply::PartialReply};
use crate::machine::{Halt, Input};

impl Driver {
    /// Calls the model. Returns `None` if the turn was interrupted first.
    pub(super) async fn call_model(
        &mut self,
        mut request: Request,
        scope: &Scope,
        turn: &mut ActiveTurn,
    ) -> Option<Input> {
        turn.batch = None;
        turn.has_called_model = true;
        if turn.work.is_cancelled() {
            turn.work = turn.cancel.child_token();
        }
        request.partial_events = self.components.partial_events || self.components.deadline.is_some();
        let observer = ReplyObserver {
            executor: self.components.executor(),
            context: self.tool_context(&self.scope(turn.work.clone())),
            reports_partial_events: self.components.partial_events,
            state: Mutex::default(),
        };
        let (started, model, asked) = (Instant::now(), self.model.clone(), request.model.clone());
        let end_of_work = self.end_of_work().filter(|_| !self.machine.is_last_call());
        let too_slow = async {
            deadline::reach(end_of_work).await;
            // A reply that has begun may be the answer, so it gets all the time that there is.
            if observer.state.lock().partial.has_output {
                std::future::pending::<()>().await;
            }
        };
        let reply = async {
            tokio::select! {
                biased;
                outcome = scope.cancel.run_until_cancelled(model.call(request, &observer)) => outcome,
                () = too_slow => None,
            }
        };
        let outcome = self.journal_during(reply).await;
        turn.api_time += started.elapsed();
        let StreamState { batch, fell_back_to, partial, .. } = observer.state.into_inner();
        let Some(outcome) = outcome else {
            let is_late = !scope.cancel.is_cancelled() || self.halt_cause() == Halt::Timeout;
            return is_late
                .then(|| Input::ReplyStopped(partial.into_reply(fell_back_to.unwrap_or(asked)).map(Box::new)));
        };
        turn.batch = batch;
        Some(Input::Replied { outcome: outcome.map(Box::new), fell_back_to })
    }
}

struct ReplyObserver {
    executor: Arc<dyn ToolExecutor>,
    context: ToolContext,
    reports_partial_events: bool,
    state: Mutex<StreamState>,
}

#[derive(Default)]
struct StreamState {
    batch: Option<Box<dyn ToolBatch>>,
    fell_back_to: Option<String>,
    /// Whether the current attempt's reply has begun to arrive.
    has_begun: bool,
    partial: PartialReply,
}

#[async_trait]
impl Observer for ReplyObserver {
    async fn observe(&self, event: ModelEvent) {
        {
            let mut state = self.state.lock();
            match &event {
                ModelEvent::Block(Block::ToolUse(call)) => {
                    return state.batch.get_or_insert_with(|| self.executor.begin(self.context.clone())).preview(call);
                }
                // The first usage tells the caller when the reply began.
                ModelEvent::Usage(_) if !state.has_begun => state.has_begun = true,
                // The caller gets blocks and usage later, with the complete reply.
                ModelEvent::Block(_) | ModelEvent::Usage(_) => return,
                ModelEvent::Partial(event) => {
                    state.partial.add(event);
                    if !self.reports_partial_events {
                        return;
                    }
                }
                ModelEvent::Retrying(_) => {
                    *state = StreamState { fell_back_to: state.fell_back_to.take(), ..StreamState::default() }
                }
                ModelEvent::FellBack(FallbackNotice { to, .. }) => {
                    *state = StreamState { fell_back_to: Some(to.clone()), ..StreamState::default() }
                }
                _ => {}
            }
        }
        self.context.scope.events.emit(event_kind(event)).await;
    }
}

/// Reports the charges, retries and fallbacks of a request outside the main loop, and nothing of its reply.
pub(super) struct SideRequestObserver<'a>(pub &'a EventSender);

#[async_trait]
impl Observer for SideRequestObserver<'_> {
    async fn observe(&self, event: ModelEvent) {
        if matches!(
            event,
            ModelEvent::Charged(_) | ModelEvent::Retrying(_) | ModelEvent::FellBack(_) | ModelEvent::Notice(_)
        ) {
            self.0.emit(event_kind(event)).await;
        }
    }
}

fn event_kind(event: ModelEvent) -> EventKind {
    match event {
        ModelEvent::Notice(text) => EventKind::Notice(text),
        event => EventKind::Model(event),
    }
}
