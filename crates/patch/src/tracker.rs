use std::{
    fmt,
    path::{Path, PathBuf},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use agent_core::{
    CancellationToken, OutputStore, PartError, Scope, Secrets, WorkState, async_trait, off_thread,
    turn::{ChangeTracker, NextWriter, TreeChange},
};
use agent_process::{Launcher, Sandbox};
use parking_lot::Mutex;
use serde_json::Value;

use crate::{
    Error,
    git::Runner,
    news::{self, News},
    outcome::{put_away, write_patch},
    record::Recorded,
    resume::Access,
    work::{Options, Work},
};

/// The most of a diff that a turn's record holds.
const MAX_DIFF_BYTES: usize = 1 << 20;
/// How long a patch that was given up has to remove its temporary files.
const CLEAN_UP: Duration = Duration::from_millis(300);

/// Keeps a conversation's change to files in its journal, puts it back on a resume, and writes it as a patch.
///
/// Without a patch file it starts tracking only inside a repository, and a failure is a notice that does not fail the turn.
#[must_use]
pub struct Tracker {
    options: Options,
    store: Arc<dyn OutputStore>,
    patch_file: Option<PathBuf>,
    sandbox: Option<Sandbox>,
    shared: Arc<Shared>,
}

/// A step runs to its end on another thread even if its caller stops waiting, and leaves what it found here.
#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    /// All that the journal must hold, from the session's first record on.
    records: Mutex<Vec<Arc<Value>>>,
    news: Mutex<News>,
}

#[derive(Default)]
enum State {
    #[default]
    NotBegun,
    Off,
    On {
        work: Box<Work>,
        /// Whether the last checkpoint succeeded, and nobody has had the tree since.
        is_final: bool,
    },
}

impl Tracker {
    /// Runs git with this launcher. The details of work that a resume cannot put back go among these saved outputs.
    pub fn new(launcher: Launcher, store: Arc<dyn OutputStore>) -> Self {
        let options = Options {
            runner: Runner { launcher, temp: std::env::temp_dir() },
            filter_runner: None,
            trusts_filters: false,
            left_out: vec![store.folder().to_owned()],
            secrets: Secrets::default(),
            wants_patch: false,
            old_snapshots: Some(store.path_for("snapshots.git")),
        };
        Self { options, store, patch_file: None, sandbox: None, shared: Arc::default() }
    }

    /// Writes the whole change to this absolute path when each turn ends. While a turn runs, there is no such file.
    pub fn patch_file(mut self, file: PathBuf) -> Self {
        (self.patch_file, self.options.wants_patch) = (Some(file.clone()), true);
        self.leave_out(earlier_patch(&file)).leave_out(file)
    }

    /// Leaves out a file or folder that is no part of the work, such as a log, by its absolute path.
    pub fn leave_out(mut self, path: PathBuf) -> Self {
        self.options.left_out.push(path);
        self
    }

    /// Keeps its temporary files in this folder, and not in the system's.
    pub fn temp_in(mut self, folder: PathBuf) -> Self {
        self.options.runner.temp = folder;
        self
    }

    /// Stores these values by name only. A resume takes them from its own secrets.
    pub fn secrets(mut self, secrets: Secrets) -> Self {
        self.options.secrets = secrets;
        self
    }

    /// Lets the filters run that the repository's own configuration defines. Otherwise only the user's and git-lfs do.
    pub fn trust_filters(mut self, is_trusted: bool) -> Self {
        self.options.trusts_filters = is_trusted;
        self
    }

    /// Runs filters with this launcher, and puts work back only where its sandbox lets commands write.
    pub fn confined(mut self, launcher: Launcher) -> Self {
        self.sandbox = launcher.sandbox().cloned();
        let temp = self.sandbox.as_ref().map(|sandbox| sandbox.temp_folder().to_owned());
        self.options.filter_runner = temp.map(|temp| Runner { launcher, temp });
        self
    }

