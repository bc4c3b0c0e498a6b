mod attempts;

use std::{
    path::{Path, PathBuf},
    pin::pin,
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use agent_core::{
    CancellationToken, OutputStore, PartError, Scope, Secrets, WorkState, async_trait,
    attempts::{MAX_ATTEMPTS, patch_of_attempt},
    off_thread,
    turn::{ChangeTracker, NextWriter, Rewind, TreeChange},
};
use agent_process::{Launcher, Sandbox};
use parking_lot::Mutex;
use serde_json::Value;

use crate::{
    Error,
    git::GitRunner,
    git_state::GitState,
    notices::{self, Notices},
    outcome::{retire_patch, write_patch},
    record::Recorded,
    resume::WriteAccess,
    tracked_tree::{Options, TrackedTree},
};

/// The most of a diff that a turn's record holds.
const MAX_DIFF_BYTES: usize = 1 << 20;
/// How long a patch that was given up has to remove its temporary files.
const CLEAN_UP: Duration = Duration::from_millis(300);

/// Keeps a conversation's change to files in its journal, puts it back on a resume, and writes it as a patch.
///
/// Without a patch file it starts tracking only inside a repository, and a failure is a notice that does not fail the turn.
#[derive(derive_more::Debug)]
#[debug("Tracker")]
#[must_use]
pub struct Tracker {
    options: Options,
    store: Arc<dyn OutputStore>,
    patch_file: Option<PathBuf>,
    sandbox: Option<Sandbox>,
    is_rewindable: bool,
    inner: Arc<TrackerInner>,
}

/// The tracker's shared state. A step finishes on another thread even if its caller is dropped, and leaves its result
/// here.
#[derive(Default)]
struct TrackerInner {
    phase: Mutex<Phase>,
    /// All that the journal must hold, from the session's first record on.
    records: Mutex<Vec<Arc<Value>>>,
    notices: Mutex<Notices>,
    /// The repository as the current attempt found it in this process. A commit between two runs is never undone.
    git_state: Mutex<Option<GitState>>,
    has_begun_attempt: AtomicBool,
}

#[derive(Default)]
enum Phase {
    #[default]
    NotBegun,
    Off,
    On {
        tracked: Box<TrackedTree>,
        /// Whether the last checkpoint succeeded, and nothing may have written to the tree since.
        is_final: bool,
    },
}

impl Tracker {
    /// Creates a tracker that runs git with this launcher. Work that a resume cannot restore is saved as a diff in
    /// `store`.
    pub fn new(launcher: Launcher, store: Arc<dyn OutputStore>) -> Self {
        let options = Options {
            runner: GitRunner { launcher, temp: std::env::temp_dir() },
            filter_runner: None,
            trusts_filters: false,
            excluded: vec![store.folder().to_owned()],
            secrets: Secrets::default(),
            wants_patch: false,
            old_snapshots: Some(store.path_for("snapshots.git")),
        };
        Self { options, store, patch_file: None, sandbox: None, is_rewindable: false, inner: Arc::default() }
    }

    /// Writes the whole change to this absolute path when each turn ends. While a turn runs, there is no such file.
    pub fn patch_file(mut self, file: PathBuf) -> Self {
        (self.patch_file, self.options.wants_patch) = (Some(file.clone()), true);
        self.options.excluded.extend((1..=MAX_ATTEMPTS).map(|number| patch_of_attempt(&file, number)));
        self.leave_out(earlier_patch(&file)).leave_out(file)
    }

    /// Tracks as exactly as for a patch, in a repository or not, so that a failed attempt can be kept and taken back.
    pub fn for_attempts(mut self) -> Self {
        self.options.wants_patch = true;
        self
    }

    /// Leaves out a file or folder that is no part of the work, such as a log, by its absolute path.
    pub fn leave_out(mut self, path: PathBuf) -> Self {
        self.options.excluded.push(path);
        self
    }

    /// Keeps temporary files in this folder, and not in the system's.
    pub fn temp_in(mut self, folder: PathBuf) -> Self {
        self.options.runner.temp = folder;
        self
    }

    /// Sets the secrets, which the session stores by name only. A resume takes the values from its own secrets.
    pub fn secrets(mut self, secrets: Secrets) -> Self {
        self.options.secrets = secrets;
        self
    }

    /// Lets the filters run that the repository's own configuration defines. Otherwise only the user's and git-lfs do.
    pub fn trust_filters(mut self, is_trusted: bool) -> Self {
        self.options.trusts_filters = is_trusted;
        self
    }

    /// Allows [`rewind`](ChangeTracker::rewind). The tracker then also works outside a repository, and looks at the
    /// tree as each turn begins, to tell others' changes from the session's.
    pub fn rewindable(mut self, is_rewindable: bool) -> Self {
        self.is_rewindable = is_rewindable;
        self
    }

    /// Runs filters with this launcher, and puts work back only where its sandbox lets commands write.
    pub fn confined(mut self, launcher: Launcher) -> Self {
        self.sandbox = launcher.sandbox().cloned();
        let temp = self.sandbox.as_ref().map(|sandbox| sandbox.temp_folder().to_owned());
        self.options.filter_runner = temp.map(|temp| GitRunner { launcher, temp });
        self
    }

    async fn step<T: Send + 'static>(&self, step: impl FnOnce(&mut Phase, &TrackerInner) -> T + Send + 'static) -> T {
        let inner = self.inner.clone();
        off_thread(move || {
            let mut phase = inner.phase.lock();
            let result = step(&mut phase, &inner);
            if let Phase::On { tracked, .. } = &mut *phase {
                let records = tracked.take_records();
                inner.records.lock().extend(records);
                let too_large = std::mem::take(&mut tracked.too_large);
                inner.notices.lock().for_user.extend((!too_large.is_empty()).then(|| notices::too_large(&too_large)));
            }
            result
        })
        .await
    }

    async fn start(&self, earlier: &WorkState, scope: &Scope) -> Result<(), Error> {
        let (mut options, root, sandbox) = (self.options.clone(), scope.root.clone(), self.sandbox.clone());
        if let Some(file) = &scope.transcript_path {
            options.excluded.extend([file.clone(), file.with_file_name(scope.session_id.to_string())]);
        }
        let (records, old_base, patch_file) = (earlier.work.clone(), earlier.baseline.clone(), self.patch_file.clone());
        let is_rewindable = self.is_rewindable;
        self.step(move |phase, inner| {
            match phase {
                Phase::NotBegun => {
                    let is_in_repository = || root.ancestors().any(|folder| folder.join(".git").exists());
                    if !options.wants_patch {
                        *phase = Phase::Off;
                        if records.is_empty() && !is_rewindable && !is_in_repository() {
                            return Ok(());
                        }
                    }
                    let may_write = |path: &Path| may_replace(sandbox.as_ref(), path);
                    let access = WriteAccess { may_write: &may_write, folder: &root };
                    let (tracked, notices) =
                        open(&options, &records, old_base.as_deref(), patch_file.as_deref(), &access)?;
                    (*inner.records.lock(), *inner.notices.lock()) = (records, notices);
                    *phase = Phase::On { tracked: Box::new(tracked), is_final: false };
                }
                Phase::Off => {}
                Phase::On { tracked, is_final } => {
                    *is_final = false;
                    if tracked.are_checks_running() || is_rewindable {
                        tracked.checkpoint(NextWriter::Session)?;
                    }
                    tracked.set_writer(NextWriter::Session);
                }
            }
            // The earlier patch is about to be out of date, and a kill must not leave it in place.
            let Some(file) = patch_file else { return Ok(()) };
            let mut notices = inner.notices.lock();
            let kept = std::mem::take(&mut notices.has_lost_work).then(|| earlier_patch(&file));
            if retire_patch(&file, kept.as_deref())? {
                notices.patch_was_kept(&earlier_patch(&file));
            }
            Ok(())
        })
        .await
    }

    async fn finish(&self, is_in_hurry: bool, scope: &Scope) -> Result<Option<TreeChange>, Error> {
        let (cancel, patch_file) = (scope.cancel.child_token(), self.patch_file.clone());
        let _cancel_when_dropped = cancel.clone().drop_guard();
        let mut finishing = pin!(self.step(move |phase, inner| {
            let Phase::On { tracked, is_final } = phase else { return Ok(None) };
            if let Some(file) = &patch_file {
                retire_patch(file, None)?;
            }
            if !*is_final {
                tracked.checkpoint(NextWriter::Nobody)?;
            }
            *is_final = false;
            tracked.git.cancel = cancel.clone();
            let outcome = tracked.outcome(patch_file.is_some(), is_in_hurry, MAX_DIFF_BYTES);
            tracked.git.cancel = CancellationToken::new();
            let outcome = outcome?;
            if let Some((file, patch)) = patch_file.zip(outcome.patch).filter(|_| !cancel.is_cancelled()) {
                write_patch(&file, &patch?)?;
                let nested = (!outcome.repositories.is_empty()).then(|| notices::nested(&outcome.repositories));
                inner.notices.lock().for_user.extend(nested);
            } else if cancel.is_cancelled() {
                return Err(Error::OutOfTime);
            }
            Ok(Some(TreeChange::new(outcome.files, outcome.text)))
        }));
        match scope.cancel.run_until_cancelled(&mut finishing).await {
            Some(change) => change,
            None => tokio::time::timeout(CLEAN_UP, finishing).await.ok().and_then(Result::ok).ok_or(Error::OutOfTime),
        }
    }

    async fn report(&self, scope: &Scope) {
        let notices = std::mem::take(&mut self.inner.notices.lock().for_user);
        for notice in notices {
            scope.events.notice(self.options.secrets.mask(&notice)).await;
        }
    }

    async fn conclude<T>(&self, outcome: Result<Option<T>, Error>, scope: &Scope) -> Result<Option<T>, PartError> {
        self.report(scope).await;
        match outcome {
            Err(error) if self.patch_file.is_none() => {
                scope.events.notice(format!("What commands changed is not listed: {error}")).await;
                Ok(None)
            }
            outcome => outcome.map_err(|error| format!("The patch cannot be made: {error}").into()),
        }
    }

    async fn note_for_model(&self) -> Option<String> {
        let (mut lines, details) = {
            let mut notices = self.inner.notices.lock();
            (std::mem::take(&mut notices.for_model), notices.details.take())
        };
        if let Some(details) = details
            && let Ok(file) = self.store.save("missing-work.diff", details).await
        {
            lines.push(format!(
                "The missing changes are in {}. Make those again that are still needed.",
                file.display()
            ));
        }
        (!lines.is_empty()).then(|| lines.join("\n"))
    }
}

