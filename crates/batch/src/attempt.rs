//! One run of one task.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use agent_core::{
    End, EndClass, Event, EventKind, ItemKind, ModelErrorKind, Money, Secrets, Tokens, TurnResult, off_thread,
};
use agent_runtime::{Agent, Builder, Resume, SetupError, SetupErrorKind};

use crate::{
    Check, Progress, Status, TaskAttempt, TaskResult, disk,
    fingerprint::Fingerprint,
    folder::{TaskStart, attempt_patch_name, patch_name, worktree_name},
    options,
    plan::{PlannedTask, Workspace},
    result::{Abort, AbortCause},
    run::Run,
    task::Task,
    worktree::{self, WorktreeSource},
};

const RESUME_PROMPT: &str = "The last run of the task above ended before it was reported as done. Look at how things stand \
                     now, finish whatever is left, and give the answer that the task asks for.";

pub(crate) enum Outcome {
    Ended(TaskResult),
    Aborted(TaskResult, Abort),
    SetupFailed(SetupError),
}

struct Attempt<'a> {
    run: &'a Run<'a>,
    task: &'a Task,
    workspace: &'a Workspace,
    /// The path of the task's own working tree, if it has one.
    tree: PathBuf,
    patch: PathBuf,
}

pub(crate) async fn run<'a>(run: &'a Run<'a>, PlannedTask { task, workspace }: &'a PlannedTask) -> Outcome {
    let (tree, patch) = (run.folder.path.join(worktree_name(&task.id)), run.folder.path.join(patch_name(&task.id)));
    let attempt = Attempt { run, task, workspace, tree, patch };
    let (agent, start) = tokio::select! {
        ready = attempt.set_up() => match ready {
            Ok(ready) => ready,
            Err(error) => return Outcome::SetupFailed(error),
        },
        abort = run.state.interrupted() => return Outcome::Aborted(run.previous_result(task), abort),
    };
    run.state.record_setup();
    let (cost_before, secrets) = (agent.history().cost().total(), agent.controls().secrets().clone());
    let (turn, model, abort) = attempt.run_turn(agent, cost_before).await;

    let mut result = attempt.result_of(&turn, &secrets);
    result.model = model.or(result.model);
    result.base_commit = start.base_commit;
    // Otherwise the tree may hold work that the patch does not.
    let is_done_with_tree =
        abort.is_none() && turn.patch_error.is_none() && !matches!(turn.end, End::PatchFailed | End::JournalFailed);
    result.patch = attempt.clean_up(is_done_with_tree).await;
    result.worktree = (abort.is_none() && attempt.tree.exists()).then(|| worktree_name(&task.id));
    match abort {
        Some(abort) => Outcome::Aborted(result, abort),
        None => Outcome::Ended(result),
    }
}

fn session_file(sessions: &Path, start: &TaskStart) -> PathBuf {
    sessions.join(format!("{}.jsonl", start.session_id))
}

