//! Runs tasks in parallel, and starts no further ones once none could succeed.

use std::{
    collections::HashMap,
    num::NonZeroUsize,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
};

use agent_core::off_thread;
use agent_runtime::{Budget, Builder, Environment, Options, SetupError, Shared};
use futures_util::{StreamExt, stream};
use tokio_util::sync::CancellationToken;

use crate::{
    Progress, TaskResult,
    attempt::{self, Outcome},
    fingerprint::{BatchInputs, Fingerprint},
    folder::OutputFolder,
    plan::{PlannedTask, TaskQueue},
    result::{Abort, AbortCause},
    task::Task,
    worktree::Git,
};

/// After this many tasks in a row have used up their retries, the API counts as down and no further task begins.
const OUTAGES_IN_A_ROW: usize = 5;

/// What the tasks of a run have in common.
pub(crate) struct Run<'a> {
    pub folder: Arc<OutputFolder>,
    pub options: Options,
    pub inputs: BatchInputs,
    pub environment: Environment,
    pub shared: Shared,
    pub budget: Option<Budget>,
    pub git: Git,
    /// The last results of tasks that are resumed, by id.
    pub earlier: HashMap<String, TaskResult>,
    pub state: &'a RunState,
    pub report: &'a (dyn Fn(Progress<'_>) + Sync),
}

/// Whether the batch keeps starting and running tasks, and why not.
#[derive(Default)]
pub(crate) struct RunState {
    /// Why no further task begins.
    abort: OnceLock<Abort>,
    /// Why running tasks must end too.
    interruption: OnceLock<Abort>,
    interrupted: CancellationToken,
    /// A set-up error that every task would have, because it comes from the shared options or variables.
    setup_error: OnceLock<SetupError>,
    any_set_up: AtomicBool,
    outages: AtomicUsize,
}

impl RunState {
    pub(crate) fn interrupt(&self, abort: Abort) {
        self.interruption.get_or_init(|| abort);
        self.interrupted.cancel();
    }

    pub(crate) fn interruption(&self) -> Option<Abort> {
        self.interruption.get().cloned()
    }

    pub(crate) async fn interrupted(&self) -> Abort {
        self.interrupted.cancelled().await;
        self.interruption().expect("it is set before the token is cancelled")
    }

    pub(crate) fn record_setup(&self) {
        self.any_set_up.store(true, Relaxed);
    }

    pub(crate) fn setup_error(&self) -> Option<SetupError> {
        self.setup_error.get().filter(|_| !self.any_set_up.load(Relaxed)).cloned()
    }

    fn abort(&self) -> Option<Abort> {
        self.abort.get().cloned().or_else(|| self.interruption())
    }

    fn record_outcome(&self, abort: Option<&Abort>) {
        match abort {
            None => self.outages.store(0, Relaxed),
            Some(Abort(AbortCause::ApiUnavailable, _)) if self.outages.fetch_add(1, Relaxed) + 1 < OUTAGES_IN_A_ROW => {
            }
            Some(abort) => drop(self.abort.set(abort.clone())),
        }
    }
}

impl Run<'_> {
    pub(crate) async fn run_all(&self, queues: Vec<TaskQueue>, jobs: NonZeroUsize) -> Vec<TaskResult> {
        stream::iter(queues).map(|queue| self.run_queue(queue)).buffer_unordered(jobs.get()).concat().await
    }

    async fn run_queue(&self, queue: TaskQueue) -> Vec<TaskResult> {
        // An aborted task blocks the rest of its queue, which would start from its half-done work and get into its patch.
        let (mut results, mut blocked_by) = (Vec::new(), None);
        for planned in &queue {
            if let Some(result) = self.skipped_result(&planned.task, blocked_by.clone()) {
                (self.report)(Progress::Skipped(&result));
                results.push(result);
                continue;
            }
            let result;
            (result, blocked_by) = self.run_task(planned).await;
            results.push(result);
        }
        results
    }

    fn skipped_result(&self, task: &Task, blocked_by: Option<Abort>) -> Option<TaskResult> {
        match self.state.setup_error() {
            Some(error) => Some(self.previous_result(task).setup_failed(error.to_string())),
            None => self.state.abort().or(blocked_by).map(|abort| self.previous_result(task).aborted(abort)),
        }
    }

    async fn run_task(&self, planned: &PlannedTask) -> (TaskResult, Option<Abort>) {
        (self.report)(Progress::Started(&planned.task.id));
        let (result, abort) = match Box::pin(attempt::run(self, planned)).await {
            Outcome::Ended(result) => (result, None),
            Outcome::Aborted(result, abort) => (result.aborted(abort.clone()), Some(abort)),
            Outcome::SetupFailed(error) => {
                self.detect_shared_setup_error(&error).await;
                (self.previous_result(&planned.task).setup_failed(error.to_string()), None)
            }
        };
        self.state.record_outcome(abort.as_ref());
        let (folder, line) = (self.folder.clone(), result.to_line());
        if let Err(error) = off_thread(move || folder.add(&line)).await {
            // The summary is still to be written, and may yet hold this result.
            self.state
                .record_outcome(Some(&Abort(AbortCause::Interrupted, format!("A result could not be saved: {error}"))));
        }
        (self.report)(Progress::Ended(&result));
        (result, abort)
    }

    /// What is known of a task before this run's attempt.
    pub(crate) fn previous_result(&self, task: &Task) -> TaskResult {
        let missing = || TaskResult::missing(task, Fingerprint::with_inputs(task, &self.inputs), String::new());
        self.earlier.get(&task.id).cloned().unwrap_or_else(missing)
    }

    /// If an agent in an empty folder gives the same error, the task is not at fault, and every other would fail too.
    async fn detect_shared_setup_error(&self, error: &SetupError) {
        if self.state.any_set_up.load(Relaxed) || self.state.setup_error.get().is_some() {
            return;
        }
        let Ok(empty) = tempfile::tempdir_in(&self.folder.path) else { return };
        let mut options = self.options.clone();
        options.no_session_persistence = true;
        let probe = Builder::new(empty.path(), self.environment.clone()).options(options).shared(self.shared.clone());
        if Box::pin(probe.build()).await.is_err_and(|again| again.to_string() == error.to_string()) {
            self.state.setup_error.get_or_init(|| error.clone());
        }
    }
}
