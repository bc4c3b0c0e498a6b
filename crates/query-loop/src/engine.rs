use std::{fmt, io, path::PathBuf, sync::Arc};

use agent_core::{
    CancellationToken, CommandInfo, Event, History, Id, Model, Request, Scope, Secrets, ToolUse, TurnResult,
};
use tokio::sync::mpsc::Receiver;

use crate::{ContextUsage, EngineBuilder, Handle, Prompt, Turn, driver::Driver};

/// One conversation.
pub struct QueryEngine {
    driver: Driver,
    receiver: Receiver<Event>,
}

impl QueryEngine {
    /// Starts on an engine that asks this model and works in this folder.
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

    /// Runs one turn, closes the engine and gives the result.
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

    /// Ends the conversation: runs the closing hooks, saves the last totals, and hands `on_event` what is still to report.
    pub async fn close(&mut self, on_event: impl FnMut(Event)) -> io::Result<()> {
        let secrets = self.driver.secrets().clone();
        reporting(self.driver.close(), &mut self.receiver, &secrets, on_event).await
    }

    /// A handle that steers this engine.
    pub fn handle(&self) -> Handle {
        self.driver.handle().clone()
    }

    /// The session. `/clear` starts another.
    pub fn session_id(&self) -> Id {
        self.driver.machine().session_id()
    }

    /// The conversation so far, with the record of files read. A clone of it can [resume](EngineBuilder::resume).
    pub fn history(&self) -> &History {
        self.driver.machine().history()
    }

    /// The call whose permission prompt was open when the session last ended. The next turn takes it up first, and
    /// needs no prompt for that.
    pub fn open_question(&self) -> Option<&ToolUse> {
        self.driver.machine().open_question()
    }

    /// The request that would be sent now, for side jobs that read the conversation from the cache.
    pub fn request(&self) -> Request {
        self.driver.machine().request()
    }

    /// A scope for work between turns, whose events [`next_event`](Self::next_event) gives.
    pub fn scope(&self) -> Scope {
        self.driver.scope(CancellationToken::new())
    }

    /// How full the window is for the next prompt, also before the first and after a change of model or tools.
    /// Start hooks that are due run now, and `on_event` gets what there is to report.
    pub async fn measure_context(&mut self, on_event: impl FnMut(Event)) -> ContextUsage {
        let secrets = self.driver.secrets().clone();
        reporting(self.driver.measure(), &mut self.receiver, &secrets, on_event).await;
        self.driver.handle().context_usage()
    }

    /// The slash commands on offer.
    pub async fn commands(&self) -> Vec<CommandInfo> {
        self.driver.commands().await
    }
}

/// Does work outside a turn, and passes its events on, since it would wait for a reader.
async fn reporting<T>(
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

impl fmt::Debug for QueryEngine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("QueryEngine").finish_non_exhaustive()
    }
}
