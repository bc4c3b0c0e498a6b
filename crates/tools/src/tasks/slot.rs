//! One task's life, from its first event to its last.

use std::{panic::AssertUnwindSafe, path::PathBuf, sync::Arc, time::Duration};

use agent_core::{
    CancellationToken, EventKind, StateChange, Tokens,
    event::{BackgroundTask, EventSender, TaskReport, TaskStatus},
};
use futures_util::FutureExt;
use tokio::{
    task::JoinHandle,
    time::{Instant, sleep},
};

use super::registry::Registry;

/// How long cancelled work may take to end itself before it is dropped.
const GRACE: Duration = Duration::from_secs(2);
pub(super) const STOP_WAIT: Duration = GRACE.saturating_add(Duration::from_secs(1));

/// How a task's work ended.
pub(crate) struct Ending {
    pub(crate) status: TaskStatus,
    /// Completes a sentence whose subject is the task.
    pub(crate) summary: String,
    /// What the model is told besides.
    pub(crate) text: String,
    pub(crate) output_file: Option<PathBuf>,
    pub(crate) tokens: Tokens,
}

impl Ending {
    pub(crate) fn new(status: TaskStatus, summary: impl Into<String>) -> Self {
        Self { status, summary: summary.into(), text: String::new(), output_file: None, tokens: Tokens::default() }
    }

    pub(super) fn stopped() -> Self {
        Self::new(TaskStatus::Stopped, "was stopped")
    }

    /// The summary and the text, for the model.
    pub(super) fn describe(&self, subject: &str) -> String {
        format!("{subject} {}.\n{}", self.summary.trim_end_matches('.'), self.text).trim_end().to_owned()
    }
}

/// A place in the registry, given back on drop.
pub(crate) struct Slot {
    pub(super) registry: Arc<Registry>,
    pub(super) task: BackgroundTask,
    pub(super) events: EventSender,
    pub(super) cancel: CancellationToken,
}

impl Slot {
    /// Starts the work, whose ending becomes news for the model. The call's result must carry the returned change,
    /// from which a resumed session learns that the task is gone.
    pub(crate) async fn run_in_background(self, work: impl Future<Output = Ending> + Send + 'static) -> StateChange {
        let sort = if self.task.subagent.is_some() { "subagent" } else { "command" };
        let (id, description) = (self.task.id.clone(), format!("{sort}: {}", self.task.description));
        self.start(work, true).await;
        StateChange::TaskStarted { id, description }
    }

    /// Runs the work to its end. Dropping the future stops it, and its last event is still sent.
    pub(super) async fn run(self, work: impl Future<Output = Ending> + Send + 'static) -> Ending {
        let _stop_on_drop = self.cancel.clone().drop_guard();
        self.start(work, false).await.await.unwrap_or_else(|_| Ending::stopped())
    }

    #[allow(clippy::async_yields_async, reason = "the caller decides whether to wait for the end")]
    async fn start(self, work: impl Future<Output = Ending> + Send + 'static, is_news: bool) -> JoinHandle<Ending> {
        self.events.emit(EventKind::TaskStarted(self.task.clone())).await;
        tokio::spawn(async move {
            let ending = self.finish(work).await;
            let subject = format!("Background task {} ({})", self.task.id, self.task.description);
            self.registry.release(&self.task.id, is_news.then(|| ending.describe(&subject)));
            ending
        })
    }

    async fn finish(&self, work: impl Future<Output = Ending>) -> Ending {
        let started = Instant::now();
        let ending = tokio::select! {
            ending = AssertUnwindSafe(work).catch_unwind() => {
                ending.unwrap_or_else(|_| Ending::new(TaskStatus::Failed, "failed with an internal error"))
            }
            () = self.cancel.cancelled().then(|()| sleep(GRACE)) => Ending::stopped(),
        };
        self.registry.stop(|live| live.starter.as_ref() == Some(&self.task.id)).await;
        let summary = format!("{} {}", self.task.description, ending.summary);
        let mut report = TaskReport::new(ending.status, summary, started.elapsed());
        (report.output_file, report.tokens) = (ending.output_file.clone(), ending.tokens);
        self.events.emit(EventKind::TaskFinished(self.task.clone(), report)).await;
        ending
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.registry.release(&self.task.id, None);
    }
}
