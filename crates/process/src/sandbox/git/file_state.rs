//! The state of one path: recorded, compared and restored.

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
    path::Path,
};

use rustix::fs::{Mode, OFlags};
use serde::{Deserialize, Serialize};

/// The largest file of which a copy is kept.
const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum FileState {
    Missing,
    Folder,
    Link(OsString),
    File {
        mode: u32,
        content: Vec<u8>,
    },
    /// A file that is too large, unreadable or special. A change to it shows, but cannot be undone.
    Other {
        inode: u64,
        changed: (i64, i64),
    },
}

impl FileState {
    /// Reads the state of a path, without following a link.
    pub(super) fn read(path: &Path) -> Self {
        let Ok(metadata) = fs::symlink_metadata(path) else { return Self::Missing };
        let entry = match metadata.file_type() {
            kind if kind.is_dir() => Some(Self::Folder),
            kind if kind.is_symlink() => fs::read_link(path).ok().map(|target| Self::Link(target.into())),
            kind if kind.is_file() && metadata.len() <= MAX_FILE_BYTES => {
                content(path).ok().map(|content| Self::File { mode: metadata.mode() & 0o777, content })
            }
            _ => None,
        };
        entry.unwrap_or(Self::Other { inode: metadata.ino(), changed: (metadata.ctime(), metadata.ctime_nsec()) })
    }

    /// Recreates this state at a path where nothing exists.
    pub(super) fn create(&self, path: &Path) -> io::Result<()> {
        match self {
            Self::Missing | Self::Other { .. } => Ok(()),
            Self::Folder => fs::create_dir(path),
            Self::Link(target) => symlink(target, path),
            Self::File { mode, content } => {
                let mut file = File::create_new(path)?;
                file.set_permissions(fs::Permissions::from_mode(*mode))?;
                file.write_all(content)
            }
        }
    }
}

fn content(path: &Path) -> io::Result<Vec<u8>> {
    // Another run's command could put a pipe or a link here after the check.
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let mut content = Vec::new();
    File::from(rustix::fs::open(path, flags, Mode::empty())?).take(MAX_FILE_BYTES + 1).read_to_end(&mut content)?;
    Ok(content)
}
