//! One task's life, from its first event to its last.

use std::{panic::AssertUnwindSafe, path::PathBuf, sync::Arc, time::Duration};

use agent_core::{
    CancellationToken, EventKind, StateChange, Tokens,
    event::{BackgroundTask, EventSender, TaskReport, TaskStatus},
};
use futures_util::{FutureExt, future::BoxFuture};
use tokio::{
    task::JoinHandle,
    time::{Instant, sleep},
};

use super::registry::Registry;

/// How long cancelled work may take to end itself before it is dropped.
const GRACE: Duration = Duration::from_secs(2);
pub(super) const STOP_WAIT: Duration = GRACE.saturating_add(Duration::from_secs(1));

/// What a task does.
type TaskFuture = BoxFuture<'static, TaskOutcome>;

/// How a task's work ended.
pub(crate) struct TaskOutcome {
    pub(crate) status: TaskStatus,
    /// Completes a sentence whose subject is the task.
    pub(crate) summary: String,
    /// Further text for the model, such as a subagent's report.
    pub(crate) text: String,
    pub(crate) output_file: Option<PathBuf>,
    pub(crate) tokens: Tokens,
}

impl TaskOutcome {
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

/// A task's slot in the registry, which is freed on drop.
pub(crate) struct TaskSlot {
    pub(super) registry: Arc<Registry>,
    pub(super) task: BackgroundTask,
    pub(super) events: EventSender,
    pub(super) cancel: CancellationToken,
}

impl TaskSlot {
    pub(crate) fn id(&self) -> &str {
        &self.task.id
    }

    /// Starts the work, and notifies the model when it ends. The call's result must carry the returned change, from
    /// which a resumed session learns that the task was lost. `log` is a command's output file, and how much of it the model
    /// has seen.
    pub(crate) async fn run_in_background(self, work: TaskFuture, log: Option<(PathBuf, u64)>) -> StateChange {
        self.registry.follow(&self.task.id, log);
        let kind = if self.task.subagent.is_some() { "subagent" } else { "command" };
        let (id, description) = (self.task.id.clone(), format!("{kind}: {}", self.task.description));
        self.start(work, true).await;
        StateChange::TaskStarted { id, description }
    }

    /// Runs the work to its end. Dropping the future stops it, and its last event is still sent.
    pub(super) async fn run(self, work: TaskFuture) -> TaskOutcome {
        let _stop_on_drop = self.cancel.clone().drop_guard();
        self.start(work, false).await.await.unwrap_or_else(|_| TaskOutcome::stopped())
    }

    #[allow(clippy::async_yields_async, reason = "the caller decides whether to wait for the end")]
    async fn start(self, work: TaskFuture, notifies: bool) -> JoinHandle<TaskOutcome> {
        self.events.emit(EventKind::TaskStarted(self.task.clone())).await;
        tokio::spawn(async move {
            let outcome = self.finish(work).await;
            let subject = format!("Background task {} ({})", self.task.id, self.task.description);
            self.registry.release(&self.task.id, notifies.then(|| outcome.describe(&subject)));
            outcome
        })
    }

    async fn finish(&self, work: TaskFuture) -> TaskOutcome {
        let started = Instant::now();
        let outcome = tokio::select! {
            outcome = AssertUnwindSafe(work).catch_unwind() => {
                outcome.unwrap_or_else(|_| TaskOutcome::new(TaskStatus::Failed, "failed with an internal error"))
            }
            () = self.cancel.cancelled().then(|()| sleep(GRACE)) => TaskOutcome::stopped(),
        };
        self.registry.stop(|live| live.owner.as_ref() == Some(&self.task.id)).await;
        let summary = format!("{} {}", self.task.description, outcome.summary);
        let mut report = TaskReport::new(outcome.status, summary, started.elapsed());
        (report.output_file, report.tokens) = (outcome.output_file.clone(), outcome.tokens);
        self.events.emit(EventKind::TaskFinished(self.task.clone(), report)).await;
        outcome
    }
}

impl Drop for TaskSlot {
    fn drop(&mut self) {
        self.registry.release(&self.task.id, None);
    }
}
