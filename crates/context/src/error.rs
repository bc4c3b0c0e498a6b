use std::{io, path::PathBuf};

use agent_core::ModelError;

/// What can go wrong in this crate. A single file that cannot be used is a notice instead.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A glob is malformed.
    #[error("{0}")]
    Glob(String),
    /// A plugin that the caller named cannot be used.
    #[error("the plugin {} cannot be used: {cause}", folder.display())]
    Plugin {
        /// The plugin's folder.
        folder: PathBuf,
        /// What is wrong with the plugin.
        cause: String,
    },
    /// The memory folder cannot be written.
    #[error("the memory folder {} cannot be written: {cause}", folder.display())]
    Memory {
        /// The memory folder.
        folder: PathBuf,
        /// What the operating system said.
        cause: io::Error,
    },
    /// The model gave no reply.
    #[error(transparent)]
    Model(#[from] ModelError),
    /// The model's reply was late, cut short or not in the form asked for.
    #[error("the model's reply cannot be used: {0}")]
    Reply(String),
}
