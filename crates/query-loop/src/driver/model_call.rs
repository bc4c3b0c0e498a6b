//! Sends a request, and starts read-only tool calls while its reply streams.

use std::sync::Arc;

use agent_core::{
    Block, EventKind, FallbackNotice, ModelEvent, Observer, Request, Scope, ToolContext, ToolExecutor, async_trait,
    event::EventSender, tool::ToolBatch,
};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{ActiveTurn, Driver};
use crate::machine::Input;

impl Driver {
    /// Calls the model. Returns `None` if the turn was cancelled first.
    pub(super) async fn call_model(
        &mut self,
        mut request: Request,
        scope: &Scope,
        turn: &mut ActiveTurn,
    ) -> Option<Input> {
        turn.batch = None;
        turn.has_called_model = true;
        request.partial_events = self.components.partial_events;
        let observer = ReplyObserver {
            executor: self.components.executor(),
            context: self.tool_context(scope),
            state: Mutex::default(),
        };
        let started = Instant::now();
        let model = self.model.clone();
        let outcome = self.journal_during(scope.cancel.run_until_cancelled(model.call(request, &observer))).await;
        turn.api_time += started.elapsed();
        let StreamState { batch, fell_back_to, .. } = observer.state.into_inner();
        let outcome = outcome?.map(Box::new);
        turn.batch = batch;
        Some(Input::Replied { outcome, fell_back_to })
    }
}

struct ReplyObserver {
    executor: Arc<dyn ToolExecutor>,
    context: ToolContext,
    state: Mutex<StreamState>,
}

#[derive(Default)]
struct StreamState {
    batch: Option<Box<dyn ToolBatch>>,
    fell_back_to: Option<String>,
    /// Whether the current attempt's reply has begun to arrive.
    has_begun: bool,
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
                ModelEvent::Retrying(_) => (state.batch, state.has_begun) = (None, false),
                ModelEvent::FellBack(FallbackNotice { to, .. }) => {
                    *state = StreamState { fell_back_to: Some(to.clone()), ..StreamState::default() }
                }
                _ => {}
            }
        }
        self.context.scope.events.emit(EventKind::Model(event)).await;
    }
}

/// Reports the charges, retries and fallbacks of a request outside the main loop, and nothing of its reply.
pub(super) struct SideRequestObserver<'a>(pub &'a EventSender);

#[async_trait]
impl Observer for SideRequestObserver<'_> {
    async fn observe(&self, event: ModelEvent) {
        if matches!(event, ModelEvent::Charged(_) | ModelEvent::Retrying(_) | ModelEvent::FellBack(_)) {
            self.0.emit(EventKind::Model(event)).await;
        }
    }
}
