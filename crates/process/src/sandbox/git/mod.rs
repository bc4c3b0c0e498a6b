//! Keeps commands from leaving git a program to run after the sandbox has ended.
//!
//! Landlock cannot protect a file inside a writable folder, and `git commit` must write beside the hooks and the
//! configuration. So these are recorded at the start and restored at the end, by the watchdog if the program is killed.

mod config;
mod file_state;
mod outside;
mod paths;
mod restore;
mod search;
mod settings;
mod shared;
mod snapshot;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    ffi::OsString,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io::BufRead,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub(super) use self::{outside::git_folder_outside, search::unlock, snapshot::UserConfig};
use self::{search::WritableArea, shared::SnapshotLock, snapshot::Snapshot};
use super::bounds::Bounds;
use crate::{guard, registry::random};

/// The kernel's own file systems, which hold no repository and are slow to search.
const NOT_SEARCHED: [&str; 2] = ["/proc", "/sys"];

/// Restores git's hooks and settings once, at the latest when it is dropped.
pub(super) struct GitRestorer {
    id: u64,
    snapshot: Arc<Snapshot>,
    lock: Mutex<Option<SnapshotLock>>,
    notices: OnceLock<Vec<String>>,
}

/// A message to the watchdog, sent as one line of JSON.
#[derive(Serialize, Deserialize)]
enum WatchdogMessage {
    Started { id: u64, snapshot: Arc<Snapshot>, shared_in: Option<OsString>, scratch: OsString },
    Restored { id: u64 },
}

impl GitRestorer {
    /// Takes the snapshot of the writable folders, except `scratch`, which does not outlive the sandbox.
    pub(super) fn start(bounds: &Bounds, scratch: &Path, user: &UserConfig, state_folder: Option<&Path>) -> Self {
        let mut writable = Vec::from_iter(bounds.writable.iter().filter(|path| !path.starts_with(scratch)).cloned());
        writable.sort();
        writable.dedup();
        let take = || {
            let skipped = NOT_SEARCHED.iter().map(PathBuf::from).chain([scratch.to_owned()]);
            let excluded = bounds.overmounted.iter().cloned().chain(skipped).collect();
            let running = || state_folder.map(|folder| shared::in_use(folder, &writable)).unwrap_or_default();
            // Asked twice, since another sandbox may end or start during the search.
            let mut others = running();
            let mut snapshot = Snapshot::take(WritableArea { writable: writable.clone(), excluded }, user);
            others.extend(running());
            others.iter().for_each(|other| snapshot.defer_to(other));
            snapshot
        };
        let name =
            format!("{}{:016x}.json", shared::PREFIX, BuildHasherDefault::<DefaultHasher>::new().hash_one(&writable));
        let shared = state_folder.filter(|_| !writable.is_empty()).and_then(|folder| {
            SnapshotLock::open(&folder.join(name), take)
                .inspect_err(|error| tracing::debug!(%error, "no shared snapshot"))
                .ok()
        });
        let (lock, snapshot) = shared.map_or_else(|| (None, take()), |(lock, snapshot)| (Some(lock), snapshot));
        let (id, snapshot) = (random(), Arc::new(snapshot));
        let shared_in = lock.as_ref().map(|lock| lock.path.clone().into());
        tell_watchdog(&WatchdogMessage::Started { id, snapshot: snapshot.clone(), shared_in, scratch: scratch.into() });
        Self { id, snapshot, lock: Mutex::new(lock), notices: OnceLock::new() }
    }

    /// Restores git's hooks and settings. Call it once no command runs any more. Blocks.
    pub(super) fn restore(&self) {
        self.notices.get_or_init(|| {
            let notices = restore::restore(&self.snapshot);
            self.lock.lock().take();
            tell_watchdog(&WatchdogMessage::Restored { id: self.id });
            notices
        });
    }

    /// What was undone, for the user. `None` until `restore` has finished.
    pub(super) fn notices(&self) -> Option<&[String]> {
        self.notices.get().map(Vec::as_slice)
    }
}

impl Drop for GitRestorer {
    fn drop(&mut self) {
        self.restore();
    }
}

fn tell_watchdog(message: &WatchdogMessage) {
    guard::tell_watchdog(&serde_json::to_string(message).expect("every map in it is written as a list"));
}

/// Runs in the watchdog. Reads messages until the program ends, and returns a function that restores the sandboxes that
/// it left open.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) fn watch_sandboxes(messages: impl BufRead) -> impl FnOnce() {
    let mut open = BTreeMap::new();
    for line in messages.lines().map_while(Result::ok) {
        match serde_json::from_str(&line) {
            Ok(WatchdogMessage::Started { id, snapshot, shared_in, scratch }) => {
                open.insert(id, (snapshot, scratch, shared_in.and_then(|path| SnapshotLock::join(path.into()).ok())));
            }
            Ok(WatchdogMessage::Restored { id }) => drop(open.remove(&id)),
            // The program was killed in the middle of a line, before that sandbox ran anything.
            Err(_) => {}
        }
    }
    move || {
        for (snapshot, scratch, _lock) in open.values() {
            restore::restore(snapshot);
            // It may hold a repository that a new remote names.
            super::scratch::remove(Path::new(scratch));
        }
    }
}
