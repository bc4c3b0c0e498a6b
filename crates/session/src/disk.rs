//! Owner-only files.

use std::{
    fs::{DirBuilder, File, OpenOptions},
    io::{self, Seek},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt},
    path::Path,
};

use agent_core::{FileLock, Id};

use crate::{Error, git_ignore, names::id_of_file};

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
pub(crate) fn open_locked(path: &Path) -> Result<FileLock, Error> {
    make_folder(folder_of(path))?;
    if id_of_file(path).is_some() {
        git_ignore::add_to(folder_of(path));
    }
    let file =
        OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path).map_err(Error::at(path))?;
    FileLock::try_new(file).map_err(Error::at(path))?.ok_or_else(|| Error::Locked(path.to_path_buf()))
}

/// Whether the path still leads to this open file.
pub(crate) fn is_at(file: &File, path: &Path) -> bool {
    match (file.metadata(), path.metadata()) {
        (Ok(open), Ok(found)) => (open.dev(), open.ino()) == (found.dev(), found.ino()),
        (_, found) => !found.is_err_and(|error| error.kind() == io::ErrorKind::NotFound),
    }
}

/// Writes an open file to its path again, after a command has removed or replaced it.
pub(crate) fn restore(mut file: &File, path: &Path) -> Result<FileLock, Error> {
    // Another run may have started a session under the same name since.
    let _held = has_content(path).then(|| open_locked(path)).transpose()?;
    let temporary = folder_of(path).join(format!(".restored-{}", Id::random()));
    let mut copy = open_locked(&temporary)?;
    git_ignore::add_to(folder_of(path));
    let written = file.rewind().and_then(|()| io::copy(&mut file, &mut *copy)).and_then(|_| copy.sync_data());
    if let Err(error) = written.and_then(|()| std::fs::rename(&temporary, path)) {
        let _ = std::fs::remove_file(&temporary);
        return Err(Error::at(path)(error));
    }
    Ok(copy)
}
