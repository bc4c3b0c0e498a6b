//! A sandbox for commands, which the kernel enforces.

mod bounds;
mod builder;
mod credentials;
mod enforcement;
mod git;
mod hints;
mod home;
mod hosts;
#[cfg(target_os = "linux")]
mod linux;
mod listeners;
mod scratch;
#[cfg(not(target_os = "linux"))]
mod unsupported;
mod variables;

use std::{
    fmt, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use bounds::Bounds;
pub use builder::SandboxBuilder;
pub use enforcement::Enforcement;
use enforcement::Features;
use git::GitRestorer;
#[cfg(target_os = "linux")]
pub(crate) use git::watch_sandboxes;
pub use hints::Watch;
use home::Home;
use hosts::Firewall;
pub use hosts::{HostPattern, HostRules, Refusal};
#[cfg(target_os = "linux")]
use linux::Enforcer;
pub use listeners::Listeners;
use parking_lot::Mutex;
use scratch::Scratch;
#[cfg(not(target_os = "linux"))]
use unsupported::Enforcer;
use variables::Variables;

use crate::procfs::{self, Process};

/// How many refused hosts the notices name.
const MAX_NAMED: usize = 10;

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
    /// The text is no [`HostPattern`].
    #[error("{0:?} is not HOST or HOST:PORT, such as example.com, *.example.com or localhost:5432")]
    BadHost(String),
    /// The host's loopback was allowed with no port.
    #[error("`{0}` needs a port, as in {0}:5432; commands reach their own servers without it")]
    NoPort(HostPattern),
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
    firewall: Arc<Firewall>,
    proxy_port: Option<u16>,
    listeners: Mutex<Option<Listeners>>,
    git: GitRestorer,
    scratch: Arc<Scratch>,
    /// False for a sandbox that ends before the one whose scratch folder it shares.
    owns_scratch: bool,
}

impl Sandbox {
    /// Returns a builder. By default there is no network, and commands can write only to a temporary folder, a
    /// throwaway home and, if the mode says so, the workspace and its repository.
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
        &self.0.scratch.temp_folder
    }

    /// Whether the host allowed private namespaces. With them, commands have their own loopback, `/dev/shm` and
    /// pseudo-terminals, and cannot change even the modes and times of files outside their bounds.
    pub fn has_namespaces(&self) -> bool {
        self.enforcement().namespaces
    }

    /// What this host enforces and offers.
    pub fn enforcement(&self) -> Enforcement {
        self.0.enforcer.enforcement()
    }

    /// The sockets to serve for [`SandboxBuilder::proxy`]. Only the first call gets them.
    pub fn take_listeners(&self) -> Option<Listeners> {
        self.0.listeners.lock().take()
    }

    /// The rules that the proxy is to keep.
    pub fn host_rules(&self) -> &HostRules {
        &self.0.firewall.rules
    }

    /// Notes that the proxy refused this name or address. `None` if the text is neither.
    pub fn refuse(&self, host: &str, port: u16) -> Option<Refusal> {
        self.0.firewall.refuse(host, port)
    }

    /// The last 100 hosts that were refused, the latest last.
    pub fn refusals(&self) -> Vec<Refusal> {
        self.0.firewall.refusals()
    }

    /// Starts to watch for what the sandbox refuses. Call it before a command starts.
    pub fn watch(&self) -> Watch {
        Watch::new(self.clone())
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

    /// Turns a launcher's variables into those of commands.
    pub(crate) fn adapt(&self, variables: &mut Variables) {
        let SandboxInner { bounds, scratch, .. } = &*self.0;
        variables.retain(|name, _| !self.withheld().iter().any(|withheld| name == withheld.as_str()));
        let (folder, workspace) = (scratch.home_folder.clone(), bounds.workspace.clone());
        let home = scratch.home.get_or_init(|| Home::new(folder, workspace, variables.clone(), scratch.is_online));
        home.redirect(bounds, variables);
        variables::use_folders(variables, &scratch.temp_folder);
        if self.enforcement().private_tmp && bounds.workspace.starts_with("/tmp") {
            // The workspace is a mount in the overlay, and git would not look above it for its repository.
            variables.insert("GIT_DISCOVERY_ACROSS_FILESYSTEM".into(), "1".into());
        }
        if let Some(port) = self.0.proxy_port {
            variables::use_proxy(variables, port);
        }
    }

    /// Makes the process enter the sandbox as it starts. Returns the version of the rules that it gets. Blocks.
    pub(crate) fn confine(&self, process: &mut std::process::Command) -> io::Result<u64> {
        if let Some(home) = self.0.scratch.home.get() {
            home.fill(&self.0.bounds);
        }
        self.0.enforcer.confine(&self.0.bounds, process)
    }

    /// Whether a process that started now would get this version of the rules. Blocks.
    pub(crate) fn is_current(&self, version: u64) -> bool {
        self.0.enforcer.is_current(version)
    }

    /// What the user should know once the sandbox is closed.
    pub(crate) fn notices(&self) -> Vec<String> {
        let unfinished =
            || vec!["git's hooks and settings are not restored yet, so check them before you run git".to_owned()];
        let refused = self.refusals().into_iter().take(MAX_NAMED).map(|refusal| format!("the sandbox {refusal}"));
        refused.chain(self.0.git.notices().map_or_else(unfinished, <[String]>::to_vec)).collect()
    }

    /// Cleans up after the commands, which must have ended. Blocks.
    pub(crate) fn close(&self) {
        self.0.git.restore();
        if self.0.owns_scratch {
            scratch::remove(&self.0.scratch.root);
        }
    }
}

/// States the bounds in a sentence, for a model or a user. It is the same in every run with the same settings.
impl fmt::Display for Sandbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let SandboxInner { bounds, scratch, firewall, .. } = &*self.0;
        let enforcement = self.enforcement();
        f.write_str("The sandbox allows writes only in $TMPDIR, a throwaway $HOME")?;
        if enforcement.private_tmp {
            f.write_str(", a /tmp that only commands see")?;
        }
        for folder in bounds.writable.iter().filter(|folder| !folder.starts_with(&scratch.root)) {
            write!(f, ", {}", folder.display())?;
        }
        f.write_str("; ")?;
        if !bounds.network && !enforcement.localhost {
            f.write_str("has no network, not even localhost; ")?;
        } else if !bounds.network {
            f.write_str("has no network but the servers that its commands start on localhost")?;
            firewall.rules.allowed.iter().try_for_each(|host| write!(f, ", {host}"))?;
            f.write_str("; ")?;
        }
        if !enforcement.namespaces {
            let has_memory = bounds.may_write(Path::new("/dev/shm"));
            f.write_str(if has_memory { "has no terminals; " } else { "has no terminals or /dev/shm; " })?;
        }
        f.write_str("and keeps credentials and other commands' processes out of reach.")
    }
}
