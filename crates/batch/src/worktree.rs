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
use agent_process::{Launcher, git};
use agent_runtime::Environment;

use crate::disk;

const TIMEOUT: Duration = Duration::from_secs(30 * 60);
/// Room for the names of all files in the largest patch.
const MAX_OUTPUT: usize = 128 << 20;
/// The only variables that git gets: no credential, and nothing that would point it at another repository.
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
pub(crate) struct WorktreeSource {
    pub repository: PathBuf,
    /// The task's folder, from the top of the repository.
    pub subfolder: PathBuf,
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
    pub(crate) async fn source(&self, folder: &Path, revision: &str) -> io::Result<WorktreeSource> {
        let subfolder = PathBuf::from(self.run(folder, ["rev-parse", "--show-prefix"]).await?);
        let repository = folder.ancestors().nth(subfolder.components().count()).unwrap_or(folder).to_owned();
        let wanted = format!("{revision}^{{commit}}");
        let commit = self.run(folder, ["rev-parse", "--verify", "--end-of-options", &wanted]).await;
        let commit = commit.map_err(|_| io::Error::other(format!("the repository has no commit {revision:?}")))?;
        Ok(WorktreeSource { repository, subfolder, commit })
    }

    /// Makes the tree, with this patch applied if it fits. It appears whole or not at all.
    pub(crate) async fn create(&self, source: &WorktreeSource, tree: &Path, patch: Option<&Path>) -> io::Result<()> {
        let draft = temp_path(tree);
        let empty = draft.clone();
        off_thread(move || disk::if_exists(fs::remove_dir_all(&empty)).and_then(|_| fs::create_dir_all(&empty)))
            .await?;
        let clone = ["clone", "--quiet", "--shared", "--no-checkout", "--template=", "--origin=origin", "--"];
        self.run(&draft, clone.map(OsStr::new).into_iter().chain([source.repository.as_ref(), ".".as_ref()])).await?;
        let checkout = ["checkout", "--quiet", "--detach", &source.commit, "--"];
        if self.run(&draft, checkout).await.is_err() {
            // A shallow repository shares no objects, so the clone has only the commits that its branches reach.
            self.run(&draft, ["fetch", "--quiet", "--update-shallow", "--", "origin", &source.commit]).await?;
            self.run(&draft, checkout).await?;
        }
        if let Some(patch) = patch.filter(|patch| patch.exists()) {
            // A patch may need files that the setup makes. Git then applies none of it, and the resume restores the work.
            let _ = self.apply(&draft, patch).await;
        }
        fs::rename(draft, tree)
    }

    /// Applies a patch, which may be empty, at the top of a tree. Returns the files that it names.
    pub(crate) async fn apply(&self, tree: &Path, patch: &Path) -> io::Result<Vec<String>> {
        if patch.metadata()?.len() == 0 {
            return Ok(Vec::new());
        }
        let apply = ["apply", "--whitespace=nowarn", "--apply", "--numstat", "-z"].map(OsStr::new);
        let listed = self.run(tree, apply.into_iter().chain([patch.as_os_str()])).await?;
        Ok(listed.split_terminator('\0').filter_map(|line| line.splitn(3, '\t').nth(2)).map(str::to_owned).collect())
    }

    async fn run(&self, folder: &Path, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> io::Result<String> {
        // A working tree is a clone of a local repository, which may be a bare one.
        let git = git::command(folder).env("GIT_ALLOW_PROTOCOL", "file").args(["-c", "safe.bareRepository=all"]);
        let command = git
            .timeout(TIMEOUT)
            .output_limit(MAX_OUTPUT)
            .args(arguments.into_iter().map(|argument| argument.as_ref().to_owned()));
        let output = self.0.run(command).await.map_err(io::Error::other)?;
        if !output.exit.success() {
            return Err(io::Error::other(format!("git failed: {:.1000}", output.stderr.text().trim())));
        }
        Ok(output.stdout.text().trim_end_matches('\n').to_owned())
    }
}

/// Removes the tree, if it is there. It is renamed first, so that a crash never leaves half a tree under its name.
pub(crate) fn remove(tree: &Path) -> io::Result<()> {
    let renamed = temp_path(tree);
    let remove = || {
        disk::if_exists(fs::remove_dir_all(&renamed))?;
        disk::if_exists(fs::rename(tree, &renamed))?.map_or(Ok(()), |()| fs::remove_dir_all(&renamed))
    };
    remove().map_err(disk::with_path(&renamed))
}

/// A temporary name for a tree. It starts with a dot, which no task's id does.
fn temp_path(tree: &Path) -> PathBuf {
    tree.with_file_name([OsStr::new("."), tree.file_name().unwrap_or_default()].join(OsStr::new("")))
}
