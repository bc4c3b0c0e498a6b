//! Reads and writes the files of a folder. No link is followed, since a command may have put one anywhere.

use std::{
    fs::{File, Permissions},
    io::{self, Read, Write},
    os::{fd::OwnedFd, unix::fs::PermissionsExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use agent_core::Id;
use rustix::{
    fs::{self, AtFlags, FileType, OFlags},
    io::Errno,
};

use crate::{
    Error,
    repo_path::RepoPath,
    version::{Mode, ObjectFormat, Version},
};

const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// What `stat` says of a file. While it stays the same, so does the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FileStat {
    /// The file's mode. `None` for a folder, and for what git cannot hold, such as a socket.
    pub mode: Option<Mode>,
    pub size: u64,
    /// The `ctime`, which no program can set.
    pub changed: SystemTime,
    pub inode: u64,
}

impl FileStat {
    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ between systems")]
    pub(crate) fn of(stat: &fs::Stat) -> Self {
        let mode = match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile if stat.st_mode & 0o100 == 0 => Some(Mode::File),
            FileType::RegularFile => Some(Mode::Executable),
            FileType::Symlink => Some(Mode::Link),
            _ => None,
        };
        let changed = UNIX_EPOCH + Duration::new(stat.st_ctime.max(0) as u64, stat.st_ctime_nsec as u32);
        Self { mode, size: stat.st_size as u64, changed, inode: stat.st_ino as u64 }
    }

    /// `None` if the file is so new that it could change again within the same tick of its file system's clock.
    pub(crate) fn settled(self, now: SystemTime) -> Option<Self> {
        let counts_seconds = self.changed.duration_since(UNIX_EPOCH).is_ok_and(|time| time.subsec_nanos() == 0);
        let tick = Duration::from_millis(if counts_seconds { 2000 } else { 20 });
        (self.changed + tick < now).then_some(self)
    }

    pub(crate) fn unread(&self) -> Option<Version> {
        Some(Version { mode: self.mode?, id: None, size: Some(self.size), cleaned: false })
    }
}

#[derive(Debug)]
pub(crate) struct Tree {
    pub top: PathBuf,
}

impl Tree {
    pub(crate) fn new(top: impl Into<PathBuf>) -> Self {
        Self { top: top.into() }
    }

    pub(crate) fn path(&self, name: &RepoPath) -> PathBuf {
        self.top.join(name.path())
    }

    /// Opens a folder to list it.
    pub(crate) fn open(path: &Path) -> rustix::io::Result<OwnedFd> {
        fs::open(path, FOLDER, fs::Mode::empty())
    }

