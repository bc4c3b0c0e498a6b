//! The branch, commit and index of a repository, so that what a failed attempt committed or staged can be undone.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    Error,
    git::{self, Git, items},
    repo_path::RepoPath,
    repository::Repository,
};

/// What git keeps while a merge or the like is under way.
const OPERATIONS: [&str; 5] = ["CHERRY_PICK_HEAD", "MERGE_HEAD", "REVERT_HEAD", "rebase-apply", "rebase-merge"];
const REFLOG_MESSAGE: &str = "agent: take back a failed attempt";

#[derive(Debug, PartialEq)]
pub(crate) struct GitState {
    /// `None` if `HEAD` is detached.
    branch: Option<String>,
    /// `None` before the first commit.
    commit: Option<String>,
    /// The lines of `git ls-files -z --stage` for each file. One with a conflict has several.
    index: BTreeMap<RepoPath, Vec<u8>>,
    operations: Vec<&'static str>,
}

impl GitState {
    pub(crate) fn read(git: &Git, repository: &Repository) -> Result<Self, Error> {
        let ask = |arguments: &[&str]| {
            let command = git::command(&git.top).args(["-c", "safe.directory=*"]).args(arguments);
            let answer = git::stdout(&git.runner.output(command)?, &[0, 1])?;
            Ok::<_, Error>(Some(String::from_utf8_lossy(answer.trim_ascii()).into_owned()).filter(|it| !it.is_empty()))
        };
        let mut index = BTreeMap::<_, Vec<u8>>::new();
        for line in items(&repository.list(git, &["ls-files", "-z", "--stage"])?, 0) {
            let name = line.splitn(2, |byte| *byte == b'\t').nth(1).unwrap_or_default();
            index.entry(RepoPath::new(name)).or_default().extend(line.iter().chain(&[0]));
        }
        Ok(Self {
            branch: ask(&["symbolic-ref", "--quiet", "HEAD"])?,
            commit: ask(&["rev-parse", "--verify", "--quiet", "HEAD"])?,
            operations: OPERATIONS.into_iter().filter(|name| repository.own.join(name).exists()).collect(),
            index,
        })
    }

    /// Brings the repository from the state `now` to this one. Commits that are undone stay in the reflog.
    pub(crate) fn restore(&self, git: &Git, now: &Self) -> Result<(), Error> {
        let has_moved = (&self.branch, &self.commit) != (&now.branch, &now.commit);
        if self.operations != now.operations || (has_moved && !self.operations.is_empty()) {
            return Err(Error::Inexact("a merge, rebase or cherry-pick was begun, continued or ended".to_owned()));
        }
        // These commands read the checkout's own configuration, so they run in the sandbox if there is one.
        let run = |arguments: &[&str], stdin: Vec<u8>| {
            git::stdout(&git.filter_runner.output(git::command(&git.top).args(arguments).stdin(stdin))?, &[0]).map(drop)
        };
        if has_moved {
            let name = self.branch.as_deref().unwrap_or("HEAD");
            let target = self.commit.as_deref().map_or(["-d", name], |commit| [name, commit]);
            run(&[&["update-ref", "--no-deref", "-m", REFLOG_MESSAGE], &target[..]].concat(), Vec::new())?;
            if let Some(branch) = self.branch.as_ref().filter(|_| self.branch != now.branch) {
                run(&["symbolic-ref", "-m", REFLOG_MESSAGE, "HEAD", branch], Vec::new())?;
            }
        }
        let names = self.index.keys().chain(now.index.keys());
        let changed: BTreeSet<_> = names.filter(|name| self.index.get(*name) != now.index.get(*name)).collect();
        let removals = changed.iter().filter_map(|name| {
            // Mode 0 removes every stage of a file, whatever the id.
            let id = now.index.get(*name)?.split(|byte| *byte == b' ').nth(1)?;
            Some([b"0 ", id, b"\t", name.bytes(), b"\0"].concat())
        });
        let lines = removals.chain(changed.iter().filter_map(|name| self.index.get(*name).cloned()));
        if changed.is_empty() {
            Ok(())
        } else {
            run(&["update-index", "-z", "--index-info"], lines.flatten().collect())
        }
    }
}
