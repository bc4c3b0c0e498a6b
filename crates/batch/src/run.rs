//! Runs tasks side by side, and stops beginning new ones when none could succeed.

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
    fingerprint::{Conditions, Fingerprint},
    folder::Folder,
    plan::{Lane, Planned},
    result::{Cause, Halt},
    task::Task,
    worktree::Git,
};

/// So many tasks in a row that used up their retries mean an outage, which each further one would only wait out.
const OUTAGES_IN_A_ROW: usize = 5;

/// What the tasks of a run have in common.
pub(crate) struct Run<'a> {
    pub folder: Arc<Folder>,
    pub options: Options,
    pub conditions: Conditions,
    pub environment: Environment,
    pub shared: Shared,
    pub budget: Option<Budget>,
    pub git: Git,
    /// The last results of tasks that are taken up again, by id.
    pub earlier: HashMap<String, TaskResult>,
    pub course: &'a Course,
    pub report: &'a (dyn Fn(Progress<'_>) + Sync),
}

/// Whether a run goes on.
#[derive(Default)]
pub(crate) struct Course {
    /// Why no further task begins.
    halt: OnceLock<Halt>,
    /// Why running tasks must end too.
    interruption: OnceLock<Halt>,
    interrupted: CancellationToken,
    /// What is wrong with the options or variables of every task.
    refusal: OnceLock<SetupError>,
    any_set_up: AtomicBool,
    outages: AtomicUsize,
}

impl Course {
    pub(crate) fn interrupt(&self, halt: Halt) {
        self.interruption.get_or_init(|| halt);
        self.interrupted.cancel();
    }

    pub(crate) fn interruption(&self) -> Option<Halt> {
        self.interruption.get().cloned()
    }

    pub(crate) async fn interrupted(&self) -> Halt {
        self.interrupted.cancelled().await;
        self.interruption().expect("it is set before the token is cancelled")
    }

    pub(crate) fn note_set_up(&self) {
        self.any_set_up.store(true, Relaxed);
    }

    pub(crate) fn refusal(&self) -> Option<SetupError> {
        self.refusal.get().filter(|_| !self.any_set_up.load(Relaxed)).cloned()
    }

    fn halt(&self) -> Option<Halt> {
        self.halt.get().cloned().or_else(|| self.interruption())
    }

    fn note(&self, cut_off_by: Option<&Halt>) {
        match cut_off_by {
            None => self.outages.store(0, Relaxed),
            Some(Halt(Cause::Unavailable, _)) if self.outages.fetch_add(1, Relaxed) + 1 < OUTAGES_IN_A_ROW => {}
            Some(halt) => drop(self.halt.set(halt.clone())),
        }
    }
}

impl Run<'_> {
    pub(crate) async fn all(&self, lanes: Vec<Lane>, jobs: NonZeroUsize) -> Vec<TaskResult> {
        stream::iter(lanes).map(|lane| self.lane(lane)).buffer_unordered(jobs.get()).concat().await
    }

    async fn lane(&self, lane: Lane) -> Vec<TaskResult> {
        // What follows a task that was cut off would start from half of its work, and end up in its patch.
        let (mut results, mut held_up) = (Vec::new(), None);
        for planned in &lane {
            if let Some(result) = self.instead_of_running(&planned.task, held_up.clone()) {
                (self.report)(Progress::Skipped(&result));
                results.push(result);
                continue;
            }
            let result;
            (result, held_up) = self.one(planned).await;
            results.push(result);
        }
        results
    }

    fn instead_of_running(&self, task: &Task, held_up: Option<Halt>) -> Option<TaskResult> {
        match self.course.refusal() {
            Some(error) => Some(self.so_far(task).not_set_up(error.to_string())),
            None => self.course.halt().or(held_up).map(|halt| self.so_far(task).cut_off(halt)),
        }
    }

    async fn one(&self, planned: &Planned) -> (TaskResult, Option<Halt>) {
        (self.report)(Progress::Started(&planned.task.id));
        let (result, halt) = match Box::pin(attempt::run(self, planned)).await {
            Outcome::Ended(result) => (result, None),
            Outcome::CutOff(result, halt) => (result.cut_off(halt.clone()), Some(halt)),
            Outcome::NotSetUp(error) => {
                self.find_whose_fault(&error).await;
                (self.so_far(&planned.task).not_set_up(error.to_string()), None)
            }
        };
        self.course.note(halt.as_ref());
        let (folder, line) = (self.folder.clone(), result.to_line());
        if let Err(error) = off_thread(move || folder.add(&line)).await {
            // The summary is still to be written, and may yet hold this result.
            self.course.note(Some(&Halt(Cause::Interrupted, format!("A result could not be saved: {error}"))));
        }
        (self.report)(Progress::Ended(&result));
        (result, halt)
    }

    /// What is known of a task before this run's attempt.
    pub(crate) fn so_far(&self, task: &Task) -> TaskResult {
        let missing = || TaskResult::missing(task, Fingerprint::under(task, &self.conditions), String::new());
        self.earlier.get(&task.id).cloned().unwrap_or_else(missing)
    }

    /// If an empty folder gives the same error, the fault is not the task's, and every other would fail so too.
    async fn find_whose_fault(&self, error: &SetupError) {
        if self.course.any_set_up.load(Relaxed) || self.course.refusal.get().is_some() {
            return;
        }
        let Ok(empty) = tempfile::tempdir_in(&self.folder.path) else { return };
        let mut options = self.options.clone();
        options.no_session_persistence = true;
        let probe = Builder::new(empty.path(), self.environment.clone()).options(options).shared(self.shared.clone());
        if Box::pin(probe.build()).await.is_err_and(|again| again == *error) {
            self.course.refusal.get_or_init(|| error.clone());
        }
    }
}
