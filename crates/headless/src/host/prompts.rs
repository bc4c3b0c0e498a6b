//! The host's prompts, from its lines to the engine's queue.

use std::collections::{HashMap, HashSet};

use agent_core::{Block, Id};
use agent_runtime::{Agent, Controls, Prompt};
use parking_lot::{Mutex, MutexGuard};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::link::Link;

/// With so many prompts waiting, input is read only while we wait for an answer in it.
const MAX_QUEUED: usize = 256;
/// With so many, the prompts that come before that answer are skipped.
const MAX_QUEUED_WHILE_ASKING: usize = 10_000;

#[derive(Deserialize)]
struct UserLine {
    message: Body,
    #[serde(rename = "shouldQuery")]
    should_query: Option<bool>,
    #[serde(rename = "isSynthetic")]
    is_synthetic: Option<bool>,
    client_composed: Option<bool>,
}

#[derive(Deserialize)]
struct Body {
    content: Value,
}

pub(super) struct Prompts {
    controls: Controls,
    state: Mutex<State>,
    arrived: Notify,
    taken: Notify,
}

#[derive(Default)]
struct State {
    seen: HashSet<Id>,
    /// What results echo of the prompts that have none yet.
    labels: HashMap<Id, Label>,
    has_ended: bool,
}

struct Label {
    /// The host's own, which need not be a UUID.
    uuid: Option<String>,
    origin: Option<Value>,
    /// Why the line could not be read.
    problem: Option<String>,
}

fn read(line: Value) -> serde_json::Result<Prompt> {
    let line = UserLine::deserialize(line)?;
    let mut prompt = match line.message.content {
        Value::String(text) => Prompt::from(text),
        blocks => Prompt::from(Vec::<Block>::deserialize(blocks)?),
    };
    prompt.hidden = line.is_synthetic == Some(true);
    prompt.verbatim = line.client_composed == Some(true);
    prompt.store_only = line.should_query == Some(false);
    Ok(prompt)
}

impl Prompts {
    pub(super) fn new(agent: &Agent) -> Self {
        let state = State { seen: agent.history().items().iter().map(|item| item.id).collect(), ..State::default() };
        Self { controls: agent.controls(), state: Mutex::new(state), arrived: Notify::new(), taken: Notify::new() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub(super) fn take_in(&self, line: Value) -> Result<(), String> {
        if self.controls.queue_length() >= MAX_QUEUED_WHILE_ASKING {
            return Err(format!("{MAX_QUEUED_WHILE_ASKING} prompts already wait for an answer of yours"));
        }
        let uuid = line["uuid"].as_str().map(str::to_owned);
        let origin = line.get("origin").filter(|origin| !origin.is_null()).cloned();
        // An SDK waits for a result to each prompt, so one that cannot be read is queued as a blank, which fails.
        let (mut prompt, problem) = match read(line) {
            Ok(prompt) => (prompt, None),
            Err(error) => (Prompt::from(""), Some(format!("its user message cannot be read ({error})"))),
        };
        let mut state = self.state();
        let id = uuid.as_ref().and_then(|uuid| uuid.parse().ok());
        // Two records with one id could not be told apart, so the second gets another.
        let id = id.filter(|id| state.seen.insert(*id)).unwrap_or_else(Id::random);
        state.labels.insert(id, Label { uuid, origin, problem: problem.clone() });
        prompt.id = Some(id);
        self.controls.queue(prompt);
        self.wake();
        problem.map_or(Ok(()), Err)
    }

    /// Adds what the host said of these prompts to the result that answers them.
    pub(super) fn label(&self, ids: &[Id], result: &mut Value) {
        let uuids = self.names(ids.iter().copied());
        let mut state = self.state();
        for Label { origin, problem, .. } in ids.iter().filter_map(|id| state.labels.remove(id)) {
            if let Some(origin) = origin {
                result["origin"] = origin;
            }
            if let Some(problem) = problem {
                result["errors"] = json!([format!("The line was skipped: {problem}.")]);
            }
        }
        if let Some(last) = uuids.last() {
            result["user_message_uuid"] = json!(last);
            result["user_message_uuids"] = json!(uuids);
        }
    }

    pub(super) fn forget(&self, id: Option<Id>) {
        id.map(|id| self.state().labels.remove(&id));
    }

    /// These prompts as the host knows them.
    pub(super) fn names(&self, ids: impl Iterator<Item = Id>) -> Vec<String> {
        let state = self.state();
        ids.map(|id| state.labels.get(&id).and_then(|label| label.uuid.clone()).unwrap_or(id.to_string())).collect()
    }

    pub(super) async fn wait_for_room(&self, link: &Link) {
        while self.controls.queue_length() >= MAX_QUEUED && !link.awaits("") {
            tokio::select! {
                () = self.taken.notified() => {}
                () = link.next_request() => {}
            }
        }
    }

    /// The engine may have taken some from its queue.
    pub(super) fn note_progress(&self) {
        self.taken.notify_one();
    }

    pub(super) fn end(&self) {
        self.state().has_ended = true;
        self.wake();
    }

    pub(super) fn has_ended(&self) -> bool {
        self.state().has_ended
    }

    /// There may be a turn to start.
    pub(super) fn wake(&self) {
        self.arrived.notify_one();
    }

    pub(super) async fn woken(&self) {
        self.arrived.notified().await;
    }
}
