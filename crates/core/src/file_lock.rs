//! An advisory lock on a file, between processes.

use std::{
    fs::{File, TryLockError},
    io,
};

/// A file that is locked until this is dropped or the process ends.
///
/// Closing the file would not be enough: a child between fork and exec has a copy of the descriptor, and keeps the lock.
#[derive(Debug, derive_more::Deref, derive_more::DerefMut)]
pub struct FileLock(File);

impl FileLock {
    /// `None` if somebody else has the lock. On a file system without locks, the file is not locked.
    pub fn try_new(file: File) -> io::Result<Option<Self>> {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) if cause.kind() != io::ErrorKind::Unsupported => Err(cause),
            _ => Ok(Some(Self(file))),
        }
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}