    fn folder_of<'a>(&self, name: &'a RepoPath, create: bool) -> io::Result<(OwnedFd, &'a [u8])> {
        let mut parts = name.bytes().split(|byte| *byte == b'/');
        let last = parts.next_back().unwrap_or_default();
        let mut folder = Self::open(&self.top)?;
        for part in parts {
            if create {
                // Opening it reports a failure.
                let _ = fs::mkdirat(&folder, part, fs::Mode::from_raw_mode(0o777));
            }
            folder = fs::openat(&folder, part, FOLDER, fs::Mode::empty())?;
        }
        Ok((folder, last))
    }

    /// Makes a folder and those above it, as far as it can.
    pub(crate) fn make_folder(&self, name: &RepoPath) {
        let _ = self.folder_of(&name.join(b"."), true);
    }

    pub(crate) fn stamp(&self, name: &RepoPath) -> Option<FileStat> {
        let (folder, last) = self.folder_of(name, false).ok()?;
        fs::statat(&folder, last, AtFlags::SYMLINK_NOFOLLOW).ok().map(|stat| FileStat::of(&stat))
    }

    /// Whether the file is known to have been created since then.
    pub(crate) fn was_created_since(&self, name: &RepoPath, time: SystemTime) -> bool {
        self.path(name).symlink_metadata().and_then(|file| file.created()).is_ok_and(|born| born >= time)
    }

    fn content(&self, name: &RepoPath) -> io::Result<(Mode, u64, Box<dyn Read>)> {
        let (folder, last) = self.folder_of(name, false)?;
        if let Ok(target) = fs::readlinkat(&folder, last, Vec::new()) {
            return Ok((Mode::Link, target.as_bytes().len() as u64, Box::new(io::Cursor::new(target.into_bytes()))));
        }
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = fs::openat(&folder, last, flags, fs::Mode::empty())?;
        let stamp = FileStat::of(&fs::fstat(&file)?);
        Ok((stamp.mode.ok_or(io::ErrorKind::InvalidInput)?, stamp.size, Box::new(File::from(file))))
    }

    /// A file's content or a link's target, if it can be read and has no more than `max_bytes`.
    pub(crate) fn read(&self, name: &RepoPath, max_bytes: u64) -> Option<Vec<u8>> {
        let (_, size, content) = self.content(name).ok().filter(|(_, size, _)| *size <= max_bytes)?;
        let mut bytes = Vec::with_capacity(size as usize);
        content.take(size).read_to_end(&mut bytes).ok().map(|_| bytes)
    }

    /// The file as it is now. It gets no id if it cannot be read or has more than `max_bytes`.
    pub(crate) fn version(&self, name: &RepoPath, format: ObjectFormat, max_bytes: u64) -> Option<Version> {
        match self.content(name) {
            Ok((mode, size, content)) => {
                let id = (size <= max_bytes).then(|| format.id_of_stream(size, content).ok()).flatten();
                Some(Version { mode, id, size: Some(size), cleaned: false })
            }
            Err(_) => self.stamp(name)?.unread(),
        }
    }

    /// Replaces a file in one step, or makes it and its folders. It also replaces an empty folder.
    pub(crate) fn write(&self, name: &RepoPath, mode: Mode, content: &[u8]) -> Result<(), Error> {
        let write = || {
            let (folder, last) = self.folder_of(name, true)?;
            let draft = format!(".agent-{}", Id::random());
            let former = fs::statat(&folder, last, AtFlags::SYMLINK_NOFOLLOW).ok();
            let written = if mode == Mode::Link {
                fs::symlinkat(content, &folder, &draft).map_err(io::Error::from)
            } else {
                let kept = former.filter(|former| FileStat::of(former).mode == Some(mode));
                create(&folder, &draft, mode, kept.map(|former| former.st_mode), content)
            };
            let placed = written.and_then(|()| match fs::renameat(&folder, &draft, &folder, last) {
                Err(Errno::ISDIR) => {
                    fs::unlinkat(&folder, last, AtFlags::REMOVEDIR)?;
                    Ok(fs::renameat(&folder, &draft, &folder, last)?)
                }
                renamed => Ok(renamed?),
            });
            if placed.is_err() {
                let _ = fs::unlinkat(&folder, &draft, AtFlags::empty());
            }
            placed
        };
        write().map_err(Error::at(self.path(name)))
    }

    /// Removes a file, and the folders that this leaves empty, as git does. `keep` is a folder that must stay.
    pub(crate) fn remove(&self, name: &RepoPath, keep: &Path) -> Result<(), Error> {
        let unlink = |name: &RepoPath, flags| -> io::Result<()> {
            let (folder, last) = self.folder_of(name, false)?;
            Ok(fs::unlinkat(folder, last, flags)?)
        };
        unlink(name, AtFlags::empty()).map_err(Error::at(self.path(name)))?;
        for folder in name.folders().skip(1).collect::<Vec<_>>().iter().rev() {
            if self.path(folder) == keep || unlink(folder, AtFlags::REMOVEDIR).is_err() {
                break;
            }
        }
        Ok(())
    }
}

#[allow(clippy::useless_conversion, reason = "a mode's type differs between systems")]
fn create(folder: &OwnedFd, name: &str, mode: Mode, bits: Option<fs::RawMode>, content: &[u8]) -> io::Result<()> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let default = fs::Mode::from_raw_mode(if mode == Mode::Executable { 0o777 } else { 0o666 });
    let mut file = File::from(fs::openat(folder, name, flags, default)?);
    if let Some(bits) = bits {
        file.set_permissions(Permissions::from_mode((bits & 0o777).into()))?;
    }
    file.write_all(content)
}
