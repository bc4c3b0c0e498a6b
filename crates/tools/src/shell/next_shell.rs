//! Starts the next command's bash while the model is still answering. Starting it is most of a quick command's time.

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

/// Lets the request with the last result leave first.
const DELAY: Duration = Duration::from_millis(1);

#[derive(Clone, Default)]
pub(super) struct NextShell(Arc<Mutex<Option<(Place, Standby)>>>);

/// All that a waiting shell has already taken in.
#[derive(PartialEq)]
struct Place {
    session: Id,
    folder: PathBuf,
    /// Tells the folder from a later one of the same name.
    inode: (u64, u64),
}

impl Place {
    fn of(folder: PathBuf, session: Id) -> Option<Self> {
        let metadata = fs::metadata(&folder).ok()?;
        Some(Self { session, folder, inode: (metadata.dev(), metadata.ino()) })
    }
}

impl NextShell {
    /// The waiting shell, if it is as one started now would be. Blocks.
    pub(super) fn take(&self, folder: &Path, session: Id) -> Option<Standby> {
        let (place, shell) = self.0.lock().take()?;
        (Place::of(folder.to_path_buf(), session)? == place).then_some(shell)
    }

    pub(super) fn prepare(&self, launcher: &Launcher, folder: &Path, scope: &Scope) {
        // A sandbox's bounds and a start-up file are both fixed as the shell starts, and would be out of date.
        if launcher.sandbox().is_some() || launcher.variable("BASH_ENV").is_some() {
            return;
        }
        let (slot, launcher, shell) = (Arc::downgrade(&self.0), launcher.clone(), script::shell(folder, scope));
        let (folder, session) = (folder.to_path_buf(), scope.session_id);
        tokio::spawn(async move {
            tokio::time::sleep(DELAY).await;
            slot.upgrade()?.lock().is_none().then_some(())?;
            let place = off_thread(move || Place::of(folder, session)).await?;
            let waiting = launcher.standby(&shell).await.ok()?;
            slot.upgrade()?.lock().get_or_insert((place, waiting));
            Some(())
        });
    }
}
