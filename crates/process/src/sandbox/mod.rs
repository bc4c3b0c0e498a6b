//! A sandbox for commands, which the kernel enforces.

mod bounds;
mod builder;
mod credentials;
mod git;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod unsupported;

use std::{
    fmt, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use bounds::Bounds;
pub use builder::SandboxBuilder;
use git::GitRestorer;
pub(crate) use git::watch_sandboxes;
#[cfg(target_os = "linux")]
use linux::Enforcer;
#[cfg(not(target_os = "linux"))]
use unsupported::Enforcer;

use crate::procfs::{self, Process};

/// Variables that are pointed into the temporary folder, for tools that cannot work without writing there.
const SCRATCH_VARIABLES: [(&str, &str); 2] = [("GOCACHE", "go-build"), ("npm_config_cache", "npm")];

/// Whether commands may change the workspace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case", parse_err_ty = SandboxError, parse_err_fn = unknown_mode)]
#[non_exhaustive]
pub enum SandboxMode {
    /// Commands can only read the workspace.
    ReadOnly,
    /// Commands can write in the workspace.
    Workspace,
}

impl SandboxMode {
    /// The mode's name: `read-only` or `workspace`.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

fn unknown_mode(name: &str) -> SandboxError {
    SandboxError::UnknownMode(name.to_owned())
}

/// Why a sandbox could not be built. It is never made weaker than was asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SandboxError {
    /// The text names no [`SandboxMode`].
    #[error("`{0}` is not a sandbox mode: use read-only or workspace")]
    UnknownMode(String),
    /// The kernel cannot enforce the bounds.
    #[error("this host cannot enforce the sandbox, which needs Linux 5.13 or later with Landlock and seccomp: {0}")]
    Unsupported(String),
    /// A folder that commands are to write cannot be used.
    #[error("the sandbox cannot use the folder {}: {cause}", path.display())]
    Folder {
        /// The folder.
        path: PathBuf,
        /// What the operating system said.
        cause: io::Error,
    },
    /// A hidden path is named by way of a link that commands could point elsewhere.
    #[error("a path that the sandbox hides goes through {}, which commands could replace: use the real path", .0.display())]
    ReplaceableLink(PathBuf),
    /// A path inside a writable folder cannot be hidden: the host has no private namespaces, or it is the whole folder.
    #[error(
        "the sandbox cannot hide {} inside the writable folder {} on this host",
        hidden.display(), writable.display()
    )]
    HiddenInWritable {
        /// What was to be unreadable.
        hidden: PathBuf,
        /// The folder that holds it.
        writable: PathBuf,
    },
}

/// Limits where commands write, what they read and whom they reach. Cheap to clone.
/// [`Launcher::sandboxed`](crate::Launcher::sandboxed) applies it.
///
/// When the launcher shuts down or the last clone is dropped, git's hooks in the writable folders are restored, as are
/// all of its settings that are not known to be harmless.
#[derive(Clone, derive_more::Debug)]
#[debug("Sandbox({:?})", _0.bounds)]
pub struct Sandbox(Arc<SandboxInner>);

struct SandboxInner {
    bounds: Bounds,
    enforcer: Enforcer,
    withheld: Vec<String>,
    git: GitRestorer,
    temp_folder: PathBuf,
    /// Holds the temporary folder and the private `/dev/shm`.
    scratch: tempfile::TempDir,
}

impl Sandbox {
    /// Returns a builder. By default there is no network, and commands can write only to a temporary folder and, if the
    /// mode says so, the workspace.
    pub fn builder(mode: SandboxMode, workspace: impl Into<PathBuf>) -> SandboxBuilder {
        SandboxBuilder::new(mode, workspace.into())
    }

    /// Whether this process may read this absolute path on a command's behalf. Links are followed, so it blocks.
    /// Stricter than a command's own bounds in `/proc` and `/dev`, where this process would see its own secrets.
    pub fn may_read(&self, path: &Path) -> bool {
        self.0.bounds.may_read(path)
    }

    /// Whether a command may write this absolute path, which need not exist. Links are followed, so it blocks.
    pub fn may_write(&self, path: &Path) -> bool {
        self.0.bounds.may_write(path)
    }

    /// The commands' `TMPDIR`. It is removed when the launcher shuts down or the last clone is dropped.
    pub fn temp_folder(&self) -> &Path {
        &self.0.temp_folder
    }

    /// Whether the host allowed private namespaces. With them, commands have their own loopback, `/dev/shm` and
    /// pseudo-terminals, and cannot change even the modes and times of files outside their bounds.
    pub fn has_namespaces(&self) -> bool {
        self.0.enforcer.has_namespaces()
    }

    /// The variables that [`SandboxBuilder::withhold`] named.
    pub fn withheld(&self) -> &[String] {
        &self.0.withheld
    }

    /// Kills every process in the sandbox, also one that dropped its launcher's tags: it cannot drop the sandbox's
    /// mark. Blocks.
    pub(crate) fn kill_processes(&self) {
        if let Some(own) = Process::own() {
            procfs::kill_all(&own, |other| other.has_limit(self.0.enforcer.mark()));
        }
    }

    pub(crate) fn confine(&self, process: &mut std::process::Command) -> io::Result<()> {
        let temp = self.temp_folder();
        process.envs(["TMPDIR", "TMP", "TEMP"].map(|name| (name, temp)));
        process.envs(SCRATCH_VARIABLES.map(|(name, folder)| (name, temp.join(folder))));
        self.0.enforcer.confine(&self.0.bounds, process)
    }

    /// What the user should know once the sandbox is closed.
    pub(crate) fn notices(&self) -> Vec<String> {
        let unfinished =
            || vec!["git's hooks and settings are not restored yet, so check them before you run git".to_owned()];
        self.0.git.notices().map_or_else(unfinished, <[String]>::to_vec)
    }

    /// Cleans up after the commands, which must have ended. Blocks.
    pub(crate) fn close(&self) {
        self.0.git.restore();
        if let Err(error) = std::fs::remove_dir_all(self.0.scratch.path()) {
            tracing::debug!(%error, "the sandbox's temporary folder was not removed");
        }
    }
}

/// States the bounds in a sentence, for a model or a user. It is the same in every run with the same settings.
impl fmt::Display for Sandbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("The sandbox allows writes only in $TMPDIR")?;
        for folder in self.0.bounds.writable.iter().filter(|folder| !folder.starts_with(self.0.scratch.path())) {
            write!(f, ", {}", folder.display())?;
        }
        let network = match (self.0.bounds.network, self.has_namespaces()) {
            (true, _) => "",
            (false, true) => "has no network but its own localhost; ",
            (false, false) => "has no network, not even localhost; ",
        };
        write!(f, "; {network}and keeps credentials and other commands' processes out of reach.")
    }
}
