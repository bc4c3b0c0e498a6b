//! Opens a file without following any link, so that the path which the policy judged is the one that is used.

use std::{
    ffi::OsStr,
    fs::File,
    io::{self, ErrorKind},
    os::fd::OwnedFd,
    path::Path,
};

use agent_core::Id;
use rustix::{
    fs::{AtFlags, CWD, Mode, OFlags, RawMode, RenameFlags, mkdirat, openat, renameat, renameat_with, unlinkat},
    io::Errno,
};

/// `PATH` also passes through folders that cannot be listed.
#[cfg(target_os = "linux")]
const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::PATH);
#[cfg(not(target_os = "linux"))]
const FOLDER: OFlags = OFlags::DIRECTORY;
/// Never wait for the other end of a pipe, or take over a terminal.
const ALWAYS: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC).union(OFlags::NONBLOCK).union(OFlags::NOCTTY);

/// A file name together with its open parent folder.
pub(super) struct NoFollowPath<'a> {
    folder: OwnedFd,
    name: &'a OsStr,
}

impl<'a> NoFollowPath<'a> {
    /// Opens the parent of `real`, an absolute path without links. A link that has appeared since is an error.
    pub(super) fn at(real: &'a Path) -> io::Result<Self> {
        Self::walk(real, false)
    }

    /// Like `at`, and creates the missing parent folders.
    pub(super) fn creating_parents(real: &'a Path) -> io::Result<Self> {
        Self::walk(real, true)
    }

    fn walk(real: &'a Path, make_folders: bool) -> io::Result<Self> {
        let (above, name) = real.parent().zip(real.file_name()).ok_or(ErrorKind::IsADirectory)?;
        let mut folder = openat(CWD, "/", FOLDER | ALWAYS, Mode::empty())?;
        for step in above.iter().skip(1) {
            let enter = || openat(&folder, step, FOLDER | ALWAYS, Mode::empty());
            folder = match enter() {
                Err(Errno::NOENT) if make_folders => match mkdirat(&folder, step, Mode::from_raw_mode(0o777)) {
                    Ok(()) | Err(Errno::EXIST) => enter()?,
                    Err(error) => return Err(error.into()),
                },
                entered => entered?,
            };
        }
        Ok(Self { folder, name })
    }

    pub(super) fn open(&self, access: OFlags) -> io::Result<File> {
        Ok(openat(&self.folder, self.name, access | ALWAYS, Mode::empty())?.into())
    }

    /// Creates an empty temporary file in the same folder.
    pub(super) fn temp_file(&self, mode: RawMode) -> io::Result<TempFile<'_>> {
        let name = format!(".agent-{}", Id::random());
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | ALWAYS;
        let file = openat(&self.folder, &name, flags, Mode::from_raw_mode(mode))?.into();
        Ok(TempFile { entry: self, name, file })
    }
}

/// A temporary file that is removed on drop, unless it has been renamed into place.
pub(super) struct TempFile<'a> {
    entry: &'a NoFollowPath<'a>,
    name: String,
    pub(super) file: File,
}

impl TempFile<'_> {
    pub(super) fn replace(&self) -> io::Result<()> {
        let NoFollowPath { folder, name } = self.entry;
        Ok(renameat(folder, &self.name, folder, *name)?)
    }

    /// Renames the file into place. Where the file system supports it, this fails if the name has been taken since.
    pub(super) fn create(&self) -> io::Result<()> {
        let NoFollowPath { folder, name } = self.entry;
        match renameat_with(folder, &self.name, folder, *name, RenameFlags::NOREPLACE) {
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => self.replace(),
            renamed => Ok(renamed?),
        }
    }
}

impl Drop for TempFile<'_> {
    fn drop(&mut self) {
        // After a rename there is nothing under this name.
        let _ = unlinkat(&self.entry.folder, &self.name, AtFlags::empty());
    }
}
