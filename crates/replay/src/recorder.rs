use std::{
    path::PathBuf,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use agent_core::{Model, ModelError, Observer, Reply, Request, SubagentTask, async_trait, off_thread};
use parking_lot::Mutex;
use serde::Serialize;

use crate::{
    Error, FORMAT_VERSION, Surroundings,
    file::Writer,
    format::{Exchange, Header, Outcome, RequestKey, Subagent},
};

/// A model that writes each answer of another to a file, before its caller gets it.
///
/// [`create`](Self::create) gives the main conversation's recorder. Put it outside retries and fallbacks, so that only
/// their outcome is kept.
#[derive(Clone, derive_more::Debug)]
#[debug("Recorder {{ .. }}")]
pub struct Recorder {
    recording: Arc<Recording>,
    subagent: Option<Subagent>,
    in_conversation: bool,
}

struct Recording {
    inner: Arc<dyn Model>,
    surroundings: Surroundings,
    writer: Mutex<Writer>,
    failure: OnceLock<Error>,
    turn: AtomicU32,
    subagents: AtomicU32,
}

impl Recorder {
    /// Starts an owner-only recording. It replaces an earlier recording at `path`, and refuses any other file.
    pub async fn create(
        inner: impl Model + 'static,
        path: impl Into<PathBuf>,
        surroundings: Surroundings,
    ) -> Result<Self, Error> {
        let header = Header { agent_recording: FORMAT_VERSION, folders: surroundings.folders.clone() };
        let (path, header) = (path.into(), masked_line(&header, &surroundings));
        let writer = off_thread(move || {
            let mut writer = Writer::create(&path)?;
            writer.append(header).map(|()| writer)
        });
        let recording = Recording {
            writer: Mutex::new(writer.await?),
            inner: Arc::new(inner),
            surroundings,
            failure: OnceLock::new(),
            turn: AtomicU32::new(1),
            subagents: AtomicU32::new(1),
        };
        Ok(Self { recording: Arc::new(recording), subagent: None, in_conversation: true })
    }

    /// The model for one subagent's conversation.
    #[must_use]
    pub fn subagent(&self, task: &SubagentTask) -> Self {
        let subagent =
            Subagent::new(self.recording.subagents.fetch_add(1, Relaxed), task, &self.recording.surroundings);
        Self { recording: self.recording.clone(), subagent: Some(subagent), in_conversation: true }
    }

    /// The model for requests that belong to no conversation, such as a tool's own.
    #[must_use]
    pub fn side_requests(&self) -> Self {
        Self { recording: self.recording.clone(), subagent: None, in_conversation: false }
    }

    /// Marks the end of the work on one prompt.
    ///
    /// A failed write ends the recording but not the run, whose replies are paid for. It is reported here.
    pub fn end_turn(&self) -> Result<(), &Error> {
        self.recording.turn.fetch_add(1, Relaxed);
        self.recording.failure.get().map_or(Ok(()), Err)
    }
}

#[async_trait]
impl Model for Recorder {
    async fn call(&self, request: Request, observer: &dyn Observer) -> Result<Reply, ModelError> {
        // A refresh depends on timing, and a replay makes none.
        if request.is_cache_refresh() {
            return self.recording.inner.call(request, observer).await;
        }
        let recording = self.recording.clone();
        let (turn, key) =
            (recording.turn.load(Relaxed), RequestKey::of(&request, self.in_conversation, &recording.surroundings));
        let outcome = recording.inner.call(request, observer).await;
        if recording.failure.get().is_none() {
            let exchange =
                Exchange { turn, subagent: self.subagent.clone(), request: key, answer: Outcome::of(&outcome) };
            let writing =
                off_thread(move || recording.writer.lock().append(masked_line(&exchange, &recording.surroundings)));
            if let Err(error) = writing.await {
                self.recording.failure.get_or_init(|| error);
            }
        }
        outcome
    }

    async fn warm_up(&self) {
        self.recording.inner.warm_up().await;
    }

    fn cache_lifetime(&self, request: &Request) -> Option<std::time::Duration> {
        self.recording.inner.cache_lifetime(request)
    }
}

fn masked_line(line: &impl Serialize, surroundings: &Surroundings) -> String {
    let mut value = serde_json::json!(line);
    surroundings.secrets.mask_json(&mut value);
    value.to_string()
}