impl Attempt<'_> {
    async fn set_up(&self) -> Result<(Agent, TaskStart), SetupError> {
        let start = self.start().await.map_err(|error| SetupError::caused_by("the output folder", error))?;
        let root = match self.workspace {
            Workspace::InPlace { folder, .. } => folder.clone(),
            Workspace::Worktree(source) => {
                if !self.tree.exists() {
                    let commit = start.base_commit.clone().unwrap_or_else(|| source.commit.clone());
                    let made = self
                        .run
                        .git
                        .create(&WorktreeSource { commit, ..source.clone() }, &self.tree, Some(&self.patch))
                        .await;
                    made.map_err(|error| SetupError::caused_by("the working tree cannot be made", error))?;
                }
                self.tree.join(&source.subfolder)
            }
        };
        let (mut options, sessions) = (options::for_task(&self.run.options, self.task), self.run.folder.sessions());
        let session = session_file(&sessions, &start);
        if session.metadata().is_ok_and(|file| file.len() > 0) {
            options.resume = Some(Resume::Session(start.session_id.to_string()));
        } else {
            (options.session_id, options.name) = (Some(start.session_id), Some(self.task.id.clone()));
        }
        let holds_sessions = sessions.starts_with(&root);
        (options.session_dir, options.patch) = (Some(sessions), Some(self.patch.clone()));
        let builder = Builder::new(root, self.run.environment.clone()).options(options).shared(self.run.shared.clone());
        let builder = match self.workspace {
            Workspace::InPlace { .. } => builder,
            Workspace::Worktree(source) => builder.clone_of(&source.repository),
        };
        let agent = builder.build().await.map_err(|mut error| {
            if holds_sessions && error.kind == SetupErrorKind::Sandbox {
                error.problem.push_str(" A batch keeps its sessions in the folder that --out names.");
            }
            error
        })?;
        Ok((agent, start))
    }

    /// The record of the task's first run, or a new one if there was none or the task has changed since.
    async fn start(&self) -> io::Result<TaskStart> {
        let commit = match self.workspace {
            Workspace::InPlace { .. } => None,
            Workspace::Worktree(source) => Some(source.commit.clone()),
        };
        let (folder, id) = (self.run.folder.clone(), self.task.id.clone());
        let new = TaskStart::new(Fingerprint::with_inputs(self.task, &self.run.inputs), commit);
        // Without its session, earlier work would become a part of the starting tree, and be missing from the next patch.
        let never_began = self.run.earlier.get(&id).is_some_and(|result| result.session_id.is_none());
        let (sessions, has_work) = (folder.sessions(), self.patch.exists() || (self.tree.exists() && !never_began));
        let can_resume = move |start: &TaskStart| !has_work || session_file(&sessions, start).exists();
        off_thread(move || match folder.start_of(&id)?.filter(can_resume) {
            Some(earlier) if earlier.fingerprint == new.fingerprint => Ok(earlier),
            Some(earlier) if earlier.fingerprint.matches(&new.fingerprint) => {
                folder.complete_fingerprint(&id, &new.fingerprint).map(|()| earlier)
            }
            _ => folder.supersede_work(&id).and_then(|()| folder.set_start(&id, &new)).map(|()| new),
        })
        .await
    }

    /// Also returns the model that got the last request.
    async fn run_turn(
        &self,
        mut agent: Agent,
        cost_before: Option<Money>,
    ) -> (TurnResult, Option<String>, Option<Abort>) {
        let report = |event: &Event| (self.run.report)(Progress::Event(&self.task.id, event));
        let was_asked = agent.history().items().iter().any(|item| item.kind == ItemKind::Prompt);
        // A slash command sets the model and the tools for one turn only, so it is given again.
        let prompt = if was_asked && !self.task.prompt.starts_with('/') { RESUME_PROMPT } else { &self.task.prompt };
        let (controls, mut is_interrupted, mut model) = (agent.controls(), false, None);
        let mut turn = agent.submit(prompt.to_owned());
        let result = loop {
            tokio::select! {
                event = turn.next_event() => {
                    let event = event.expect("a turn's last event is its result");
                    report(&event);
                    if let (EventKind::RequestStarted(request), None) = (&event.kind, &event.parent_call) {
                        model = Some(request.model.clone());
                    }
                    if let Some(result) = event.turn_result() {
                        break result.clone();
                    }
                }
                _ = self.run.state.interrupted(), if !is_interrupted => {
                    is_interrupted = true;
                    controls.interrupt();
                }
            }
        };
        drop(turn);
        let abort = self.abort_reason(&result, cost_before);
        // The turn has been saved; only the cost of work in the background can be missing.
        let _ = agent.close(|event| report(&event)).await;
        (result, model, abort)
    }

    /// Why the task is unfinished, if the turn ended for a reason that is not the task's fault.
    fn abort_reason(&self, turn: &TurnResult, cost_before: Option<Money>) -> Option<Abort> {
        use ModelErrorKind::{Authentication, Billing, Certificate, ModelUnavailable, Permission, UnknownModel};
        let has_flags_model = !self.task.names_model() && self.run.options.model.is_some();
        let cause = match &turn.end {
            end if end.class() == EndClass::Interrupted => return self.run.state.interruption(),
            end if end.class() == EndClass::Transient => AbortCause::ApiUnavailable,
            End::JournalFailed => AbortCause::Interrupted,
            End::BudgetExhausted if self.is_total_exhausted(turn, cost_before) => AbortCause::BatchBudgetExhausted,
            End::ApiError(error) => match error.kind {
                Authentication | Billing | Certificate => AbortCause::ApiRejected,
                Permission | ModelUnavailable if !self.task.names_model() => AbortCause::ApiRejected,
                UnknownModel if has_flags_model => AbortCause::ApiRejected,
                _ => return None,
            },
            _ => return None,
        };
        Some(Abort(cause, turn.error.clone().unwrap_or_else(|| turn.end.name().to_owned())))
    }

    /// Whether it was the batch's budget that ran out, rather than the task's own.
    fn is_total_exhausted(&self, turn: &TurnResult, cost_before: Option<Money>) -> bool {
        let spent = turn.cost.total().unwrap_or_default() - cost_before.unwrap_or_default();
        let is_tighter = |total: Money| self.task.max_budget.is_none_or(|own| total <= own - spent);
        self.run.folder.spending.failure().is_some()
            || self.run.budget.as_ref().is_some_and(|total| is_tighter(total.remaining()))
    }

    fn result_of(&self, turn: &TurnResult, secrets: &Secrets) -> TaskResult {
        let top = match self.workspace {
            Workspace::InPlace { top, .. } => top,
            Workspace::Worktree(_) => &self.tree,
        };
        let from_top = |path: &PathBuf| path.strip_prefix(top).unwrap_or(path).to_string_lossy().into_owned();
        let mut result = self.run.previous_result(self.task);
        result.status = if turn.is_success() { Status::Succeeded } else { Status::Failed };
        result.terminal_reason = turn.end.name().to_owned();
        result.error = turn.error.as_deref().map(|error| secrets.mask(error).into_owned());
        result.result = secrets.mask(&turn.text).into_owned();
        result.structured_output.clone_from(&turn.structured_output);
        result.structured_output.iter_mut().for_each(|value| secrets.mask_json(value));
        result.total_cost_usd = turn.cost.total().map(Money::dollars);
        result.tokens = Tokens::default();
        turn.cost.models.values().for_each(|totals| result.tokens += totals.tokens);
        let attempts = turn.attempts.iter().zip(1..).map(|(attempt, number)| TaskAttempt {
            model: attempt.model.clone(),
            terminal_reason: attempt.reason.clone(),
            error: attempt.error.clone(),
            cost_usd: attempt.cost.map(Money::dollars),
            patch: attempt.patch.as_ref().map(|_| attempt_patch_name(&self.task.id, number)),
        });
        result.attempts = attempts.collect();
        result.num_turns = turn.rounds;
        result.duration_ms = turn.duration.as_millis().try_into().unwrap_or(u64::MAX);
        result.denied_calls = turn.denials.len();
        result.checks = turn.checks.iter().map(Check::of).collect();
        result.files_changed = turn.files_changed.iter().map(from_top).collect();
        result.session_id = Some(turn.session_id);
        result
    }

    /// Returns the patch's name, if anything changed. The working tree is removed only once the patch is on the disk.
    async fn clean_up(&self, remove_tree: bool) -> Option<String> {
        let (patch, tree) = (self.patch.clone(), self.tree.clone());
        let tidying =
            move || sync_patch(&patch).and_then(|()| if remove_tree { worktree::remove(&tree) } else { Ok(()) });
        if let Err(error) = off_thread(tidying).await {
            (self.run.report)(Progress::Notice(&format!(
                "{}: its working tree could not be removed: {error}",
                self.task.id
            )));
        }
        self.patch.exists().then(|| patch_name(&self.task.id))
    }
}

/// Flushes the patch to the disk. An empty one is removed, since `git apply` fails on it.
fn sync_patch(patch: &Path) -> io::Result<()> {
    match disk::if_exists(File::open(patch))? {
        Some(file) if file.metadata()?.len() == 0 => fs::remove_file(patch),
        Some(file) => file.sync_all(),
        None => Ok(()),
    }
}