fn open(
    options: &Options,
    records: &[Arc<Value>],
    old_base: Option<&str>,
    patch_file: Option<&Path>,
    access: &WriteAccess<'_>,
) -> Result<(TrackedTree, Notices), Error> {
    let recorded = Recorded::read(records);
    let (mut tracked, damaged) = (TrackedTree::open(access.folder, options, &recorded)?, recorded.damaged);
    let mut notices = Notices::of(&tracked.resume(recorded, access)?);
    if damaged > 0 {
        notices.records_are_damaged(damaged);
    }
    if let Some(tree) = old_base.filter(|_| records.is_empty()) {
        tracked.recover_from_tree(tree)?;
        let earlier = patch_file.and_then(|file| std::fs::read(file).ok()).unwrap_or_default();
        if tracked.files.is_empty() || !tracked.covers(&earlier) {
            notices.old_session_is_lost();
        }
    }
    Ok((tracked, notices))
}

fn may_replace(sandbox: Option<&Sandbox>, path: &Path) -> bool {
    // A link is replaced, so where it leads does not matter.
    let target = path.parent().filter(|_| path.is_symlink()).unwrap_or(path);
    sandbox.is_none_or(|sandbox| sandbox.may_write(target))
}

fn earlier_patch(file: &Path) -> PathBuf {
    file.with_added_extension("earlier")
}

