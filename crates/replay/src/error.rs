use std::io;

use crate::{FORMAT_VERSION, MAX_BYTES};

/// Why a recording cannot be read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file system failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The file is something else. It has been left as it is.
    #[error("the file is not a recording")]
    NotARecording,
    /// A later version wrote the recording.
    #[error("the recording has format {0}, and this version reads up to format {FORMAT_VERSION}")]
    NewerFormat(u64),
    /// A line cannot be read.
    #[error("line {line} of the recording is damaged: {problem}")]
    Damaged {
        /// The line's number, from 1.
        line: usize,
        /// What is wrong with the line.
        problem: String,
    },
    /// The recording is, or would be, larger than [`MAX_BYTES`].
    #[error("a recording holds {} MiB at most", MAX_BYTES >> 20)]
    TooLarge,
    /// Another run is writing the recording.
    #[error("another run is recording to this file")]
    InUse,
}

/// The first difference between a replay and its recording.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("The replay diverged {location}: {difference}")]
#[non_exhaustive]
pub struct Divergence {
    /// The conversation, the reply and the recording's line, in words.
    pub location: String,
    /// What was different there.
    pub difference: String,
}
