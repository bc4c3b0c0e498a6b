//! Reads files that may be untrusted, with limits on size and on where links lead. Everything here blocks.

use std::{
    collections::{HashSet, VecDeque},
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use agent_core::{event::EventSender, journal::FileStamp, permission::ReadFilter};
use rustix::fs::{Mode, OFlags};

/// The most that any one file may hold.
pub(crate) const MAX_FILE_BYTES: usize = 256 * 1024;
/// The most entries that are looked at in one folder and all below it.
pub(crate) const MAX_ENTRIES: usize = 5_000;

/// Why a file was not read.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ReadError {
    #[error("it does not exist")]
    Missing,
    #[error("it is not a regular file")]
    NotAFile,
    #[error("it is larger than {} KiB", MAX_FILE_BYTES / 1024)]
    TooLarge,
    #[error("it is not text in UTF-8, or in UTF-16 with a byte-order mark")]
    NotText,
    #[error("it leads outside {}", .0.display())]
    Outside(PathBuf),
    #[error("it leads to git's own files or to a file that a rule keeps from being read")]
    Forbidden,
    #[error("{0}")]
    Failed(io::Error),
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory | io::ErrorKind::InvalidFilename => Self::Missing,
            _ => Self::Failed(error),
        }
    }
}

/// Where a file's links and imports may lead.
#[derive(Clone)]
pub(crate) struct ReadBoundary {
    bound: Option<PathBuf>,
    filter: Option<ReadFilter>,
}

impl ReadBoundary {
    pub(crate) fn anywhere() -> Self {
        Self { bound: None, filter: None }
    }

    /// A boundary around one folder. `bound` must be free of links.
    pub(crate) fn inside(bound: &Path, filter: Option<ReadFilter>) -> Self {
        Self { bound: Some(bound.to_path_buf()), filter }
    }

    /// Resolves a path's links, and fails if it leads outside the boundary.
    pub(crate) fn resolve(&self, path: &Path) -> Result<PathBuf, ReadError> {
        // Most paths asked about do not exist, and one call tells that.
        fs::metadata(path)?;
        let real = path.canonicalize()?;
        let Some(bound) = &self.bound else { return Ok(real) };
        let rest = real.strip_prefix(bound).map_err(|_| ReadError::Outside(bound.clone()))?;
        // CI systems keep their access token in `.git/config`.
        let in_git = rest.iter().any(|part| part.eq_ignore_ascii_case(".git"));
        if in_git || self.filter.as_ref().is_some_and(|may_read| !may_read(&real)) {
            return Err(ReadError::Forbidden);
        }
        Ok(real)
    }

    pub(crate) fn read(&self, path: &Path) -> Result<String, ReadError> {
        read_text(&self.resolve(path)?)
    }

    /// The `.md` files in and below a folder, in order.
    pub(crate) fn markdown_below(&self, top: &Path, notices: &mut Vec<String>) -> Vec<PathBuf> {
        let (mut files, mut entered, mut room) = (Vec::new(), HashSet::new(), MAX_ENTRIES);
        let mut folders = VecDeque::from([top.to_path_buf()]);
        while let Some(folder) = folders.pop_front() {
            if !folder.canonicalize().is_ok_and(|real| entered.insert(real)) {
                continue;
            }
            for entry in self.entries(&folder, notices) {
                if room == 0 {
                    notices.push(too_many_entries(top));
                    folders.clear();
                    break;
                }
                room -= 1;
                if entry.is_dir() {
                    folders.push_back(entry);
                } else if is_markdown(&entry) {
                    files.push(entry);
                }
            }
        }
        files.sort();
        files
    }

    /// A folder's entries in order, without the hidden ones.
    pub(crate) fn entries(&self, folder: &Path, notices: &mut Vec<String>) -> Vec<PathBuf> {
        let listing = match self.resolve(folder).and_then(|real| Ok(fs::read_dir(real)?)) {
            Ok(listing) => listing,
            Err(cause) => {
                note_skipped(notices, folder, &cause);
                return Vec::new();
            }
        };
        let mut names: Vec<_> = listing.take(MAX_ENTRIES + 1).flatten().map(|entry| entry.file_name()).collect();
        if names.len() > MAX_ENTRIES {
            notices.push(too_many_entries(folder));
            names.pop();
        }
        names.retain(|name| !name.as_encoded_bytes().starts_with(b"."));
        names.sort();
        names.into_iter().map(|name| folder.join(name)).collect()
    }
}

fn too_many_entries(folder: &Path) -> String {
    format!("{} holds more than {MAX_ENTRIES} entries; the rest were skipped.", folder.display())
}

pub(crate) fn is_markdown(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
}

/// Adds a notice on why a file was skipped, unless it does not exist.
pub(crate) fn note_skipped(notices: &mut Vec<String>, file: &Path, cause: &ReadError) {
    if !matches!(cause, ReadError::Missing) {
        notices.push(format!("Skipped {}: {cause}.", file.display()));
    }
}

/// Adds a notice if a file has invalid characters. It is used all the same.
pub(crate) fn note_invalid_text(notices: &mut Vec<String>, file: &Path, text: &str) {
    if let Some(line) = text.lines().position(|line| line.contains(char::REPLACEMENT_CHARACTER)) {
        let (file, line) = (file.display(), line + 1);
        notices.push(format!("{file} has characters that cannot be read, first on line {line}; save it as UTF-8."));
    }
}

/// The first `limit` bytes of a regular file.
pub(crate) fn read_start(path: &Path, limit: usize) -> Result<Vec<u8>, ReadError> {
    // Merely opening a device can have effects, so look first. Not blocking covers a FIFO swapped in afterwards.
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(ReadError::NotAFile);
    }
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC | OFlags::NOCTTY;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty()).map_err(io::Error::from)?);
    let mut bytes = Vec::with_capacity(metadata.len().min(limit as u64) as usize);
    file.take(limit as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// A whole text file, with LF line endings.
pub(crate) fn read_text(path: &Path) -> Result<String, ReadError> {
    text_of(&read_start(path, MAX_FILE_BYTES + 1)?)
}

/// Like `read_text`, and also returns the stamp by which the file tools detect a later change.
pub(crate) fn read_stamped(path: &Path) -> Result<(String, FileStamp), ReadError> {
    let (metadata, bytes) = (fs::metadata(path)?, read_start(path, MAX_FILE_BYTES + 1)?);
    Ok((text_of(&bytes)?, FileStamp::new(&metadata, Some(&bytes))))
}

fn text_of(bytes: &[u8]) -> Result<String, ReadError> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(ReadError::TooLarge);
    }
    Some(decode(bytes)).filter(|text| !text.contains('\0')).ok_or(ReadError::NotText)
}

pub(crate) fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n")
}

/// These notices, cut so that a folder of bad files cannot flood a log.
pub(crate) fn cap_notices(mut notices: Vec<String>) -> Vec<String> {
    const MAX_NOTICES: usize = 50;
    notices.dedup();
    if notices.len() > MAX_NOTICES {
        let more = notices.split_off(MAX_NOTICES).len();
        notices.push(format!("{more} more notices about project files are left out."));
    }
    notices
}

pub(crate) async fn report(notices: Vec<String>, events: &EventSender) {
    for notice in cap_notices(notices) {
        events.notice(notice).await;
    }
}
