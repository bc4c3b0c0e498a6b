//! One snapshot for all sandboxes that work in the same folders at once. A later sandbox that took its own would
//! mistake the hooks that an earlier one's commands left for the user's.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, BufReader, Write},
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use super::snapshot::Snapshot;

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
            let own = file.try_lock().is_ok().then(&take);
            if let Some(snapshot) = &own {
                file.set_len(0)?;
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
