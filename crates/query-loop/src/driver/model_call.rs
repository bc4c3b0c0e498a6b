//! A request, and the calls that start while its reply streams.

use std::sync::Arc;

use agent_core::{
    Block, EventKind, FallbackNotice, ModelEvent, Observer, Request, Scope, ToolContext, ToolExecutor, async_trait,
    event::EventSender, tool::ToolBatch,
};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Driver, Work};
use crate::machine::Input;

impl Driver {
    /// `None` if the turn was cancelled first.
    pub(super) async fn call_model(&mut self, mut request: Request, scope: &Scope, work: &mut Work) -> Option<Input> {
        work.batch = None;
        work.has_called_model = true;
        request.partial_events = self.parts.partial_events;
        let streaming = Streaming {
            executor: self.parts.executor.clone(),
            context: self.tool_context(scope),
            seen: Mutex::default(),
        };
        let started = Instant::now();
        let model = self.parts.model.clone();
        let outcome = self.recording_during(scope.cancel.run_until_cancelled(model.call(request, &streaming))).await;
        work.api_time += started.elapsed();
        let Seen { batch, fell_back_to } = streaming.seen.into_inner();
        let outcome = outcome?.map(Box::new);
        work.batch = batch;
        Some(Input::Replied { outcome, fell_back_to })
    }
}

struct Streaming {
    executor: Arc<dyn ToolExecutor>,
    context: ToolContext,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    batch: Option<Box<dyn ToolBatch>>,
    fell_back_to: Option<String>,
}

#[async_trait]
impl Observer for Streaming {
    async fn observe(&self, event: ModelEvent) {
        {
            let mut seen = self.seen.lock();
            match &event {
                ModelEvent::Block(Block::ToolUse(call)) => {
                    return seen.batch.get_or_insert_with(|| self.executor.begin(self.context.clone())).preview(call);
                }
                // The caller gets whole messages only once their reply is complete.
                ModelEvent::Block(_) | ModelEvent::Usage(_) => return,
                ModelEvent::Retrying(_) => seen.batch = None,
                ModelEvent::FellBack(FallbackNotice { to, .. }) => {
                    *seen = Seen { batch: None, fell_back_to: Some(to.clone()) }
                }
                _ => {}
            }
        }
        self.context.scope.events.emit(EventKind::Model(event)).await;
    }
}

/// Reports what a request outside the main loop costs and suffers, and nothing of its reply.
pub(super) struct CostsOnly<'a>(pub &'a EventSender);

#[async_trait]
impl Observer for CostsOnly<'_> {
    async fn observe(&self, event: ModelEvent) {
        if matches!(event, ModelEvent::Charged(_) | ModelEvent::Retrying(_) | ModelEvent::FellBack(_)) {
            self.0.emit(EventKind::Model(event)).await;
        }
    }
}
