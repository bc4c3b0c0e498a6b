//! Shares snapshots between sandboxes that work in the same folders at once. A later sandbox that knew only its own would
//! mistake the hooks that an earlier one's commands left for the user's.

use std::{
    fs::{self, File, OpenOptions, TryLockError},
    io::{self, BufReader, Write},
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use super::snapshot::Snapshot;
use crate::sandbox::bounds::is_under;

/// The start of each snapshot file's name.
pub(super) const PREFIX: &str = "sandbox-";

/// The snapshots of the running sandboxes that can write to some of these folders.
pub(super) fn in_use(state_folder: &Path, writable: &[PathBuf]) -> Vec<Snapshot> {
    let read = |entry: fs::DirEntry| {
        let file = File::open(entry.path()).ok()?;
        let snapshot: Snapshot = serde_json::from_reader(BufReader::new(&file)).ok()?;
        let theirs = &snapshot.area.writable;
        let overlaps = theirs.iter().any(|it| is_under(it, writable)) || writable.iter().any(|it| is_under(it, theirs));
        (overlaps && file.try_lock().and_then(|()| file.unlock().map_err(TryLockError::Error)).is_err())
            .then_some(snapshot)
    };
    let entries = fs::read_dir(state_folder).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX)).filter_map(read).collect()
}

/// A shared lock on the snapshot's file. The last holder removes the file.
#[derive(Debug)]
pub(super) struct SnapshotLock {
    pub(super) path: PathBuf,
    file: File,
}

impl SnapshotLock {
    /// The snapshot that a running sandbox keeps in this file, or else a new one, which is put there.
    pub(super) fn open(path: &Path, take: impl Fn() -> Snapshot) -> io::Result<(Self, Snapshot)> {
        loop {
            let mut file = OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path)?;
            // Emptied first, or `in_use` would find what a killed run left here.
            let own = file.try_lock().is_ok().then(|| file.set_len(0).map(|()| take())).transpose()?;
            if let Some(snapshot) = &own {
                file.write_all(&serde_json::to_vec(snapshot)?)?;
            }
            file.lock_shared()?;
            // The last holder may have removed the file since it was opened.
            if file.metadata()?.nlink() > 0 {
                let lock = Self { path: path.to_owned(), file };
                let snapshot = own.map_or_else(|| serde_json::from_reader(BufReader::new(&lock.file)), Ok)?;
                return Ok((lock, snapshot));
            }
        }
    }

    /// Takes another shared lock on a snapshot file that is in use.
    pub(super) fn join(path: PathBuf) -> io::Result<Self> {
        let file = File::open(&path)?;
        file.lock_shared()?;
        Ok(Self { path, file })
    }
}

impl Drop for SnapshotLock {
    fn drop(&mut self) {
        let is_last = self.file.unlock().is_ok() && self.file.try_lock().is_ok();
        if is_last && self.file.metadata().is_ok_and(|file| file.nlink() > 0) {
            let _ = fs::remove_file(&self.path);
        }
        // A child between fork and exec has a copy of the descriptor, which would keep the lock.
        let _ = self.file.unlock();
    }
}
