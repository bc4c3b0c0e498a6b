//! Runs a turn for each prompt, and sends the host its events.

use agent_core::{Event, EventKind};
use agent_runtime::{Agent, Controls, Prompt};
use tokio::time::Instant;

use super::{HostEnding, HostOptions, requests::Desk};
use crate::{Encoder, InitFacts};

/// The protocol's names for what our answer to `interrupt` holds.
const CAPABILITIES: [&str; 2] = ["interrupt_receipt_v1", "interrupt_cancel_queued_v1"];

pub(super) async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}

pub(super) struct Conversation<'a, W> {
    desk: &'a Desk,
    deadline: Option<Instant>,
    watch: W,
    encoder: Encoder,
    ending: HostEnding,
}

impl<'a, W: FnMut(&Event, &Controls)> Conversation<'a, W> {
    pub(super) fn new(desk: &'a Desk, options: &HostOptions, deadline: Option<Instant>, watch: W) -> Self {
        let encoder = Encoder::new(desk.link.session(), options.messages);
        Self { desk, deadline, watch, encoder, ending: HostEnding::default() }
    }

    pub(super) async fn run(mut self, mut agent: Agent) -> HostEnding {
        let mut is_running = false;
        while let Some(prompt) = self.next_prompt(&mut agent, &mut is_running).await {
            self.run_turn(&mut agent, prompt, std::mem::replace(&mut is_running, true)).await;
        }
        self.desk.measuring.end();
        if is_running {
            self.desk.link.announce("idle").await;
        }
        if self.desk.link.is_stopped() {
            // The closing hooks must not wait for a host that is killing us.
            self.desk.link.end_input();
        }
        drop(self.desk.link.take_any_reopened());
        let mut last_events = Vec::new();
        self.ending.failure = agent.close(|event| last_events.push(event)).await.err();
        for event in last_events {
            self.show(&event, false).await;
        }
        self.ending
    }

    async fn next_prompt(&mut self, agent: &mut Agent, is_running: &mut bool) -> Option<Prompt> {
        let Desk { link, prompts, controls, measuring, .. } = self.desk;
        loop {
            let is_late = self.deadline.is_some_and(|deadline| Instant::now() >= deadline);
            if link.is_stopped() || (prompts.has_ended() && controls.queue_length() == 0 && !link.has_reopened_answer())
            {
                return None;
            }
            if is_late {
                self.ending.timed_out = true;
                return None;
            }
            // A prompt with nothing in it takes up the call that the host has now answered.
            if let Some(prompt) = controls.take_queued().or(link.has_reopened_answer().then(Prompt::default)) {
                return Some(prompt);
            }
            if std::mem::take(is_running) {
                link.announce("idle").await;
                continue;
            }
            tokio::select! {
                biased;
                () = link.stopped() => {}
                () = prompts.woken() => {}
                () = until(self.deadline) => {}
                () = measuring.wanted() => self.measure(agent).await,
                event = agent.next_event() => self.show_between_turns(&event).await,
            }
        }
    }

    async fn measure(&mut self, agent: &mut Agent) {
        let mut events = Vec::new();
        tokio::select! {
            _ = agent.measure_context(|event| events.push(event)) => {}
            () = self.desk.link.stopped() => {}
            () = until(self.deadline) => {}
        }
        for event in events {
            self.show_between_turns(&event).await;
        }
        self.desk.measuring.done();
    }

    /// A host that goes on after a failed turn must still hear, say, that a task has stopped.
    async fn show_between_turns(&mut self, event: &Event) {
        self.show(event, false).await;
        self.desk.link.send_all(self.encoder.release_held()).await;
    }

    async fn run_turn(&mut self, agent: &mut Agent, prompt: Prompt, was_running: bool) {
        let desk = self.desk;
        let (id, is_silent, takes_up_answer) = (prompt.id, prompt.store_only, prompt.id.is_none());
        let mut turn = agent.submit(prompt);
        let reading = async {
            if !was_running {
                desk.link.announce("running").await;
            }
            while let Some(event) = turn.next_event().await {
                self.show(&event, is_silent).await;
            }
        };
        let stopping = async {
            desk.link.stopped().await;
            desk.stop_turn();
            std::future::pending().await
        };
        tokio::select! {
            biased;
            () = stopping => {}
            () = reading => {}
            () = desk.measuring.decline_all() => {}
        }
        drop(turn);
        desk.prompts.forget(id);
        if takes_up_answer || agent.open_question().is_none() {
            drop(desk.link.take_any_reopened());
        }
    }

    /// A prompt that is only stored is no turn to the host, unless that fails.
    async fn show(&mut self, event: &Event, is_silent: bool) {
        let Desk { link, prompts, controls, .. } = self.desk;
        (self.watch)(event, controls);
        prompts.note_progress();
        let starts = matches!(event.kind, EventKind::TurnStarted(_));
        if is_silent && (starts || event.turn_result().is_some_and(|result| result.is_success())) {
            return;
        }
        if starts {
            let capabilities = CAPABILITIES.map(str::to_owned).into();
            self.encoder.set_facts(InitFacts { capabilities, ..InitFacts::of(controls) });
        }
        let mut messages = self.encoder.encode(event);
        if let (Some(result), Some(message)) = (event.turn_result(), messages.last_mut()) {
            prompts.label(&result.prompt_ids, message);
            self.ending.result = Some(result.clone());
        }
        link.follow(self.encoder.session_id());
        link.send_all(messages).await;
    }
}