    async fn step<T: Send + 'static>(&self, step: impl FnOnce(&mut State, &Shared) -> T + Send + 'static) -> T {
        let shared = self.shared.clone();
        off_thread(move || {
            let mut state = shared.state.lock();
            let result = step(&mut state, &shared);
            if let State::On { work, .. } = &mut *state {
                let records = work.take_records();
                shared.records.lock().extend(records);
                let too_large = std::mem::take(&mut work.too_large);
                shared.news.lock().notices.extend((!too_large.is_empty()).then(|| news::too_large(&too_large)));
            }
            result
        })
        .await
    }

    async fn start(&self, earlier: &WorkState, scope: &Scope) -> Result<(), Error> {
        let (mut options, root, sandbox) = (self.options.clone(), scope.root.clone(), self.sandbox.clone());
        if let Some(file) = &scope.transcript_path {
            options.left_out.extend([file.clone(), file.with_file_name(scope.session_id.to_string())]);
        }
        let (records, old_base, patch_file) = (earlier.work.clone(), earlier.baseline.clone(), self.patch_file.clone());
        self.step(move |state, shared| {
            match state {
                State::NotBegun => {
                    let is_in_repository = || root.ancestors().any(|folder| folder.join(".git").exists());
                    if !options.wants_patch {
                        *state = State::Off;
                        if records.is_empty() && !is_in_repository() {
                            return Ok(());
                        }
                    }
                    let may_write = |path: &Path| {
                        // A link is replaced, so where it leads does not matter.
                        let place = path.parent().filter(|_| path.is_symlink()).unwrap_or(path);
                        sandbox.as_ref().is_none_or(|sandbox| sandbox.may_write(place))
                    };
                    let access = Access { may_write: &may_write, folder: &root };
                    let (work, news) = open(&options, &records, old_base.as_deref(), patch_file.as_deref(), &access)?;
                    (*shared.records.lock(), *shared.news.lock()) = (records, news);
                    *state = State::On { work: Box::new(work), is_final: false };
                }
                State::Off => {}
                State::On { work, is_final } => {
                    *is_final = false;
                    if work.are_checks_running() {
                        work.checkpoint(NextWriter::Session)?;
                    }
                    work.hand_to(NextWriter::Session);
                }
            }
            // The earlier patch is about to be out of date, and a kill must not leave it in place.
            let Some(file) = patch_file else { return Ok(()) };
            let mut news = shared.news.lock();
            let kept = std::mem::take(&mut news.has_lost_work).then(|| earlier_patch(&file));
            if put_away(&file, kept.as_deref())? {
                news.patch_was_kept(&earlier_patch(&file));
            }
            Ok(())
        })
        .await
    }

    async fn finish(&self, is_in_hurry: bool, scope: &Scope) -> Result<Option<TreeChange>, Error> {
        let (cancel, patch_file) = (scope.cancel.child_token(), self.patch_file.clone());
        let _cancel_when_dropped = cancel.clone().drop_guard();
        let mut finishing = pin!(self.step(move |state, shared| {
            let State::On { work, is_final } = state else { return Ok(None) };
            if let Some(file) = &patch_file {
                put_away(file, None)?;
            }
            if !*is_final {
                work.checkpoint(NextWriter::Nobody)?;
            }
            *is_final = false;
            work.git.cancel = cancel.clone();
            let outcome = work.outcome(patch_file.is_some(), is_in_hurry, MAX_DIFF_BYTES);
            work.git.cancel = CancellationToken::new();
            let outcome = outcome?;
            if let Some((file, patch)) = patch_file.zip(outcome.patch).filter(|_| !cancel.is_cancelled()) {
                write_patch(&file, &patch?)?;
                let nested = (!outcome.repositories.is_empty()).then(|| news::nested(&outcome.repositories));
                shared.news.lock().notices.extend(nested);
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
        let notices = std::mem::take(&mut self.shared.news.lock().notices);
        for notice in notices {
            scope.events.notice(self.options.secrets.mask(&notice)).await;
        }
    }

    async fn judge<T>(&self, outcome: Result<Option<T>, Error>, scope: &Scope) -> Result<Option<T>, PartError> {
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
            let mut news = self.shared.news.lock();
            (std::mem::take(&mut news.for_model), news.details.take())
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
    access: &Access<'_>,
) -> Result<(Work, News), Error> {
    let recorded = Recorded::read(records);
    let (mut work, damaged) = (Work::open(access.folder, options, &recorded)?, recorded.damaged);
    let mut news = News::of(&work.resume(recorded, access)?);
    if damaged > 0 {
        news.records_are_damaged(damaged);
    }
    if let Some(tree) = old_base.filter(|_| records.is_empty()) {
        work.recover_from_tree(tree)?;
        let earlier = patch_file.and_then(|file| std::fs::read(file).ok()).unwrap_or_default();
        if work.files.is_empty() || !work.covers(&earlier) {
            news.old_session_is_lost();
        }
    }
    Ok((work, news))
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
        self.judge(note, scope).await
    }

    async fn checkpoint(&self, next: NextWriter, scope: &Scope) {
        let saving = self.step(move |state, _| {
            let State::On { work, is_final } = state else { return Ok(()) };
            let saved = work.checkpoint(next).inspect_err(|_| work.hand_to(NextWriter::Session));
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
        let listing = self.step(|state, _| {
            let State::On { work, .. } = state else { return Ok(None) };
            work.checkpoint(work.writer)?;
            Ok(Some(work.files.keys().chain(work.submodules.keys()).map(|name| work.tree.path(name)).collect()))
        });
        Ok(self.judge(listing.await, scope).await?.unwrap_or_default())
    }

    fn records(&self, held: usize) -> Vec<Arc<Value>> {
        self.shared.records.lock().get(held..).unwrap_or_default().to_vec()
    }

    async fn change(&self, is_in_hurry: bool, scope: &Scope) -> Result<Option<TreeChange>, PartError> {
        self.judge(self.finish(is_in_hurry, scope).await, scope).await
    }
}

impl fmt::Debug for Tracker {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Tracker").finish_non_exhaustive()
    }
}
