//! A task's own working tree.
//!
//! It is a clone that borrows the repository's objects. `git worktree add` would write to the repository, give all
//! tasks one stash and one set of branches, and keep each index where a sandboxed command cannot write.

use std::{
    ffi::OsStr,
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use agent_core::off_thread;
use agent_process::{Command, Launcher};
use agent_runtime::Environment;

use crate::disk;

const TIMEOUT: Duration = Duration::from_secs(30 * 60);
/// Git gets no credential, and none of the variables that would lead it to another repository.
const VARIABLES: [&str; 8] = [
    "GIT_CEILING_DIRECTORIES",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_NOSYSTEM",
    "GIT_CONFIG_SYSTEM",
    "HOME",
    "PATH",
    "TMPDIR",
    "XDG_CONFIG_HOME",
];

/// What a working tree is made from.
#[derive(Clone, Debug)]
pub(crate) struct Source {
    pub repository: PathBuf,
    /// The task's folder, from the top of the repository.
    pub below: PathBuf,
    pub commit: String,
}

pub(crate) struct Git(Launcher);

impl Git {
    pub(crate) fn new(environment: &Environment) -> Self {
        Self(Launcher::new(VARIABLES.into_iter().filter_map(|name| Some((name, environment.get(name)?)))))
    }

    /// Fails if git cannot be run.
    pub(crate) async fn check(&self) -> io::Result<()> {
        self.run(Path::new("/"), ["--version"]).await.map(drop)
    }

    /// The repository that holds this real folder, and the commit that the revision now names there.
    pub(crate) async fn source(&self, folder: &Path, revision: &str) -> io::Result<Source> {
        let below = PathBuf::from(self.run(folder, ["rev-parse", "--show-prefix"]).await?);
        let repository = folder.ancestors().nth(below.components().count()).unwrap_or(folder).to_owned();
        let wanted = format!("{revision}^{{commit}}");
        let commit = self.run(folder, ["rev-parse", "--verify", "--end-of-options", &wanted]).await;
        let commit = commit.map_err(|_| io::Error::other(format!("the repository has no commit {revision:?}")))?;
        Ok(Source { repository, below, commit })
    }

    /// Makes the tree, with this patch applied if there is one. It appears whole or not at all.
    pub(crate) async fn create(&self, source: &Source, tree: &Path, patch: &Path) -> io::Result<()> {
        let draft = aside(tree);
        let empty = draft.clone();
        off_thread(move || disk::if_there(fs::remove_dir_all(&empty)).and_then(|_| fs::create_dir_all(&empty))).await?;
        let clone = ["clone", "--quiet", "--shared", "--no-checkout", "--template=", "--origin=origin", "--"];
        self.run(&draft, clone.map(OsStr::new).into_iter().chain([source.repository.as_ref(), ".".as_ref()])).await?;
        let checkout = ["checkout", "--quiet", "--detach", &source.commit, "--"];
        if self.run(&draft, checkout).await.is_err() {
            // A shallow repository lends nothing, so its clone has only what its own branches reach.
            self.run(&draft, ["fetch", "--quiet", "--update-shallow", "--", "origin", &source.commit]).await?;
            self.run(&draft, checkout).await?;
        }
        if patch.metadata().is_ok_and(|patch| patch.len() > 0) {
            self.run(&draft, ["apply".as_ref(), "--whitespace=nowarn".as_ref(), patch.as_os_str()]).await?;
        }
        fs::rename(draft, tree)
    }

    async fn run(&self, folder: &Path, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> io::Result<String> {
        let git = Command::new("git").current_dir(folder).timeout(TIMEOUT).args(["-c", "core.hooksPath=/dev/null"]);
        let command = git.args(arguments.into_iter().map(|argument| argument.as_ref().to_owned()));
        let output = self.0.run(command).await.map_err(io::Error::other)?;
        if !output.exit.success() {
            return Err(io::Error::other(format!("git says: {:.1000}", output.stderr.text().trim())));
        }
        Ok(output.stdout.text().trim_end_matches('\n').to_owned())
    }
}

/// Removes the tree, if it is there. Half of one is never left under its name.
pub(crate) fn remove(tree: &Path) -> io::Result<()> {
    let aside = aside(tree);
    let remove = || {
        disk::if_there(fs::remove_dir_all(&aside))?;
        disk::if_there(fs::rename(tree, &aside))?.map_or(Ok(()), |()| fs::remove_dir_all(&aside))
    };
    remove().map_err(disk::at(&aside))
}

/// No id starts with a dot, so this is no other task's tree.
fn aside(tree: &Path) -> PathBuf {
    tree.with_file_name([OsStr::new("."), tree.file_name().unwrap_or_default()].join(OsStr::new("")))
}
