use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    Enforcer, Features, HostRules, Sandbox, SandboxError, SandboxInner, SandboxMode,
    bounds::{Bounds, containing_folder, is_under, resolve},
    credentials,
    git::{GitRestorer, UserConfig, git_folder_outside},
    hosts::Firewall,
    scratch::Scratch,
};

/// The settings of a [`Sandbox`]. Relative paths start at the workspace.
#[derive(Clone, Debug)]
#[must_use]
pub struct SandboxBuilder {
    mode: SandboxMode,
    workspace: PathBuf,
    writable: Vec<PathBuf>,
    readable: Vec<PathBuf>,
    hidden: Vec<PathBuf>,
    credentials: Vec<PathBuf>,
    withheld: Vec<String>,
    git_config: UserConfig,
    state_folder: Option<PathBuf>,
    network: bool,
    hosts: Option<HostRules>,
    features: Features,
    temp_parent: PathBuf,
}

impl SandboxBuilder {
    pub(super) fn new(mode: SandboxMode, workspace: PathBuf) -> Self {
        Self {
            mode,
            writable: Vec::new(),
            readable: vec![".".into()],
            hidden: Vec::new(),
            credentials: credentials::IN_SYSTEM.iter().map(PathBuf::from).collect(),
            withheld: Vec::new(),
            git_config: UserConfig::default(),
            state_folder: None,
            network: false,
            hosts: None,
            features: Features { namespaces: true, newest_abi: i32::MAX },
            temp_parent: "/tmp".into(),
            workspace,
        }
    }

    /// Lets commands write in this existing folder, in either mode.
    pub fn writable(mut self, folder: impl Into<PathBuf>) -> Self {
        self.writable.push(folder.into());
        self
    }

    /// Makes this file or folder unreadable, now or once it exists. The names in a folder can still be listed.
    ///
    /// In a writable folder this takes private namespaces. It cannot be changed either then, a folder looks empty,
    /// and a missing path is made as a folder.
    pub fn hide(mut self, path: impl Into<PathBuf>) -> Self {
        self.hidden.push(path.into());
        self
    }

    /// Hides the well-known credential files of this home folder, such as `.ssh` and `.aws`.
    /// Those of the system, such as `/etc/shadow` and `/run/secrets`, are always hidden.
    pub fn hide_home_credentials(mut self, home: impl AsRef<Path>) -> Self {
        self.credentials.extend(credentials::IN_HOME.iter().map(|path| home.as_ref().join(path)));
        self
    }

    /// Hides one more credential file. Unlike with [`hide`](Self::hide), one that is missing from a writable folder
    /// is passed over.
    pub fn hide_credential(mut self, path: impl Into<PathBuf>) -> Self {
        self.credentials.push(path.into());
        self
    }

    /// Keeps this path readable though a hidden folder holds it. It need not exist yet.
    pub fn readable(mut self, path: impl Into<PathBuf>) -> Self {
        self.readable.push(path.into());
        self
    }

    /// Keeps this variable from commands, though their launcher has it.
    pub fn withhold(mut self, variable: impl Into<String>) -> Self {
        self.withheld.push(variable.into());
        self
    }

    /// Names git's configuration files outside repositories by absolute paths, and the folder that `~` means in any.
    /// Where these files, or the hooks that they name, lie in a writable folder, they are restored like a repository's.
    pub fn git_config(self, home: Option<PathBuf>, files: impl IntoIterator<Item = PathBuf>) -> Self {
        Self { git_config: UserConfig { home, files: files.into_iter().collect() }, ..self }
    }

    /// Lets sandboxes with overlapping writable folders run at once: through a file in this folder, they agree on which
    /// git hooks and settings are the user's. The folder is hidden, since a command must not change that file.
    pub fn share_state_in(mut self, folder: impl Into<PathBuf>) -> Self {
        let folder = folder.into();
        self.state_folder = Some(folder.clone());
        self.hide(folder)
    }

    /// Gives commands the host's network. Its Unix sockets stay out of reach.
    pub fn network(self, allowed: bool) -> Self {
        Self { network: allowed, ..self }
    }

    /// Points commands at an HTTP proxy, and opens the servers on the host's loopback that the rules allow. The caller
    /// must serve [`Sandbox::take_listeners`]. It has no effect with the whole [`network`](Self::network).
    pub fn proxy(self, rules: HostRules) -> Self {
        Self { hosts: Some(rules), ..self }
    }

    /// Uses no Landlock feature newer than this ABI version, as on an older kernel.
    pub fn landlock_abi(self, newest_abi: u8) -> Self {
        Self { features: Features { newest_abi: newest_abi.max(1).into(), ..self.features }, ..self }
    }

    /// With `false`, does without private namespaces even where the host allows them, as in a default container.
    pub fn namespaces(self, wanted: bool) -> Self {
        Self { features: Features { namespaces: wanted, ..self.features }, ..self }
    }

    /// Makes the temporary folder in this folder. The default is `/tmp`.
    pub fn temp_in(self, folder: impl Into<PathBuf>) -> Self {
        Self { temp_parent: folder.into(), ..self }
    }

    /// Makes the sandbox and proves on a child process that the kernel enforces it. Blocks while it searches the
    /// writable folders for git repositories.
    pub fn build(self) -> Result<Sandbox, SandboxError> {
        let is_online = self.network || self.hosts.as_ref().is_some_and(|rules| !rules.allowed.is_empty());
        let scratch = self.make_scratch(is_online)?;
        self.build_in(scratch, true)
    }

