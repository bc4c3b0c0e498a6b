//! The tracker's steps around an attempt: mark the tree, keep the patch, and take the change back.

use std::{
    io::Write,
    path::{Path, PathBuf},
    sync::atomic::Ordering,
};

use agent_core::{Id, Scope, attempts::patch_of_attempt, off_thread};

use super::{Phase, Tracker, may_replace};
use crate::{
    Error,
    diff::Diff,
    outcome::{retire_patch, write_patch},
    resume::WriteAccess,
    tracked_tree::TrackedTree,
};

impl Phase {
    fn tracked(&mut self) -> Result<&mut TrackedTree, Error> {
        let Self::On { tracked, is_final } = self else {
            return Err(Error::Inexact("changes are not being tracked".to_owned()));
        };
        *is_final = false;
        Ok(tracked)
    }
}

impl Tracker {
    pub(super) async fn mark(&self, is_new: bool) -> Result<(), Error> {
        self.step(move |phase, inner| {
            let tracked = phase.tracked()?;
            *inner.git_state.lock() = tracked.git_state()?;
            inner.has_begun_attempt.store(true, Ordering::Relaxed);
            if is_new { tracked.mark() } else { Ok(()) }
        })
        .await
    }

    /// Saves the patch beside the patch file, or else among the session's outputs.
    pub(super) async fn save_patch(&self, number: usize) -> Result<Option<PathBuf>, Error> {
        let patch = self.whole_patch().await?;
        let Some(file) = self.patch_file.as_ref().map(|file| patch_of_attempt(file, number)) else {
            return self.save_masked(&format!("attempt-{number}.patch"), patch).await;
        };
        off_thread(move || match patch.is_empty() {
            true => retire_patch(&file, None).map(|_| None),
            false => write_patch(&file, &patch).map(|()| Some(file)),
        })
        .await
    }

    async fn whole_patch(&self) -> Result<Vec<u8>, Error> {
        self.step(|phase, _| {
            let tracked = phase.tracked()?;
            tracked.checkpoint(tracked.writer)?;
            let changes = tracked.changes();
            let mut diff = (!changes.is_empty()).then(|| Diff::new(tracked, &changes)).transpose()?;
            tracked.patch(&changes, diff.as_mut(), false)
        })
        .await
    }

    async fn save_masked(&self, name: &str, patch: Vec<u8>) -> Result<Option<PathBuf>, Error> {
        if patch.is_empty() {
            return Ok(None);
        }
        let (path, mut masking) = (self.store.path_for(name), self.options.secrets.stream());
        let mut file = self.store.create(name, patch.len() as u64).await.map_err(Error::at(&path))?;
        let write = move || file.write_all(&masking.push(&patch)).and_then(|()| file.write_all(&masking.finish()));
        off_thread(write).await.map_err(Error::at(&path))?;
        Ok(Some(path))
    }

    pub(super) async fn restore_mark(&self, scope: &Scope) -> Result<(), Error> {
        // The attempt failed in an earlier process, and its patch lacks whatever the resume has counted as work since.
        if !self.inner.has_begun_attempt.load(Ordering::Relaxed) {
            let name = format!("taken-back-{}.patch", Id::random());
            if let Some(file) = self.save_masked(&name, self.whole_patch().await?).await? {
                scope.events.notice(format!("What is taken back now is kept in {}.", file.display())).await;
            }
        }
        let (sandbox, folder) = (self.sandbox.clone(), scope.root.clone());
        self.step(move |phase, inner| {
            let may_write = |path: &Path| may_replace(sandbox.as_ref(), path);
            let access = WriteAccess { may_write: &may_write, folder: &folder };
            phase.tracked()?.take_back(inner.git_state.lock().as_ref(), &access)
        })
        .await
    }
}
