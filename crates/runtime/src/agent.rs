use std::{
    ffi::OsStr,
    io,
    path::PathBuf,
    pin::Pin,
    task::{Context, Poll, ready},
};

use agent_core::{Block, CommandInfo, Event, EventKind, History, Id, ToolUse, TurnResult, off_thread};
use agent_process::Launcher;
use agent_query_loop::{ContextUsage, Prompt, QueryEngine};
use agent_report::Report;
use agent_tools::{FileTools, resolve_path_argument};
use futures_util::{Stream, StreamExt};

use crate::{Controls, after_turn::AfterTurnJobs, hooks::ASYNC_HOOK_GRACE, recording::RecordReplay, report};

/// One conversation with all its parts. [`close`](Self::close) shuts it down cleanly; dropping it kills its children.
#[derive(derive_more::Debug)]
#[debug("Agent {{ .. }}")]
pub struct Agent {
    pub(crate) engine: QueryEngine,
    pub(crate) controls: Controls,
    pub(crate) after_turn: AfterTurnJobs,
    pub(crate) launcher: Launcher,
    /// Keeps the sandbox's proxy running.
    pub(crate) _commands: crate::Commands,
    pub(crate) watcher: EventWatcher,
    pub(crate) recording: RecordReplay,
    /// The text that the main agent's definition puts before the first prompt.
    pub(crate) initial_prompt: Option<String>,
    pub(crate) home: Option<std::path::PathBuf>,
}

/// Sees every event on its way to the caller.
pub(crate) struct EventWatcher {
    #[cfg(feature = "telemetry")]
    pub telemetry: Option<agent_telemetry::Telemetry>,
    /// Whether the last turn succeeded, and its after-turn jobs have not been started.
    pub jobs_due: bool,
    pub refused_hosts: crate::sandbox::RefusedHosts,
}

impl EventWatcher {
    fn observe(&mut self, mut event: Event) -> Event {
        if let (EventKind::Finished(result), None) = (&mut event.kind, &event.parent_call) {
            result.refused_hosts = self.refused_hosts.take();
        }
        #[cfg(feature = "telemetry")]
        if let Some(telemetry) = &mut self.telemetry {
            telemetry.see(&event);
        }
        if let Some(result) = event.turn_result() {
            self.jobs_due = result.is_success() && result.rounds > 0;
        }
        event
    }
}

/// A running turn: a stream of events whose last holds the [result](Event::turn_result).
#[derive(derive_more::Debug)]
#[debug("Turn {{ .. }}")]
#[must_use = "a turn runs only while its events are read"]
pub struct Turn<'a> {
    events: agent_query_loop::Turn<'a>,
    watcher: &'a mut EventWatcher,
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

    /// Starts the last turn. Unlike with [`submit`](Self::submit), a replay fails if the recording holds further turns.
    pub fn submit_last(&mut self, prompt: impl Into<Prompt>) -> Turn<'_> {
        self.recording.mark_last_turn();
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
        self.watcher.observe(self.engine.next_event().await)
    }

    /// A handle that controls this agent from any task or thread.
    pub fn controls(&self) -> Controls {
        self.controls.clone()
    }

    /// The id of the session. `/clear` starts a new one.
    pub fn session_id(&self) -> Id {
        self.engine.session_id()
    }

    /// The file that holds the session, if it is saved.
    pub fn session_file(&self) -> Option<PathBuf> {
        self.engine.scope().transcript_path
    }

    /// A report on the session so far. It is empty if the session is not saved or cannot be read.
    pub fn report(&self) -> impl Future<Output = Report> + use<> {
        let file = self.session_file();
        async {
            match file {
                Some(file) => report::read(file).await.unwrap_or_default(),
                None => Report::default(),
            }
        }
    }

    /// A variable as the agent's hooks see it, with the `env` of the settings applied.
    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        self.launcher.variable(name)
    }

    /// The conversation so far.
    pub fn history(&self) -> &History {
        self.engine.history()
    }

    /// The tool call whose permission prompt was unanswered when the session last ended, if the agent has an approver.
    /// The next turn asks about it again first, and needs no prompt for that.
    pub fn open_question(&self) -> Option<&ToolUse> {
        self.engine.open_question()
    }

    /// The [unanswered tool call](Self::open_question) as an approver sees it: a file tool's path is absolute.
    pub async fn resolved_open_question(&self) -> Option<ToolUse> {
        let mut call = self.open_question()?.clone().unwrapped();
        let state = self.history().state();
        let tool = FileTools::new().all().into_iter().find(|tool| tool.spec().name == call.name);
        let Some((tool, cwd)) = tool.zip(state.cwd.as_ref().or(state.root.as_ref()).cloned()) else {
            return Some(call);
        };
        // A path that cannot be resolved fails its call, so there is nothing to ask.
        let home = self.home.clone();
        off_thread(move || {
            resolve_path_argument(&*tool, &mut call.input, &cwd, home.as_deref()).is_ok().then_some(call)
        })
        .await
    }

    /// Measures how full the context window is for the next prompt. During a turn, use [`Controls`] instead.
    /// Any `SessionStart` hooks that are due run now, and `on_event` gets their events.
    pub async fn measure_context(&mut self, mut on_event: impl FnMut(Event)) -> ContextUsage {
        self.engine.measure_context(|event| on_event(self.watcher.observe(event))).await
    }

    /// The slash commands on offer.
    pub async fn commands(&self) -> Vec<CommandInfo> {
        self.engine.commands().await
    }

    /// Stops background commands, waits for the after-turn jobs, runs the `SessionEnd` hooks and ends every child
    /// process. `on_event` gets the remaining events. Fails if the session cannot be saved.
    pub async fn close(mut self, mut on_event: impl FnMut(Event)) -> io::Result<()> {
        self.start_due_jobs();
        let mut pass_on = |event| on_event(self.watcher.observe(event));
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
        for notice in self.controls.tasks.take_notices().into_iter().chain(self.launcher.shutdown_notices()) {
            on_event(Event::now(EventKind::Notice(notice)));
        }
        #[cfg(feature = "telemetry")]
        if let Some(telemetry) = self.watcher.telemetry.take() {
            for lost in telemetry.flush().await {
                on_event(Event::now(EventKind::Notice(format!("{lost}."))));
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
        Poll::Ready(event.map(|event| self.watcher.observe(event)))
    }
}
