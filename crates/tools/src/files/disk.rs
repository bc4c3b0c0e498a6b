//! Opens files without hanging on pipes or devices, and detects whether they have changed.

use std::{
    fs::{self, File, Metadata},
    io::{self, Read},
    os::unix::fs::FileTypeExt,
    path::Path,
};

use agent_core::journal::FileStamp;
use rustix::fs::{Mode, OFlags};

use super::nofollow::NoFollowPath;

/// The largest file that is hashed. Larger ones are streamed, and compared by size and time alone.
pub(super) const MAX_HASHED: u64 = 8 << 20;
/// The largest file that is held in memory: one to change, an image or a notebook.
pub(super) const MAX_LOADED: u64 = 64 << 20;

/// Opens a regular file by its path without links. Anything else is refused unopened, since opening a device can have effects.
pub(super) fn open(path: &Path) -> io::Result<(File, Metadata)> {
    require_regular(&fs::metadata(path)?)?;
    let file = NoFollowPath::at(path)?.open(OFlags::RDONLY)?;
    let metadata = file.metadata()?;
    require_regular(&metadata)?;
    Ok((file, metadata))
}

/// Opens a file for reading, and never waits for a writer should it be a pipe.
pub(super) fn open_unchecked(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

pub(super) fn require_regular(metadata: &Metadata) -> io::Result<()> {
    let problem = match metadata.file_type() {
        kind if kind.is_file() => return Ok(()),
        kind if kind.is_dir() => "it is a folder",
        kind if kind.is_fifo() => "it is a named pipe, not a regular file",
        kind if kind.is_socket() => "it is a socket, not a regular file",
        _ => "it is a device, not a regular file",
    };
    Err(io::Error::other(problem))
}

/// Reads a whole regular file of at most `limit` bytes.
pub(super) fn load(path: &Path, limit: u64) -> io::Result<(Vec<u8>, Metadata)> {
    let (file, metadata) = open(path)?;
    let mut bytes = Vec::new();
    if metadata.len() <= limit {
        bytes.reserve(metadata.len() as usize);
        file.take(limit + 1).read_to_end(&mut bytes)?;
    }
    if metadata.len().max(bytes.len() as u64) > limit {
        return Err(io::Error::other(format!("it is larger than the limit of {} MiB; use a command", limit >> 20)));
    }
    Ok((bytes, metadata))
}

pub(super) fn stamp(metadata: &Metadata, content: Option<&[u8]>) -> FileStamp {
    FileStamp::new(metadata, content.filter(|bytes| bytes.len() as u64 <= MAX_HASHED))
}

/// Compares by hash if both stamps have one, since a time can change without the content, and the reverse.
pub(super) fn same_content(one: FileStamp, other: FileStamp) -> bool {
    one.size == other.size
        && match (one.hash, other.hash) {
            (Some(one), Some(other)) => one == other,
            _ => one.modified == other.modified,
        }
}
