use std::{
    collections::HashSet,
    fmt,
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
pub struct Turn<'a> {
    state: State<'a>,
    receiver: &'a mut Receiver<Event>,
    cancel: CancellationToken,
    secrets: Secrets,
    /// The subagents whose start has been reported, and whose end has not.
    subagents: HashSet<String>,
    quiet: Arc<Notify>,
}

enum State<'a> {
    Running(BoxFuture<'a, TurnResult>),
    Ended(Box<TurnResult>),
    Reported,
}

impl<'a> Turn<'a> {
    pub(crate) fn start(driver: &'a mut Driver, receiver: &'a mut Receiver<Event>, prompt: Prompt) -> Self {
        let (cancel, quiet) = (CancellationToken::new(), Arc::<Notify>::default());
        driver.handle().steering().turn = cancel.clone();
        driver.handle().steering().suspended = false;
        Self {
            receiver,
            secrets: driver.secrets().clone(),
            subagents: HashSet::new(),
            state: State::Running(Box::pin(driver.run_turn(prompt, cancel.clone(), quiet.clone()))),
            cancel,
            quiet,
        }
    }

    /// The next event, or `None` after the last. Safe to cancel.
    pub async fn next_event(&mut self) -> Option<Event> {
        self.next().await
    }

    /// Runs the turn to its end, ignoring its other events.
    ///
    /// # Panics
    /// If the last event has already been read.
    pub async fn result(mut self) -> TurnResult {
        loop {
            if let Some(result) = self.next().await.expect("the result has been read").turn_result() {
                return result.clone();
            }
        }
    }

    fn pass_on(&mut self, event: Event) -> Poll<Option<Event>> {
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
        if let State::Running(running) = &mut turn.state {
            if let Poll::Ready(result) = running.as_mut().poll(context) {
                turn.state = State::Ended(Box::new(result));
            } else {
                if turn.cancel.is_cancelled() && turn.subagents.is_empty() && turn.receiver.is_empty() {
                    turn.quiet.notify_waiters();
                }
                let event = ready!(turn.receiver.poll_recv(context)).expect("the driver holds a sender");
                return turn.pass_on(event);
            }
        }
        if matches!(turn.state, State::Ended(_))
            && let Ok(event) = turn.receiver.try_recv()
        {
            return turn.pass_on(event);
        }
        match std::mem::replace(&mut turn.state, State::Reported) {
            State::Ended(result) => turn.pass_on(Event::now(EventKind::Finished(result))),
            _ => Poll::Ready(None),
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if matches!(self.state, State::Running(_)) {
            self.cancel.cancel();
        }
    }
}

impl fmt::Debug for Turn<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Turn").finish_non_exhaustive()
    }
}
