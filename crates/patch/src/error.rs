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
}

/// Runs work on `path` off the async runtime's threads.
pub(crate) async fn on_file<T: Send + 'static>(
    path: impl Into<PathBuf>,
    work: impl FnOnce(&std::path::Path) -> io::Result<T> + Send + 'static,
) -> Result<T, Error> {
    let path = path.into();
    let own = path.clone();
    let outcome = tokio::task::spawn_blocking(move || work(&own)).await.unwrap_or_else(|error| Err(error.into()));
    outcome.map_err(|error| Error::File(path, error))
}
