//! Reaches a file without following any link, so that the path which was judged is the one that is used.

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

/// A name in a folder that is held open.
pub(super) struct Entry<'a> {
    folder: OwnedFd,
    name: &'a OsStr,
}

impl<'a> Entry<'a> {
    /// `real` is absolute and has no links in it. One that has appeared since is an error.
    pub(super) fn at(real: &'a Path) -> io::Result<Self> {
        Self::reach(real, false)
    }

    /// The same, and creates the folders that are missing.
    pub(super) fn making_folders(real: &'a Path) -> io::Result<Self> {
        Self::reach(real, true)
    }

    fn reach(real: &'a Path, make_folders: bool) -> io::Result<Self> {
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

    /// A new, empty file beside this one.
    pub(super) fn draft(&self, mode: RawMode) -> io::Result<Draft<'_>> {
        let name = format!(".agent-{}", Id::random());
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | ALWAYS;
        let file = openat(&self.folder, &name, flags, Mode::from_raw_mode(mode))?.into();
        Ok(Draft { entry: self, name, file })
    }
}

/// A file that is removed again unless it takes its entry's place.
pub(super) struct Draft<'a> {
    entry: &'a Entry<'a>,
    name: String,
    pub(super) file: File,
}

impl Draft<'_> {
    pub(super) fn replace(&self) -> io::Result<()> {
        let Entry { folder, name } = self.entry;
        Ok(renameat(folder, &self.name, folder, *name)?)
    }

    /// Fails if a file has appeared there, on the file systems that can tell.
    pub(super) fn create(&self) -> io::Result<()> {
        let Entry { folder, name } = self.entry;
        match renameat_with(folder, &self.name, folder, *name, RenameFlags::NOREPLACE) {
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => self.replace(),
            renamed => Ok(renamed?),
        }
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        // After a rename there is nothing under this name.
        let _ = unlinkat(&self.entry.folder, &self.name, AtFlags::empty());
    }
}
