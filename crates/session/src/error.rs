use std::{
    fmt, io,
    path::{Path, PathBuf},
};

use agent_core::Id;

use crate::FORMAT_VERSION;

/// Why a session could not be found, opened or made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No session has this id, name or path.
    #[error("no session `{query}` was found in {}", folder.display())]
    NotFound {
        /// The id, name or path that was asked for.
        query: String,
        /// The folder that was searched.
        folder: PathBuf,
    },
    /// The session holds no message with this id.
    #[error("the session {} has no message {message}", path.display())]
    NoSuchMessage {
        /// The session's file.
        path: PathBuf,
        /// The id of the missing message.
        message: Id,
    },
    /// A session with this id exists.
    #[error("the session id {0} is already in use")]
    IdInUse(Id),
    /// Another writer has this session open.
    #[error("the session {} is in use by another run", .0.display())]
    Locked(PathBuf),
    /// A later version wrote this session.
    #[error(
        "the session {} has format version {version}, and this program reads only up to {FORMAT_VERSION}; upgrade it",
        path.display()
    )]
    NewerFormat {
        /// The session's file.
        path: PathBuf,
        /// The file's format version.
        version: u64,
    },
    /// This is not a regular file that holds a transcript.
    #[error("{} is not a session file", .0.display())]
    NotASession(PathBuf),
    /// The name is blank or too long.
    #[error("a session's name must have 1 to {} characters", crate::names::MAX_NAME)]
    BadName,
    /// The operating system refused.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// The operating system's error.
        #[source]
        cause: io::Error,
    },
}

impl Error {
    /// Wraps an I/O error on `path`, for `map_err`.
    pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { path: path.to_path_buf(), cause }
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match &error {
            Error::Io { cause, .. } => cause.kind(),
            _ => io::ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}

/// The lines of a session that could not be used. It displays as a sentence for the user.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// The session's file.
    pub path: PathBuf,
    /// How many lines were skipped.
    pub lines: u64,
    /// The number of the first skipped line, from 1.
    pub first_line: u64,
    /// What is wrong with the first skipped line.
    pub cause: String,
}

impl Damage {
    pub(crate) fn add(damage: &mut Option<Self>, path: &Path, line: u64, cause: impl fmt::Display) {
        let first = || Self { path: path.to_path_buf(), lines: 0, first_line: line, cause: cause.to_string() };
        damage.get_or_insert_with(first).lines += 1;
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, lines, first_line, cause } = self;
        write!(formatter, "The session file {} is damaged: skipped line {first_line} ({cause})", path.display())?;
        if *lines > 1 {
            write!(formatter, " and {} more", lines - 1)?;
        }
        formatter.write_str(". The rest was read.")
    }
}
