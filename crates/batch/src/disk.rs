//! File operations that a crash cannot leave half done.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
};

/// Replaces the file atomically, and flushes it to the disk.
pub(crate) fn replace(path: &Path, contents: impl AsRef<[u8]>) -> io::Result<()> {
    let write = || {
        let draft = path.with_added_extension("new");
        let mut file = File::create(&draft)?;
        file.write_all(contents.as_ref())?;
        file.sync_data()?;
        fs::rename(draft, path)?;
        // Some network file systems cannot sync a folder, and need not.
        let _ = path.parent().map(|folder| File::open(folder)?.sync_all());
        Ok(())
    };
    write().map_err(with_path(path))
}

/// Turns a "not found" error into `None`.
pub(crate) fn if_exists<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Adds the path to an error's message.
pub(crate) fn with_path(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
