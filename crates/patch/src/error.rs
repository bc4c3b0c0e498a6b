use std::{io, path::PathBuf};

/// Why there is no snapshot or no patch.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Git could not be run.
    #[error(transparent)]
    Launch(#[from] agent_process::Error),
    /// Git failed, in these words.
    #[error("git {0}")]
    Git(String),
    /// This file could not be read or written.
    #[error("{0}: {1}")]
    File(PathBuf, io::Error),
    /// No patch would give the final tree. The text names the files and says why.
    #[error("{0}")]
    Inexact(String),
    /// The run was stopped, and the work was not done in the time that was left.
    #[error("the run was stopped, and the change is too large for the time that was left")]
    OutOfTime,
    /// No snapshot has this id.
    #[error("there is no snapshot {0:?}")]
    UnknownSnapshot(String),
}

impl Error {
    pub(crate) fn at(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        move |error| Self::File(path.into(), error)
    }

    /// Fails with `Inexact` if `names` is not empty.
    pub(crate) fn if_any<T: ToString>(names: impl IntoIterator<Item = T>, why: &str) -> Result<(), Self> {
        let names = list(names);
        if names.is_empty() { Ok(()) } else { Err(Self::Inexact(format!("{names}: {why}"))) }
    }
}

/// Names for a message: the first hundred, and how many more there are.
pub(crate) fn list<T: ToString>(names: impl IntoIterator<Item = T>) -> String {
    let mut names = names.into_iter();
    let shown = names.by_ref().take(100).map(|name| name.to_string()).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
