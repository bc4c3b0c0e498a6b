//! What a repository's files tell without starting git. Everything here blocks.

use std::path::{Path, PathBuf};

use agent_process::Launcher;

use crate::{
    files::{ReadError, decode, read_start, read_text},
    layout::repository_top,
};

/// Branches come first in `packed-refs`, so its start is enough.
const PACKED_REFS_BYTES: usize = 64 * 1024;
const SYSTEM_CONFIGS: [&str; 3] = ["/etc/gitconfig", "/usr/local/etc/gitconfig", "/opt/homebrew/etc/gitconfig"];
const CONFIG_VARIABLES: [&str; 4] =
    ["GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_COUNT", "GIT_CONFIG_PARAMETERS"];

pub(super) struct Repository {
    pub(super) top: PathBuf,
    /// `None` if only git can tell.
    pub(super) branch: Option<String>,
    pub(super) main_branch: Option<String>,
    /// `None` if only git can tell.
    pub(super) settings: Option<Settings>,
}

/// What the snapshot needs of git's configuration.
#[derive(Clone, Default)]
pub(super) struct Settings {
    pub(super) user: Option<String>,
    /// The names of the content filters, which must be switched off.
    pub(super) filters: Vec<String>,
}

impl Repository {
    pub(super) fn find(root: &Path, launcher: &Launcher) -> Option<Self> {
        let (top, own) = locate(root)?;
        let common = common_of(&own);
        let head = pointer(&own.join("HEAD"), "")?;
        let branch = match head.strip_prefix("ref: refs/heads/") {
            // The reftable format leaves this placeholder.
            Some(".invalid") => None,
            Some(branch) => Some(branch.to_owned()),
            None => Some("none (detached HEAD)".to_owned()),
        };
        let local = [common.join("config"), own.join("config.worktree")];
        Some(Self { top, branch, main_branch: main_branch(&common), settings: plain_settings(local, launcher) })
    }
}

/// The branch that is checked out around `root`, if the repository's files name one. It blocks, and starts no git.
pub fn current_branch(root: &Path) -> Option<String> {
    pointer(&locate(root)?.1.join("HEAD"), "ref: refs/heads/").filter(|branch| branch != ".invalid")
}

/// The git folder that the repository around `root` shares among its worktrees.
pub fn common_folder(root: &Path) -> Option<PathBuf> {
    common_of(&locate(root)?.1).canonicalize().ok()
}

fn common_of(git_folder: &Path) -> PathBuf {
    git_folder.join(pointer(&git_folder.join("commondir"), "").unwrap_or_default())
}

/// The top of the checkout, and its git folder.
fn locate(root: &Path) -> Option<(PathBuf, PathBuf)> {
    let top = repository_top(&root.canonicalize().ok()?)?.to_path_buf();
    // In a linked worktree or a submodule, `.git` is a file that names the real folder.
    let own = top.join(pointer(&top.join(".git"), "gitdir:").as_deref().unwrap_or(".git"));
    Some((top, own))
}

fn pointer(file: &Path, prefix: &str) -> Option<String> {
    Some(read_text(file).ok()?.strip_prefix(prefix)?.trim().to_owned())
}

fn main_branch(common: &Path) -> Option<String> {
    pointer(&common.join("refs/remotes/origin/HEAD"), "ref: refs/remotes/origin/").or_else(|| {
        let packed = decode(&read_start(&common.join("packed-refs"), PACKED_REFS_BYTES).unwrap_or_default());
        let exists = |name: String| common.join(&name).is_file() || packed.contains(&format!(" {name}\n"));
        let is_known =
            |name: &&str| ["heads", "remotes/origin"].iter().any(|kind| exists(format!("refs/{kind}/{name}")));
        ["main", "master"].into_iter().find(is_known).map(str::to_owned)
    })
}

/// Reads the settings from git's files, which saves a process before `git status`. `None` if the files could be
/// misread.
fn plain_settings(local: [PathBuf; 2], launcher: &Launcher) -> Option<Settings> {
    if CONFIG_VARIABLES.iter().any(|name| launcher.variable(name).is_some()) {
        return None;
    }
    let home = launcher.variable("HOME").map(Path::new);
    let xdg = launcher.variable("XDG_CONFIG_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let xdg = xdg.or_else(|| Some(home?.join(".config"))).map(|folder| folder.join("git/config"));
    let files =
        SYSTEM_CONFIGS.map(PathBuf::from).into_iter().chain(xdg).chain(home.map(|home| home.join(".gitconfig")));
    let mut settings = Settings::default();
    for file in files.chain(local) {
        let text = match read_text(&file) {
            Err(ReadError::Missing) => continue,
            other => other.ok()?,
        };
        let lower = text.to_ascii_lowercase();
        if lower.contains("[filter") || lower.contains("[include") {
            return None;
        }
        let mut in_user = false;
        for line in text.lines().map(str::trim) {
            if let Some(header) = line.strip_prefix('[') {
                in_user = header.strip_suffix(']')?.eq_ignore_ascii_case("user");
            } else if let Some((key, value)) = line.split_once('=')
                && in_user
                && key.trim().eq_ignore_ascii_case("name")
            {
                settings.user =
                    Some(Some(value).filter(|value| !value.contains(['"', '\\', '#', ';']))?.trim().to_owned());
            }
        }
    }
    Some(settings)
}
