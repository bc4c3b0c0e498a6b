use std::{
    fmt,
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use agent_core::{ChangeTracker, OutputStore, PartError, Scope, TreeChange, async_trait};
use agent_process::Launcher;

use crate::{Error, Snapshots, repository};

/// The most of a diff that a turn's record holds.
const MAX_DIFF_BYTES: usize = 1 << 20;

/// Tells an engine what its conversation has changed, across resumes too, and keeps a patch file up to date.
///
/// Without a patch file it tracks only inside a repository, and a failure is a notice that does not fail the turn.
#[must_use]
pub struct Tracker {
    launcher: Launcher,
    store: Arc<dyn OutputStore>,
    patch_file: Option<PathBuf>,
    left_out: Vec<PathBuf>,
    /// With the snapshot from the start; `None` if there is no tracking.
    started: OnceLock<Option<(Snapshots, String)>>,
}

impl Tracker {
    /// Runs git with this launcher, and keeps its snapshots among these saved outputs.
    pub fn new(launcher: Launcher, store: Arc<dyn OutputStore>) -> Self {
        let left_out = vec![store.folder().to_owned()];
        Self { launcher, store, patch_file: None, left_out, started: OnceLock::new() }
    }

    /// Writes the whole change to this absolute path when each turn ends.
    pub fn patch_file(mut self, file: PathBuf) -> Self {
        self.patch_file = Some(file.clone());
        self.leave_out(file)
    }

    /// Leaves out a file or folder that is no part of the work, such as a log, by its absolute path.
    pub fn leave_out(mut self, path: PathBuf) -> Self {
        self.left_out.push(path);
        self
    }

    async fn start(&self, earlier: Option<&str>, scope: &Scope) -> Result<Option<(Snapshots, String)>, Error> {
        if self.patch_file.is_none() && !repository::is_in_one(&scope.root).await? {
            return Ok(None);
        }
        // This has the store make its folder, and answer for it.
        self.store.create("snapshots", 0).await.map_err(|error| Error::File(self.store.folder().to_owned(), error))?;
        let private = self.store.path_for("snapshots.git");
        let snapshots = Snapshots::open(&scope.root, &private, &self.left_out, self.launcher.clone()).await?;
        if let Some(earlier) = earlier {
            if snapshots.has(earlier).await {
                return Ok(Some((snapshots, earlier.to_owned())));
            }
            scope.events.notice("The tree that this session began with is gone, so changes count from now.").await;
        }
        let first = snapshots.take().await?;
        Ok(Some((snapshots, first)))
    }

    async fn measure(&self) -> Result<Option<TreeChange>, Error> {
        let Some(Some((snapshots, first))) = self.started.get() else { return Ok(None) };
        let last = snapshots.take().await?;
        if let Some(file) = &self.patch_file {
            snapshots.write_patch(first, &last, file).await?;
        }
        if *first == last {
            return Ok(Some(TreeChange::default()));
        }
        let (files, diff) = (snapshots.files(first, &last).await?, snapshots.text(first, &last, MAX_DIFF_BYTES).await?);
        Ok(Some(TreeChange::new(files, diff)))
    }

    async fn judge<T>(&self, outcome: Result<Option<T>, Error>, scope: &Scope) -> Result<Option<T>, PartError> {
        match outcome {
            Err(error) if self.patch_file.is_none() => {
                scope.events.notice(format!("What commands changed is not listed: {error}")).await;
                Ok(None)
            }
            outcome => outcome.map_err(|error| format!("The patch cannot be made: {error}").into()),
        }
    }
}

#[async_trait]
impl ChangeTracker for Tracker {
    async fn begin(&self, earlier: Option<&str>, scope: &Scope) -> Result<Option<String>, PartError> {
        let started = match self.started.get() {
            Some(started) => started,
            None => {
                let started = self.judge(self.start(earlier, scope).await, scope).await?;
                self.started.get_or_init(|| started)
            }
        };
        Ok(started.as_ref().map(|(_, first)| first.clone()))
    }

    async fn change(&self, scope: &Scope) -> Result<Option<TreeChange>, PartError> {
        self.judge(self.measure().await, scope).await
    }
}

impl fmt::Debug for Tracker {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Tracker").finish_non_exhaustive()
    }
}