#[async_trait]
impl ChangeTracker for Tracker {
    async fn begin(&self, earlier: &WorkState, scope: &Scope) -> Result<Option<String>, PartError> {
        let note = match self.start(earlier, scope).await {
            Ok(()) => Ok(self.note_for_model().await),
            Err(error) => Err(error),
        };
        self.conclude(note, scope).await
    }

    async fn checkpoint(&self, next: NextWriter, scope: &Scope) {
        let saving = self.step(move |phase, _| {
            let Phase::On { tracked, is_final } = phase else { return Ok(()) };
            let saved = tracked.checkpoint(next).inspect_err(|_| tracked.set_writer(NextWriter::Session));
            *is_final = saved.is_ok() && next == NextWriter::Nobody;
            saved
        });
        // At the end of a turn, `change` tries again and reports the error.
        if let Some(error) = saving.await.err().filter(|_| next != NextWriter::Nobody) {
            scope.events.notice(format!("The last changes to files are not in the session yet: {error}")).await;
        }
        self.report(scope).await;
    }

    async fn files(&self, scope: &Scope) -> Result<Vec<PathBuf>, PartError> {
        let listing = self.step(|phase, _| {
            let Phase::On { tracked, .. } = phase else { return Ok(None) };
            tracked.checkpoint(tracked.writer)?;
            Ok(Some(
                tracked.files.keys().chain(tracked.submodules.keys()).map(|name| tracked.tree.path(name)).collect(),
            ))
        });
        Ok(self.conclude(listing.await, scope).await?.unwrap_or_default())
    }

