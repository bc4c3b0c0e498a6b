use std::{
    collections::HashSet,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use agent_core::{CancellationToken, Event, EventKind, Secrets, TurnResult};
use futures_util::{Stream, StreamExt, future::BoxFuture};
use tokio::sync::{Notify, mpsc::Receiver};

use crate::{Prompt, driver::Driver};

/// A running turn: a stream of events whose last is the one [`EventKind::Finished`] without a parent call.
#[must_use = "a turn runs only while its events are read"]
#[derive(derive_more::Debug)]
#[debug("Turn")]
pub struct Turn<'a> {
    progress: Progress<'a>,
    receiver: &'a mut Receiver<Event>,
    cancel: CancellationToken,
    secrets: Secrets,
    /// The subagents whose start has been reported, and whose end has not.
    subagents: HashSet<String>,
    /// Tells the driver that a cancelled turn's subagents have all ended.
    subagents_ended: Arc<Notify>,
}

enum Progress<'a> {
    Running(BoxFuture<'a, TurnResult>),
    /// The turn has its result, which follows the events that are still in the channel.
    Ended(Box<TurnResult>),
    /// The stream has yielded this, its last event.
    Reported(Box<Event>),
}

impl<'a> Turn<'a> {
    pub(crate) fn start(driver: &'a mut Driver, receiver: &'a mut Receiver<Event>, prompt: Prompt) -> Self {
        let (cancel, subagents_ended) = (CancellationToken::new(), Arc::<Notify>::default());
        driver.handle.steering().turn = cancel.clone();
        driver.handle.steering().suspended = false;
        driver.handle.steering().was_interrupted = false;
        Self {
            receiver,
            secrets: driver.secrets().clone(),
            subagents: HashSet::new(),
            progress: Progress::Running(Box::pin(driver.run_attempts(prompt, cancel.clone(), subagents_ended.clone()))),
            cancel,
            subagents_ended,
        }
    }

    /// The next event, or `None` after the last. Safe to cancel.
    pub async fn next_event(&mut self) -> Option<Event> {
        self.next().await
    }

    /// Runs the turn to its end, skipping its other events, and returns its result, even if that was already read.
    pub async fn result(mut self) -> TurnResult {
        loop {
            if let Progress::Reported(event) = &self.progress
                && let Some(result) = event.turn_result()
            {
                return result.clone();
            }
            self.next().await;
        }
    }

    fn yield_event(&mut self, event: Event) -> Poll<Option<Event>> {
        match (&event.kind, &event.parent_call) {
            (EventKind::TaskStarted(task), None) if task.subagent.is_some() => self.subagents.extend([task.id.clone()]),
            (EventKind::TaskFinished(task, _), None) => self.subagents.retain(|id| *id != task.id),
            _ => {}
        }
        Poll::Ready(Some(event.masked(&self.secrets)))
    }
}

impl Stream for Turn<'_> {
    type Item = Event;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Event>> {
        let turn = self.get_mut();
        if let Progress::Running(running) = &mut turn.progress {
            if let Poll::Ready(result) = running.as_mut().poll(context) {
                turn.progress = Progress::Ended(Box::new(result));
            } else {
                if turn.subagents.is_empty() && turn.receiver.is_empty() {
                    turn.subagents_ended.notify_waiters();
                }
                let event = ready!(turn.receiver.poll_recv(context)).expect("the driver holds a sender");
                return turn.yield_event(event);
            }
        }
        let Progress::Ended(result) = &turn.progress else { return Poll::Ready(None) };
        if let Ok(event) = turn.receiver.try_recv() {
            return turn.yield_event(event);
        }
        let event = Event::now(EventKind::Finished(result.clone())).masked(&turn.secrets);
        turn.progress = Progress::Reported(Box::new(event.clone()));
        Poll::Ready(Some(event))
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if matches!(self.progress, Progress::Running(_)) {
            self.cancel.cancel();
        }
    }
}
