use std::{
    fmt, io,
    path::{Path, PathBuf},
};

use agent_runtime::SetupError;

/// Why a batch has no summary. Nothing has been spent, unless it is [`Error::Unsaved`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// These lines of the tasks cannot be run. There is at least one, and they are in order.
    #[error("{}", .0.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))]
    BadLines(Vec<BadLine>),
    /// An option, a variable or a file cannot be used.
    #[error(transparent)]
    Setup(#[from] SetupError),
    /// Another run is using this output folder.
    #[error("{0}: another run is using this folder")]
    Busy(PathBuf),
    /// Tasks ran, but the output folder could not be written.
    #[error("the results cannot be saved: {0}")]
    Unsaved(#[source] io::Error),
}

/// A line of the tasks, and what is wrong with it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BadLine {
    /// The line's number, from 1.
    pub number: usize,
    /// What is wrong with the line.
    pub problem: String,
}

impl fmt::Display for BadLine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "line {}: {}", self.number, self.problem)
    }
}

impl Error {
    pub(crate) fn at_path(path: &Path, cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        SetupError::caused_by(path.display(), cause).into()
    }
}
