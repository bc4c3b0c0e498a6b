//! What the earlier calls of a batch have changed, in a form that each later call can clone in constant time.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;

use crate::{StateChange, journal::FileStamp};

/// A file, and its stamp unless it was forgotten.
type FileChange = (PathBuf, Option<FileStamp>);

#[derive(Clone, Debug, Default)]
pub(super) struct ChangeLog {
    cwd: Option<PathBuf>,
    /// Clones share this list, which only grows, and each sees its own first `length` entries.
    files: Arc<Mutex<Vec<FileChange>>>,
    length: usize,
}

impl ChangeLog {
    pub(super) fn extend(&mut self, changes: &[StateChange]) {
        for change in changes {
            match change {
                StateChange::Cwd(folder) => self.cwd = Some(folder.clone()),
                StateChange::FileRead(path, stamp) => self.push((path.clone(), Some(*stamp))),
                StateChange::FileForgotten(path) => self.push((path.clone(), None)),
                _ => {}
            }
        }
    }

    fn push(&mut self, change: FileChange) {
        let mut files = self.files.lock();
        if files.len() == self.length {
            files.push(change);
        } else {
            // Another clone has added to the list, so this one needs its own.
            let own = files[..self.length].iter().cloned().chain([change]).collect();
            drop(files);
            self.files = Arc::new(Mutex::new(own));
        }
        self.length += 1;
    }

    pub(super) fn cwd(&self) -> Option<&Path> {
        self.cwd.as_deref()
    }

    /// `None` if no call has read, written or forgotten the file.
    pub(super) fn last_seen(&self, file: &Path) -> Option<Option<FileStamp>> {
        self.files.lock()[..self.length].iter().rev().find(|(path, _)| path == file).map(|(_, stamp)| *stamp)
    }
}
