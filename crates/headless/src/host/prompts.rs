//! The host's prompts, from its lines to the engine's queue.

use std::collections::{HashMap, HashSet};

use agent_core::Id;
use agent_runtime::{Agent, Controls, Prompt};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Notify;

use super::connection::Connection;
use crate::protocol::{ResultMessage, control::HostPrompt};

/// With this many prompts queued, input is read only while a request of ours is unanswered.
const MAX_QUEUED: usize = 256;
/// With this many prompts queued, further ones are skipped.
const MAX_QUEUED_WHILE_WAITING: usize = 10_000;

pub(super) struct PromptQueue {
    controls: Controls,
    state: Mutex<QueueState>,
    arrived: Notify,
    taken: Notify,
}

#[derive(Default)]
struct QueueState {
    seen: HashSet<Id>,
    /// The metadata of the prompts that have no result yet.
    metadata: HashMap<Id, PromptMetadata>,
    has_ended: bool,
}

struct PromptMetadata {
    /// The host's own id for the prompt, which need not be a UUID.
    uuid: Option<String>,
    origin: Option<Value>,
    /// Why the line could not be read.
    problem: Option<String>,
}

fn read(line: Value) -> serde_json::Result<Prompt> {
    let line = HostPrompt::deserialize(line)?;
    let mut prompt = Prompt::from(line.message.content);
    prompt.hidden = line.is_synthetic == Some(true);
    prompt.verbatim = line.client_composed == Some(true);
    prompt.store_only = line.should_query == Some(false);
    Ok(prompt)
}

impl PromptQueue {
    pub(super) fn new(agent: &Agent) -> Self {
        let state =
            QueueState { seen: agent.history().items().iter().map(|item| item.id).collect(), ..QueueState::default() };
        Self { controls: agent.controls(), state: Mutex::new(state), arrived: Notify::new(), taken: Notify::new() }
    }

    pub(super) fn push(&self, mut line: Value) -> Result<(), String> {
        if self.controls.queue_length() >= MAX_QUEUED_WHILE_WAITING {
            return Err(format!("{MAX_QUEUED_WHILE_WAITING} prompts already wait for an answer of yours"));
        }
        // These two are read first, so that the result echoes them even if the rest cannot be parsed.
        let uuid = line["uuid"].take().as_str().map(str::to_owned);
        let origin = line.get("origin").filter(|origin| !origin.is_null()).cloned();
        // An SDK waits for a result to each prompt, so one that cannot be read is queued as a blank, which fails.
        let (mut prompt, problem) = match read(line) {
            Ok(prompt) => (prompt, None),
            Err(error) => (Prompt::from(""), Some(format!("its user message cannot be read ({error})"))),
        };
        let mut state = self.state.lock();
        let id = uuid.as_ref().and_then(|uuid| uuid.parse().ok());
        // Two records with one id could not be told apart, so the second gets another.
        let id = id.filter(|id| state.seen.insert(*id)).unwrap_or_else(Id::random);
        state.metadata.insert(id, PromptMetadata { uuid, origin, problem: problem.clone() });
        prompt.id = Some(id);
        self.controls.queue(prompt);
        self.wake();
        problem.map_or(Ok(()), Err)
    }

    /// Echoes these prompts' metadata in the result that answers them.
    pub(super) fn add_metadata(&self, ids: &[Id], result: &mut ResultMessage) {
        result.user_message_uuids = self.uuids(ids.iter().copied());
        result.user_message_uuid = result.user_message_uuids.last().cloned();
        let mut state = self.state.lock();
        for PromptMetadata { origin, problem, .. } in ids.iter().filter_map(|id| state.metadata.remove(id)) {
            result.origin = origin.or(result.origin.take());
            if let Some(problem) = problem {
                result.errors = vec![format!("The line was skipped: {problem}.")];
            }
        }
    }

    pub(super) fn forget(&self, id: Option<Id>) {
        id.map(|id| self.state.lock().metadata.remove(&id));
    }

    /// The ids by which the host knows these prompts.
    pub(super) fn uuids(&self, ids: impl Iterator<Item = Id>) -> Vec<String> {
        let state = self.state.lock();
        ids.map(|id| state.metadata.get(&id).and_then(|prompt| prompt.uuid.clone()).unwrap_or(id.to_string())).collect()
    }

    pub(super) async fn wait_for_room(&self, connection: &Connection) {
        while self.controls.queue_length() >= MAX_QUEUED && !connection.has_pending("") {
            tokio::select! {
                () = self.taken.notified() => {}
                () = connection.request_sent() => {}
            }
        }
    }

    /// Wakes the input reader, since the engine may have taken prompts from the queue.
    pub(super) fn notify_taken(&self) {
        self.taken.notify_one();
    }

    pub(super) fn end(&self) {
        self.state.lock().has_ended = true;
        self.wake();
    }

    pub(super) fn has_ended(&self) -> bool {
        self.state.lock().has_ended
    }

    /// Wakes the conversation, since there may be a turn to start.
    pub(super) fn wake(&self) {
        self.arrived.notify_one();
    }

    pub(super) async fn woken(&self) {
        self.arrived.notified().await;
    }
}