    async fn rewind(&self, kept: usize, dry_run: bool, scope: &Scope) -> Result<Rewind, PartError> {
        let (root, sandbox, is_rewindable) = (scope.root.clone(), self.sandbox.clone(), self.is_rewindable);
        let rewinding = self.step(move |phase, inner| match phase {
            Phase::On { tracked, .. } if is_rewindable => {
                let (records, may_write) =
                    (inner.records.lock().clone(), |path: &Path| may_replace(sandbox.as_ref(), path));
                tracked.rewind(&records, kept, dry_run, &WriteAccess { may_write: &may_write, folder: &root })
            }
            _ => Err("file checkpointing is not enabled, or could not start".to_owned()),
        });
        Ok(rewinding.await?)
    }

    fn records(&self, held: usize) -> Vec<Arc<Value>> {
        self.inner.records.lock().get(held..).unwrap_or_default().to_vec()
    }

    async fn change(&self, is_in_hurry: bool, scope: &Scope) -> Result<Option<TreeChange>, PartError> {
        self.conclude(self.finish(is_in_hurry, scope).await, scope).await
    }

    async fn begin_attempt(&self, is_new: bool, _: &Scope) -> Result<(), PartError> {
        self.mark(is_new).await.map_err(|error| format!("An attempt could not be taken back: {error}").into())
    }

    async fn keep_attempt(&self, number: usize, _: &Scope) -> Result<Option<PathBuf>, PartError> {
        self.save_patch(number).await.map_err(|error| format!("The attempt's patch cannot be kept: {error}").into())
    }

    async fn take_back(&self, scope: &Scope) -> Result<(), PartError> {
        let restored = self.restore_mark(scope).await;
        restored.map_err(|error| format!("The attempt's change cannot be taken back: {error}").into())
    }
}
