use std::{io, path::PathBuf, sync::Arc};

use agent_core::{
    CancellationToken, CommandInfo, Event, History, Id, Model, Request, Scope, Secrets, ToolUse, TurnResult,
};
use tokio::sync::mpsc::Receiver;

use crate::{ContextUsage, EngineBuilder, Handle, Prompt, Turn, driver::Driver};

/// One conversation with a model, which runs one turn at a time.
#[derive(derive_more::Debug)]
#[debug("QueryEngine")]
pub struct QueryEngine {
    driver: Driver,
    receiver: Receiver<Event>,
}

impl QueryEngine {
    /// A builder for an engine that calls this model and works in the folder `root`.
    pub fn builder(model: impl Model + 'static, root: impl Into<PathBuf>) -> EngineBuilder {
        EngineBuilder::new(Arc::new(model), root.into())
    }

    pub(crate) fn new(driver: Driver, receiver: Receiver<Event>) -> Self {
        Self { driver, receiver }
    }

    /// Starts a turn. It runs while its events are read, and dropping it cancels it.
    pub fn submit(&mut self, prompt: impl Into<Prompt>) -> Turn<'_> {
        Turn::start(&mut self.driver, &mut self.receiver, prompt.into())
    }

    /// Runs one turn, closes the engine and returns the result.
    pub async fn ask(mut self, prompt: impl Into<Prompt>) -> TurnResult {
        let result = self.submit(prompt).result().await;
        // The turn has been saved; only the cost of work in the background can be missing.
        let _ = self.close(|_| {}).await;
        result
    }

    /// The next event between turns, such as the end of a background command. Safe to cancel.
    pub async fn next_event(&mut self) -> Event {
        let event = self.receiver.recv().await.expect("the driver holds a sender");
        event.masked(self.driver.secrets())
    }

    /// Ends the conversation: runs the `SessionEnd` hooks, saves the last totals, and passes the last events to
    /// `on_event`.
    pub async fn close(&mut self, on_event: impl FnMut(Event)) -> io::Result<()> {
        let secrets = self.driver.secrets().clone();
        forward_events(self.driver.close(), &mut self.receiver, &secrets, on_event).await
    }

    /// A handle that steers this engine.
    pub fn handle(&self) -> Handle {
        self.driver.handle.clone()
    }

    /// The current session's id. `/clear` starts another session.
    pub fn session_id(&self) -> Id {
        self.driver.machine.session_id()
    }

    /// The conversation so far, with the record of files read. A clone of it can [resume](EngineBuilder::resume).
    pub fn history(&self) -> &History {
        self.driver.machine.history()
    }

    /// The tool call whose permission prompt was open when the session last ended. The next turn runs it first, and may
    /// have an empty prompt.
    pub fn open_question(&self) -> Option<&ToolUse> {
        self.driver.machine.open_question()
    }

    /// The request that would be sent now, which side jobs extend to hit the prompt cache.
    pub fn request(&self) -> Request {
        self.driver.machine.request()
    }

    /// A scope for work between turns. [`next_event`](Self::next_event) returns its events.
    pub fn scope(&self) -> Scope {
        self.driver.scope(CancellationToken::new())
    }

    /// Measures the context as the next prompt would find it, including a changed model or tools. `SessionStart` hooks
    /// that are due run now, and `on_event` gets their events.
    pub async fn measure_context(&mut self, on_event: impl FnMut(Event)) -> ContextUsage {
        let secrets = self.driver.secrets().clone();
        forward_events(self.driver.measure(), &mut self.receiver, &secrets, on_event).await;
        self.driver.handle.context_usage()
    }

    /// Has the change tracker undo the changes of its records after the first `kept`, and saves the session.
    pub async fn rewind_files(
        &mut self,
        kept: usize,
        dry_run: bool,
        on_event: impl FnMut(Event),
    ) -> Result<agent_core::turn::Rewind, agent_core::PartError> {
        let secrets = self.driver.secrets().clone();
        forward_events(self.driver.rewind_files(kept, dry_run), &mut self.receiver, &secrets, on_event).await
    }

    /// The slash commands on offer.
    pub async fn commands(&self) -> Vec<CommandInfo> {
        self.driver.commands().await
    }
}

/// Runs `work` outside a turn and drains its events to `on_event`, since a full channel would block it.
async fn forward_events<T>(
    work: impl Future<Output = T>,
    receiver: &mut Receiver<Event>,
    secrets: &Secrets,
    mut on_event: impl FnMut(Event),
) -> T {
    let mut work = std::pin::pin!(work);
    let outcome = loop {
        tokio::select! {
            Some(event) = receiver.recv() => on_event(event.masked(secrets)),
            outcome = &mut work => break outcome,
        }
    };
    while let Ok(event) = receiver.try_recv() {
        on_event(event.masked(secrets));
    }
    outcome
}
