use std::{
    fmt, io,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use agent_core::{Block, CommandInfo, Event, EventKind, History, Id, ToolUse, TurnResult};
use agent_process::Launcher;
use agent_query_loop::{ContextUsage, Prompt, QueryEngine};
use futures_util::{Stream, StreamExt};

use crate::{Controls, after_turn::AfterTurn, github::GithubStep, telemetry::Telemetry};

pub(crate) const ASYNC_HOOK_GRACE: Duration = Duration::from_millis(1500);

/// One conversation with all its parts. [`close`](Self::close) ends it in good order; dropping it kills its children.
pub struct Agent {
    pub(crate) engine: QueryEngine,
    pub(crate) controls: Controls,
    pub(crate) after_turn: AfterTurn,
    pub(crate) launcher: Launcher,
    pub(crate) watcher: Watcher,
    pub(crate) tape: crate::recording::Tape,
    /// What the main conversation's definition puts before its first prompt.
    pub(crate) initial_prompt: Option<String>,
}

/// Sees every event on its way to the caller.
pub(crate) struct Watcher {
    telemetry: Option<Telemetry>,
    /// Whether a turn has succeeded whose jobs have not been started.
    jobs_due: bool,
    step: Option<GithubStep>,
    /// Kept only for that step.
    last_result: Option<TurnResult>,
}

impl Watcher {
    pub(crate) fn new(telemetry: Option<Telemetry>, step: Option<GithubStep>) -> Self {
        Self { telemetry, jobs_due: false, step, last_result: None }
    }

    fn see(&mut self, event: Event) -> Event {
        if let Some(telemetry) = &mut self.telemetry {
            telemetry.see(&event);
        }
        if let Some(result) = event.turn_result() {
            self.jobs_due = result.is_success() && result.rounds > 0;
            self.last_result = self.step.is_some().then(|| result.clone());
        }
        event
    }
}

/// A running turn: a stream of events whose last holds the [result](Event::turn_result).
#[must_use = "a turn runs only while its events are read"]
pub struct Turn<'a> {
    events: agent_query_loop::Turn<'a>,
    watcher: &'a mut Watcher,
}

impl Agent {
    /// Starts a turn. It runs while its events are read, and dropping it cancels it.
    pub fn submit(&mut self, prompt: impl Into<Prompt>) -> Turn<'_> {
        self.start_due_jobs();
        let mut prompt = prompt.into();
        if let Some(text) = self.initial_prompt.as_ref().filter(|_| self.history().items().is_empty()) {
            prompt.content.insert(0, Block::text(text));
        }
        Turn { events: self.engine.submit(prompt), watcher: &mut self.watcher }
    }

    /// As [`submit`](Self::submit), when no prompt will follow. A replay then fails if more were recorded.
    pub fn submit_last(&mut self, prompt: impl Into<Prompt>) -> Turn<'_> {
        self.tape.expect_no_further_turn();
        self.submit(prompt)
    }

    /// Runs one turn, closes the agent and gives the result.
    pub async fn ask(mut self, prompt: impl Into<Prompt>) -> TurnResult {
        let result = self.submit_last(prompt).result().await;
        // The turn has been saved; only the cost of work in the background can be missing.
        let _ = self.close(|_| {}).await;
        result
    }

    /// The next event between turns, such as the end of a background command. Safe to cancel.
    pub async fn next_event(&mut self) -> Event {
        self.start_due_jobs();
        self.watcher.see(self.engine.next_event().await)
    }

    /// Steers this agent from anywhere.
    pub fn controls(&self) -> Controls {
        self.controls.clone()
    }

    /// The session. `/clear` starts another.
    pub fn session_id(&self) -> Id {
        self.engine.session_id()
    }

    /// The conversation so far.
    pub fn history(&self) -> &History {
        self.engine.history()
    }

    /// The call whose permission prompt was open when the session last ended, if there is somebody to ask.
    /// The next turn takes it up first, and needs no prompt for that.
    pub fn open_question(&self) -> Option<&ToolUse> {
        self.engine.open_question()
    }

    /// How full the window is for the next prompt. During a turn, [`Controls`] tells of its last step.
    /// Start hooks that are due run now, and `on_event` gets what there is to report.
    pub async fn measure_context(&mut self, mut on_event: impl FnMut(Event)) -> ContextUsage {
        self.engine.measure_context(|event| on_event(self.watcher.see(event))).await
    }

    /// The slash commands on offer.
    pub async fn commands(&self) -> Vec<CommandInfo> {
        self.engine.commands().await
    }

    /// Ends background commands, waits for the jobs after a turn, runs the closing hooks and ends every child.
    /// `on_event` gets what is still to report. The error is the journal's.
    pub async fn close(mut self, mut on_event: impl FnMut(Event)) -> io::Result<()> {
        // First, since a job that is being cancelled has little time left.
        if let (Some(step), Some(result)) = (&self.watcher.step, &self.watcher.last_result) {
            for problem in step.publish(self.session_file(), self.controls.secrets.clone(), result).await {
                on_event(Event::now(EventKind::Notice(problem)));
            }
        }
        self.start_due_jobs();
        let mut pass_on = |event| on_event(self.watcher.see(event));
        let mut winding_down =
            std::pin::pin!(async { tokio::join!(self.controls.tasks.shutdown(), self.after_turn.finish()) });
        loop {
            tokio::select! {
                event = self.engine.next_event() => pass_on(event),
                _ = &mut winding_down => break,
            }
        }
        let saved = self.engine.close(pass_on).await;
        let closing_servers = async {
            #[cfg(feature = "mcp")]
            self.controls.mcp.close().await;
        };
        tokio::join!(self.controls.hooks.finish(ASYNC_HOOK_GRACE), closing_servers);
        self.launcher.shutdown().await;
        for notice in self.launcher.shutdown_notices() {
            on_event(Event::now(EventKind::Notice(notice)));
        }
        if let Some(telemetry) = self.watcher.telemetry.take() {
            for notice in telemetry.flush().await {
                on_event(Event::now(EventKind::Notice(notice)));
            }
        }
        saved
    }

    fn start_due_jobs(&mut self) {
        if std::mem::take(&mut self.watcher.jobs_due) {
            self.after_turn.start(self.engine.request(), self.engine.scope().events);
        }
    }
}

impl Turn<'_> {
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
}

impl Stream for Turn<'_> {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Event>> {
        let event = ready!(self.events.poll_next_unpin(context));
        Poll::Ready(event.map(|event| self.watcher.see(event)))
    }
}

impl fmt::Debug for Turn<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Turn").finish_non_exhaustive()
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Agent").finish_non_exhaustive()
    }
}
