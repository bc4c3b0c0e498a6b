use std::{
    fmt,
    path::PathBuf,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use agent_core::{Model, ModelError, Observer, Reply, Request, SubagentTask, async_trait};
use parking_lot::Mutex;
use serde::Serialize;

use crate::{
    Error, FORMAT_VERSION, Surroundings,
    file::{Writer, off_thread},
    format::{Answer, Asked, Exchange, Header, Subagent},
};

/// A model that writes each answer of another to a file, before its caller gets it.
///
/// This one is for the main conversation. It belongs outside retries and fallbacks, so that only their outcome is kept.
#[derive(Clone)]
pub struct Recorder {
    shared: Arc<Shared>,
    subagent: Option<Subagent>,
    in_conversation: bool,
}

struct Shared {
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
        let shared = Shared {
            writer: Mutex::new(writer.await?),
            inner: Arc::new(inner),
            surroundings,
            failure: OnceLock::new(),
            turn: AtomicU32::new(1),
            subagents: AtomicU32::new(1),
        };
        Ok(Self { shared: Arc::new(shared), subagent: None, in_conversation: true })
    }

    /// The model for one subagent's conversation.
    #[must_use]
    pub fn subagent(&self, task: &SubagentTask) -> Self {
        let subagent = Subagent::new(self.shared.subagents.fetch_add(1, Relaxed), task, &self.shared.surroundings);
        Self { shared: self.shared.clone(), subagent: Some(subagent), in_conversation: true }
    }

    /// The model for requests that belong to no conversation, such as a tool's own.
    #[must_use]
    pub fn aside(&self) -> Self {
        Self { shared: self.shared.clone(), subagent: None, in_conversation: false }
    }

    /// Marks the end of the work on one prompt.
    ///
    /// A failed write ends the recording but not the run, whose replies are paid for. It is reported here.
    pub fn end_turn(&self) -> Result<(), &Error> {
        self.shared.turn.fetch_add(1, Relaxed);
        self.shared.failure.get().map_or(Ok(()), Err)
    }
}

#[async_trait]
impl Model for Recorder {
    async fn call(&self, request: Request, observer: &dyn Observer) -> Result<Reply, ModelError> {
        let shared = self.shared.clone();
        let (turn, asked) =
            (shared.turn.load(Relaxed), Asked::of(&request, self.in_conversation, &shared.surroundings));
        let outcome = shared.inner.call(request, observer).await;
        if shared.failure.get().is_none() {
            let exchange =
                Exchange { turn, subagent: self.subagent.clone(), request: asked, answer: Answer::of(&outcome) };
            let writing = off_thread(move || shared.writer.lock().append(masked_line(&exchange, &shared.surroundings)));
            if let Err(error) = writing.await {
                self.shared.failure.get_or_init(|| error);
            }
        }
        outcome
    }

    async fn warm_up(&self) {
        self.shared.inner.warm_up().await;
    }
}

fn masked_line(line: &impl Serialize, surroundings: &Surroundings) -> String {
    let mut value = serde_json::json!(line);
    surroundings.secrets.mask_json(&mut value);
    value.to_string()
}

impl fmt::Debug for Recorder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Recorder").finish_non_exhaustive()
    }
}
