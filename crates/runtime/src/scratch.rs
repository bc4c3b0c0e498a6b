//! The folder for the model's throwaway files.

use std::{
    fs::Permissions,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use agent_process::Sandbox;
use tempfile::TempDir;

/// A private folder that lasts as long as the agent.
pub(crate) enum Scratch {
    /// The sandbox's temporary folder, which the sandbox removes.
    OfSandbox(PathBuf),
    Own(TempDir),
}

impl Scratch {
    /// `None` if `temp_folder` cannot be written. The run then does without. This blocks.
    pub(crate) fn create(temp_folder: &Path, sandbox: Option<&Sandbox>) -> Option<Self> {
        if let Some(sandbox) = sandbox {
            return Some(Self::OfSandbox(sandbox.temp_folder().to_owned()));
        }
        let mut builder = tempfile::Builder::new();
        builder.prefix("agent-scratch-").permissions(Permissions::from_mode(0o700));
        builder.tempdir_in(temp_folder).ok().map(Self::Own)
    }

    pub(crate) fn path(&self) -> &Path {
        match self {
            Self::OfSandbox(path) => path,
            Self::Own(folder) => folder.path(),
        }
    }
}
