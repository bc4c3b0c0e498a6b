//! Runs a turn for each prompt, and sends the host its events.

use agent_core::{Event, EventKind};
use agent_runtime::{Agent, Controls, Prompt};
use tokio::time::Instant;

use super::{HostEnding, HostOptions, handler::ControlHandler, rewind::RewindRequest};
use crate::{Encoder, InitFacts, protocol::MessageKind};

/// The optional parts of `interrupt` that we support, by the protocol's names.
const CAPABILITIES: [&str; 2] = ["interrupt_receipt_v1", "interrupt_cancel_queued_v1"];

pub(super) async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}

pub(super) struct Conversation<'a, W> {
    handler: &'a ControlHandler,
    deadline: Option<Instant>,
    watch: W,
    encoder: Encoder,
    ending: HostEnding,
}

impl<'a, W: FnMut(&Event, &Controls)> Conversation<'a, W> {
    pub(super) fn new(handler: &'a ControlHandler, options: &HostOptions, deadline: Option<Instant>, watch: W) -> Self {
        let encoder = Encoder::new(handler.connection.session(), options.messages);
        Self { handler, deadline, watch, encoder, ending: HostEnding::default() }
    }

    pub(super) async fn run(mut self, mut agent: Agent) -> HostEnding {
        let mut is_running = false;
        while let Some(prompt) = self.next_prompt(&mut agent, &mut is_running).await {
            self.run_turn(&mut agent, prompt, std::mem::replace(&mut is_running, true)).await;
        }
        self.handler.context_queries.end();
        if is_running {
            self.handler.connection.send_state("idle").await;
        }
        if self.handler.connection.is_stopped() {
            // The closing hooks must not wait for a host that is killing us.
            self.handler.connection.end_input();
        }
        drop(self.handler.connection.take_any_resumed());
        let mut last_events = Vec::new();
        self.ending.failure = agent.close(|event| last_events.push(event)).await.err();
        for event in last_events {
            self.send_event(&event, false).await;
        }
        self.ending
    }

    async fn next_prompt(&mut self, agent: &mut Agent, is_running: &mut bool) -> Option<Prompt> {
        let ControlHandler { connection, prompts, controls, context_queries, .. } = self.handler;
        loop {
            let is_late = self.deadline.is_some_and(|deadline| Instant::now() >= deadline);
            if let Some(request) = self.handler.rewinds.pop().filter(|_| !connection.is_stopped()) {
                self.rewind(agent, request).await;
                continue;
            }
            if connection.is_stopped()
                || (prompts.has_ended() && controls.queue_length() == 0 && !connection.has_resumed_answer())
            {
                return None;
            }
            if is_late {
                self.ending.timed_out = true;
                return None;
            }
            // An empty prompt resumes the tool call whose permission prompt the host has now answered.
            if let Some(prompt) = controls.take_queued().or(connection.has_resumed_answer().then(Prompt::default)) {
                return Some(prompt);
            }
            if std::mem::take(is_running) {
                connection.send_state("idle").await;
                continue;
            }
            tokio::select! {
                biased;
                () = connection.stopped() => {}
                () = prompts.woken() => {}
                () = until(self.deadline) => {}
                () = context_queries.wanted() => self.measure(agent).await,
                event = agent.next_event() => self.send_between_turns(&event).await,
            }
        }
    }

    async fn rewind(&mut self, agent: &mut Agent, request: RewindRequest) {
        let mut events = Vec::new();
        let answer = request.answer(agent, |event| events.push(event)).await;
        for event in events {
            self.send_between_turns(&event).await;
        }
        self.handler.connection.respond(request.id, answer).await;
    }

    async fn measure(&mut self, agent: &mut Agent) {
        let mut events = Vec::new();
        tokio::select! {
            _ = agent.measure_context(|event| events.push(event)) => {}
            () = self.handler.connection.stopped() => {}
            () = until(self.deadline) => {}
        }
        for event in events {
            self.send_between_turns(&event).await;
        }
        self.handler.context_queries.done();
    }

    /// Also sends held messages, since a host that continues after a failed turn must hear that, say, a task has
    /// stopped.
    async fn send_between_turns(&mut self, event: &Event) {
        self.send_event(event, false).await;
        self.handler.connection.send_all(self.encoder.release_held()).await;
    }

    async fn run_turn(&mut self, agent: &mut Agent, prompt: Prompt, was_running: bool) {
        let handler = self.handler;
        let (id, is_silent, resumes_call) = (prompt.id, prompt.store_only, prompt.id.is_none());
        let mut turn = agent.submit(prompt);
        let reading = async {
            if !was_running {
                handler.connection.send_state("running").await;
            }
            while let Some(event) = turn.next_event().await {
                self.send_event(&event, is_silent).await;
            }
        };
        let stopping = async {
            handler.connection.stopped().await;
            handler.stop_turn();
            std::future::pending().await
        };
        tokio::select! {
            biased;
            () = stopping => {}
            () = reading => {}
            () = handler.context_queries.answer_at_once() => {}
        }
        drop(turn);
        handler.prompts.forget(id);
        if resumes_call || agent.open_question().is_none() {
            drop(handler.connection.take_any_resumed());
        }
    }

    /// `is_silent` is for a prompt that is only stored, whose turn the host sees only if it fails.
    async fn send_event(&mut self, event: &Event, is_silent: bool) {
        let ControlHandler { connection, prompts, controls, .. } = self.handler;
        (self.watch)(event, controls);
        prompts.notify_taken();
        let starts = matches!(event.kind, EventKind::TurnStarted(_));
        if is_silent && (starts || event.turn_result().is_some_and(|result| result.is_success())) {
            return;
        }
        if starts {
            let capabilities = CAPABILITIES.map(str::to_owned).into();
            self.encoder.set_facts(InitFacts { capabilities, ..InitFacts::of(controls) });
        }
        let mut messages = self.encoder.encode(event);
        if let (Some(result), Some(last)) = (event.turn_result(), messages.last_mut())
            && let MessageKind::Result(message) = &mut last.kind
        {
            prompts.add_metadata(&result.prompt_ids, message);
            self.ending.result = Some(result.clone());
        }
        connection.set_session(self.encoder.session_id());
        connection.send_all(messages).await;
    }
}
