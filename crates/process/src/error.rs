use std::{io, path::PathBuf};

/// Why a command could not be run. A command that ran and failed is an [`Exit`](crate::Exit).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No folder of the child's `PATH` holds the program.
    #[error("`{0}` was not found on PATH")]
    NotFound(String),
    /// The working folder is missing or is not a folder.
    #[error("the working folder {} does not exist", .0.display())]
    NoFolder(PathBuf),
    /// The operating system refused to start the program.
    #[error("could not start `{program}`: {cause}")]
    Start {
        /// The program as the command named it.
        program: String,
        /// What the operating system said.
        cause: io::Error,
    },
    /// The child's exit status could not be read.
    #[error("could not wait for a child process: {0}")]
    Wait(io::Error),
    /// [`Launcher::shutdown`](crate::Launcher::shutdown) was called before.
    #[error("no process can start after shutdown")]
    ShutDown,
}
