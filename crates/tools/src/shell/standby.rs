//! Starts the next command's bash while the model is still answering, which saves over a millisecond on each call.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use agent_core::{Id, Scope, off_thread};
use agent_process::{Launcher, Standby};
use parking_lot::Mutex;

use super::script;

/// How long the start is put off, so that the request with the last result is sent first.
const DELAY: Duration = Duration::from_millis(1);

#[derive(Clone, Default)]
pub(super) struct StandbyShell(Arc<Mutex<Option<(ShellKey, Standby)>>>);

/// What a standby shell fixed when it started. It is used only for a command with the same key.
#[derive(PartialEq)]
struct ShellKey {
    session: Id,
    folder: PathBuf,
    /// Tells the folder from a later one of the same name.
    inode: (u64, u64),
}

impl ShellKey {
    fn of(folder: PathBuf, session: Id) -> Option<Self> {
        let metadata = fs::metadata(&folder).ok()?;
        Some(Self { session, folder, inode: (metadata.dev(), metadata.ino()) })
    }
}

impl StandbyShell {
    /// Takes the standby shell, if it is equivalent to one started now. Blocks.
    pub(super) fn take(&self, folder: &Path, session: Id) -> Option<Standby> {
        let (key, shell) = self.0.lock().take()?;
        (ShellKey::of(folder.to_path_buf(), session)? == key && shell.is_current()).then_some(shell)
    }

    pub(super) fn prepare(&self, launcher: &Launcher, folder: &Path, scope: &Scope) {
        // Exports and a start-up file are both fixed as the shell starts, and would be out of date.
        if launcher.has_exports() || launcher.variable("BASH_ENV").is_some() {
            return;
        }
        let (slot, launcher, shell) = (Arc::downgrade(&self.0), launcher.clone(), script::shell(folder, scope));
        let (folder, session) = (folder.to_path_buf(), scope.session_id);
        tokio::spawn(async move {
            tokio::time::sleep(DELAY).await;
            slot.upgrade()?.lock().is_none().then_some(())?;
            let key = off_thread(move || ShellKey::of(folder, session)).await?;
            let waiting = launcher.standby(&shell).await.ok()?;
            slot.upgrade()?.lock().get_or_insert((key, waiting));
            Some(())
        });
    }
}
