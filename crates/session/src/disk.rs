//! Owner-only files.

use std::{
    fs::{DirBuilder, File, OpenOptions, TryLockError},
    io,
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::Path,
};

use crate::Error;

pub(crate) fn make_folder(folder: &Path) -> Result<(), Error> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(Error::at(folder))
}

pub(crate) fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Replaces what is there, and never writes through a link that a command has put in its place.
pub(crate) fn create_empty(path: &Path) -> Result<File, Error> {
    let _ = std::fs::remove_file(path);
    OpenOptions::new().write(true).create_new(true).mode(0o600).open(path).map_err(Error::at(path))
}

pub(crate) fn has_content(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0)
}

/// Opening a pipe or a device could wait for ever.
pub(crate) fn open_to_read(path: &Path) -> Result<File, Error> {
    if !path.metadata().map_err(Error::at(path))?.is_file() {
        return Err(Error::NotASession(path.to_path_buf()));
    }
    File::open(path).map_err(Error::at(path))
}

/// Opens or makes a file as its only writer. The lock ends with the process, however that ends.
pub(crate) fn open_locked(path: &Path) -> Result<File, Error> {
    make_folder(folder_of(path))?;
    let file =
        OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path).map_err(Error::at(path))?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => Err(Error::Locked(path.to_path_buf())),
        Err(TryLockError::Error(cause)) if cause.kind() != io::ErrorKind::Unsupported => Err(Error::at(path)(cause)),
        _ => Ok(file),
    }
}
