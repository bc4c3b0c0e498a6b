//! Keeps commands from leaving git a program to run after the sandbox has ended.
//!
//! Landlock cannot protect a file inside a writable folder, and `git commit` must write beside the hooks and the
//! configuration. So these are recorded at the start and restored at the end, by the watchdog if the program is killed.

mod config;
mod entry;
mod layout;
mod paths;
mod restore;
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

pub(super) use self::snapshot::UserConfig;
use self::{layout::Reach, shared::Share, snapshot::Snapshot};
use super::bounds::Bounds;
use crate::{family::random, guard};

/// The kernel's own file systems, which hold no repository and are slow to search.
const NOT_SEARCHED: [&str; 2] = ["/proc", "/sys"];

/// Restores git's hooks and settings once, at the latest when it is dropped.
pub(super) struct GitWatch {
    id: u64,
    snapshot: Arc<Snapshot>,
    share: Mutex<Option<Share>>,
    notices: OnceLock<Vec<String>>,
}

/// A line to the watchdog.
#[derive(Serialize, Deserialize)]
enum Message {
    Started { id: u64, snapshot: Arc<Snapshot>, shared_in: Option<OsString>, scratch: OsString },
    Restored { id: u64 },
}

impl GitWatch {
    /// Watches the writable folders but for `scratch`, which does not outlive the sandbox.
    pub(super) fn start(bounds: &Bounds, scratch: &Path, user: &UserConfig, state_folder: Option<&Path>) -> Self {
        let mut writable = Vec::from_iter(bounds.writable.iter().filter(|path| !path.starts_with(scratch)).cloned());
        writable.sort();
        writable.dedup();
        let take = || {
            let others = NOT_SEARCHED.iter().map(PathBuf::from).chain([scratch.to_owned()]);
            let excluded = bounds.covered.iter().cloned().chain(others).collect();
            Snapshot::take(Reach { writable: writable.clone(), excluded }, user)
        };
        let name = format!("sandbox-{:016x}.json", BuildHasherDefault::<DefaultHasher>::new().hash_one(&writable));
        let shared = state_folder.filter(|_| !writable.is_empty()).and_then(|folder| {
            Share::open(&folder.join(name), take)
                .inspect_err(|error| tracing::debug!(%error, "no shared snapshot"))
                .ok()
        });
        let (share, snapshot) = shared.map_or_else(|| (None, take()), |(share, snapshot)| (Some(share), snapshot));
        let (id, snapshot) = (random(), Arc::new(snapshot));
        let shared_in = share.as_ref().map(|share| share.path.clone().into());
        tell_watchdog(&Message::Started { id, snapshot: snapshot.clone(), shared_in, scratch: scratch.into() });
        Self { id, snapshot, share: Mutex::new(share), notices: OnceLock::new() }
    }

    /// Call it when no command runs any more. Blocks.
    pub(super) fn restore(&self) {
        self.notices.get_or_init(|| {
            let notices = restore::restore(&self.snapshot);
            self.share.lock().take();
            tell_watchdog(&Message::Restored { id: self.id });
            notices
        });
    }

    /// `None` until all is restored.
    pub(super) fn notices(&self) -> Option<&[String]> {
        self.notices.get().map(Vec::as_slice)
    }
}

impl Drop for GitWatch {
    fn drop(&mut self) {
        self.restore();
    }
}

fn tell_watchdog(message: &Message) {
    guard::tell_watchdog(&serde_json::to_string(message).expect("every map in it is written as a list"));
}

/// The watchdog's part. Reads until the program has ended, and gives what restores the sandboxes that it left open.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) fn follow_sandboxes(messages: impl BufRead) -> impl FnOnce() {
    let mut open = BTreeMap::new();
    for line in messages.lines().map_while(Result::ok) {
        match serde_json::from_str(&line) {
            Ok(Message::Started { id, snapshot, shared_in, scratch }) => {
                open.insert(id, (snapshot, scratch, shared_in.and_then(|path| Share::join(path.into()).ok())));
            }
            Ok(Message::Restored { id }) => drop(open.remove(&id)),
            // The program was killed in the middle of a line, before that sandbox ran anything.
            Err(_) => {}
        }
    }
    move || {
        for (snapshot, scratch, _share) in open.values() {
            restore::restore(snapshot);
            // It may hold a repository that a new remote names.
            let _ = std::fs::remove_dir_all(scratch);
        }
    }
}