    /// Also makes a second sandbox, for the commands that prepare the workspace. It shares the first one's home and
    /// temporary folder, can write in the workspace in either mode, and reaches these hosts, or all with `None`.
    pub fn build_with_setup(self, hosts: Option<HostRules>) -> Result<(Sandbox, Sandbox), SandboxError> {
        let scratch = self.make_scratch(true)?;
        let setup = Self { mode: SandboxMode::Workspace, network: hosts.is_none(), hosts, ..self.clone() };
        Ok((self.build_in(scratch.clone(), true)?, setup.build_in(scratch, false)?))
    }

    fn make_scratch(&self, is_online: bool) -> Result<Arc<Scratch>, SandboxError> {
        let parent = real_folder(&real_folder(&self.workspace)?.join(&self.temp_parent))?;
        Scratch::new(&parent, is_online).map(Arc::new).map_err(|cause| SandboxError::Folder { path: parent, cause })
    }

    fn build_in(self, scratch: Arc<Scratch>, owns_scratch: bool) -> Result<Sandbox, SandboxError> {
        let workspace = real_folder(&self.workspace)?;
        let firewall = self.hosts.filter(|_| !self.network).map(|rules| Arc::new(Firewall::new(rules)));
        let mut allowed = firewall.iter().flat_map(|firewall| &firewall.rules.allowed);
        if let Some(pattern) = allowed.find(|pattern| pattern.is_all_of_localhost()) {
            return Err(SandboxError::NoPort(pattern.clone()));
        }

        let is_writable = self.mode == SandboxMode::Workspace;
        let repository = is_writable.then(|| git_folder_outside(&workspace)).flatten();
        let writable = is_writable.then_some(&workspace).into_iter().chain(&self.writable);
        let writable = writable.chain(&repository).chain(scratch.writable());
        let writable = writable.map(|folder| real_folder(&workspace.join(folder))).collect::<Result<Vec<_>, _>>()?;
        let resolve_all =
            |paths: &[PathBuf]| -> Vec<_> { paths.iter().filter_map(|path| resolve(&workspace.join(path))).collect() };

        let mut hidden = resolve_all(&self.credentials);
        hidden.retain(|path| !is_under(path, &writable) || path.exists());
        hidden.extend(resolve_all(&self.hidden));
        // Root could read a whole disk through its device. The harmless devices are granted one by one.
        if !writable.iter().any(|folder| folder == Path::new("/dev")) {
            hidden.push("/dev".into());
        }
        let mut readable = resolve_all(&self.readable);
        readable.retain(|path| !hidden.contains(path));
        let (overmounted, hidden): (Vec<_>, _) = hidden.into_iter().partition(|path| is_under(path, &writable));
        readable.retain(|path| !is_under(path, &writable) || is_under(path, &overmounted));
        if let Some(link) = self.hidden.iter().find_map(|path| replaceable_link(&workspace.join(path), &writable)) {
            return Err(SandboxError::ReplaceableLink(link));
        }

        let bounds =
            Bounds { workspace: workspace.clone(), writable, readable, hidden, overmounted, network: self.network };
        let holds_writable = |path: &Path| bounds.writable.iter().any(|folder| folder.starts_with(path));
        refuse_overmounts(&bounds, |path| path == Path::new("/dev") || holds_writable(path))?;
        let (enforcer, listeners) = Enforcer::new(&bounds, &scratch, self.features, firewall.as_ref())?;
        refuse_overmounts(&bounds, |_| !enforcer.enforcement().namespaces)?;
        let state_folder = self.state_folder.map(|folder| workspace.join(folder));
        let git = GitRestorer::start(&bounds, &scratch.root, &self.git_config, state_folder.as_deref());
        Ok(Sandbox(Arc::new(SandboxInner {
            bounds,
            enforcer,
            withheld: self.withheld,
            firewall: firewall.unwrap_or_default(),
            proxy_port: listeners.as_ref().and_then(|open| open.proxy.local_addr().ok()).map(|address| address.port()),
            listeners: listeners.into(),
            git,
            scratch,
            owns_scratch,
        })))
    }
}

fn refuse_overmounts(bounds: &Bounds, is_impossible: impl Fn(&Path) -> bool) -> Result<(), SandboxError> {
    let mut impossible = bounds.overmounted.iter().filter(|path| is_impossible(path));
    match impossible.find_map(|path| Some((path.clone(), containing_folder(&bounds.writable, path)?.clone()))) {
        Some((hidden, writable)) => Err(SandboxError::HiddenInWritable { hidden, writable }),
        None => Ok(()),
    }
}

/// A step of this path, such as a link, that a command could replace to make the path lead elsewhere.
fn replaceable_link(path: &Path, writable: &[PathBuf]) -> Option<PathBuf> {
    let end = resolve(path)?;
    path.ancestors().find_map(|step| {
        let folder = resolve(step.parent()?)?;
        let entry = folder.join(step.file_name()?);
        (is_under(&folder, writable) && !end.starts_with(&entry)).then_some(entry)
    })
}

fn real_folder(path: &Path) -> Result<PathBuf, SandboxError> {
    let is_folder = |real: PathBuf| if real.is_dir() { Ok(real) } else { Err(io::ErrorKind::NotADirectory.into()) };
    path.canonicalize().and_then(is_folder).map_err(|cause| SandboxError::Folder { path: path.into(), cause })
}
