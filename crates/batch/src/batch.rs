//! A batch from its tasks to its summary.

use std::{collections::HashMap, num::NonZeroUsize, path::PathBuf, sync::Arc, time::Duration};

use agent_core::{Event, off_thread};
use agent_runtime::{Budget, BudgetStore, Environment, Options, SetupError, Shared};

use crate::{
    Error, Shard, Summary, TaskResult, Tasks,
    backlog::Backlog,
    fingerprint::BatchInputs,
    folder::{self, OutputFolder},
    options,
    plan::{self, TaskQueue},
    result::{Abort, AbortCause},
    run::{Run, RunState},
    worktree::Git,
};

const DEFAULT_JOBS: NonZeroUsize = NonZeroUsize::new(4).expect("not zero");

/// Tasks, and how to run them.
#[derive(Clone, Debug)]
#[must_use]
pub struct Batch {
    tasks: Tasks,
    base: PathBuf,
    out: PathBuf,
    environment: Environment,
    options: Options,
    jobs: NonZeroUsize,
    shard: Option<Shard>,
    retry_failed: bool,
}

/// What a running batch reports. Each task has exactly one `Skipped` or one `Ended`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Progress<'a> {
    /// Comes first: the batch, or its shard, has this many tasks.
    Planned(usize),
    /// A task does not run, since it is finished or the batch has stopped.
    Skipped(&'a TaskResult),
    /// The task with this id begins or resumes.
    Started(&'a str),
    /// Something happened in the task with this id.
    Event(&'a str, &'a Event),
    /// A task's result is saved.
    Ended(&'a TaskResult),
    /// Something for the user to know.
    Notice(&'a str),
}

impl Batch {
    /// A batch whose relative paths start at `base`, which keeps its results in `out` and sees only these variables.
    pub fn new(tasks: Tasks, base: impl Into<PathBuf>, out: impl Into<PathBuf>, environment: Environment) -> Self {
        let (base, out, options) = (base.into(), out.into(), Options::default());
        Self { tasks, base, out, environment, options, jobs: DEFAULT_JOBS, shard: None, retry_failed: false }
    }

    /// Sets the options of every task, with two exceptions. `timeout` bounds this run of the batch. `max_budget` bounds all its
    /// runs and shards together. Options that name a session, a patch or a recording are refused.
    pub fn options(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// Sets how many tasks run at a time. The default is 4.
    pub fn jobs(self, jobs: NonZeroUsize) -> Self {
        Self { jobs, ..self }
    }

    /// Runs only this shard's tasks, in a subfolder of the output folder, with an equal share of the budget.
    pub fn shard(self, shard: impl Into<Option<Shard>>) -> Self {
        Self { shard: shard.into(), ..self }
    }

    /// Also resumes the tasks that have failed.
    pub fn retry_failed(self, retry_failed: bool) -> Self {
        Self { retry_failed, ..self }
    }

    /// Runs what is left to do. When `stop` is ready, running tasks are interrupted and saved, and no other begins.
    pub async fn run(
        self,
        stop: impl Future<Output = ()>,
        report: impl Fn(Progress<'_>) + Sync,
    ) -> Result<Summary, Error> {
        let (state, timeout) = (RunState::default(), self.options.timeout.unwrap_or(Duration::MAX));
        let watching = async {
            state.interrupt(tokio::select! {
                () = stop => Abort(AbortCause::Interrupted, "The batch was interrupted.".to_owned()),
                () = tokio::time::sleep(timeout) => Abort(AbortCause::BatchTimeout, "The batch's time ran out.".to_owned()),
            });
            std::future::pending().await
        };
        tokio::select! {
            biased;
            never = watching => never,
            summary = self.execute(&state, &report) => summary,
        }
    }

    async fn execute(self, state: &RunState, report: &(dyn Fn(Progress<'_>) + Sync)) -> Result<Summary, Error> {
        let base = self.base.canonicalize().map_err(|error| Error::at_path(&self.base, error))?;
        let (out, shard, total) = (base.join(&self.out), self.shard, self.options.max_budget);
        let mut options = options::for_all(self.options, &base)?;
        options.own_files.push(out.clone());
        let git = Git::new(&self.environment);
        git.check().await.map_err(|error| SetupError::caused_by("a batch needs git for its patches", error))?;

        let (given, environment, start) = (options.clone(), self.environment.clone(), base.clone());
        let inputs = off_thread(move || BatchInputs::new(given, &environment, &start)).await;
        let (folder, stored) = off_thread(move || OutputFolder::open(&out, shard)).await?;
        let mut tasks = self.tasks.0;
        tasks.retain(|task| shard.is_none_or(|shard| shard.holds(&task.id)));
        let order: HashMap<_, _> = tasks.iter().map(|task| task.id.clone()).zip(0_usize..).collect();
        let mut backlog = Backlog::of(tasks, stored, &inputs, self.retry_failed);
        let queues = plan::queues(std::mem::take(&mut backlog.pending), &options, &base, &git).await?;
        let folder = Arc::new(folder);
        let opened = folder.clone();
        let storing = move || backlog.store(&opened).map(|()| backlog).map_err(|e| Error::at_path(&opened.path, e));
        let Backlog { finished: mut results, earlier, others, superseded, .. } = off_thread(storing).await?;
        let (skipped, lost_to_kills) = (results.len(), folder.spending.lost_to_kills);

        report(Progress::Planned(order.len()));
        results.iter().map(Progress::Skipped).for_each(report);
        if !superseded.is_empty() {
            let count = superseded.len();
            let notice = format!("Tasks that start over, since they or the flags have changed: {count}.");
            report(Progress::Notice(&format!("{notice} Their results and patches have moved to superseded/.")));
        }
        if let Some(notice) = sequential_notice(&queues).filter(|_| self.jobs.get() > 1) {
            report(Progress::Notice(&notice));
        }
        let limit = total.map(|total| shard.map_or(total, |shard| shard.share_of(total)));
        let budget = limit.map(|limit| Budget::stored(limit, folder.spent, Arc::new(folder.spending.clone())));
        let (shared, environment) = (Shared::default().budget(budget.clone()), self.environment);
        let run = Run { folder, options, inputs, environment, shared, budget, git, earlier, state, report };
        results.extend(run.run_all(queues, self.jobs).await);
        results.sort_by_key(|result| order[&result.id]);
        finish(&run, Summary { results, skipped, lost_to_kills }, others).await
    }
}

async fn finish(run: &Run<'_>, summary: Summary, others: Vec<TaskResult>) -> Result<Summary, Error> {
    if let Some(budget) = &run.budget {
        // An interrupted attempt released its reservation without saving. `SpendingFile` remembers any error.
        let _ = run.folder.spending.save(budget).await;
    }
    let path = run.folder.path.clone();
    let written = off_thread(move || folder::write_summary(&path, &summary, &others).map(|()| summary)).await;
    match (run.state.setup_error(), run.folder.spending.failure()) {
        (Some(error), _) => Err(error.into()),
        (None, Some(error)) => Err(Error::Unsaved(error)),
        (None, None) => written.map_err(Error::Unsaved),
    }
}

fn sequential_notice(queues: &[TaskQueue]) -> Option<String> {
    let count: usize = queues.iter().map(Vec::len).filter(|length| *length > 1).sum();
    let remedy = r#"With "worktree": true they run in parallel."#;
    (count > 0).then(|| format!("{count} tasks share a folder or a repository, so they run one at a time. {remedy}"))
}
