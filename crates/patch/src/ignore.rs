//! Which files are no part of the work. Git judges the patterns, so that they mean what they mean to the user.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use crate::{
    Error,
    git::{self, Git, items},
    repo_path::RepoPath,
    repository::Repository,
    tree::FileStat,
};

/// A pattern, and the file that it is in.
pub(crate) type Rule = (Vec<u8>, Vec<u8>);

#[derive(Debug, Default)]
pub(crate) struct Ignores {
    pub repository: Option<Repository>,
    /// Files and folders that never count, such as the run's own log.
    pub excluded: BTreeSet<RepoPath>,
    /// Files that count whatever the patterns say: those of the base, and those that git tracks.
    pub kept: BTreeSet<RepoPath>,
    /// Patterns that no longer apply, because a tracked file that they match was removed and may have been moved.
    pub suspended: BTreeSet<Rule>,
    index: Option<FileStat>,
    rule_files: Vec<Option<FileStat>>,
}

impl Ignores {
    pub(crate) fn new(repository: Option<Repository>, excluded: BTreeSet<RepoPath>) -> Self {
        Self { repository, excluded, ..Self::default() }
    }

    pub(crate) fn is_excluded(&self, name: &RepoPath) -> bool {
        name.folders().chain([name.clone()]).any(|name| self.excluded.contains(&name))
    }

    pub(crate) fn is_kept(&self, name: &RepoPath, is_folder: bool) -> bool {
        if is_folder { self.kept.range(name.below()).next().is_some() } else { self.kept.contains(name) }
    }

    /// The rule that ignores each of these files or folders, for those that one does.
    pub(crate) fn rules<'a>(
        &self,
        git: &Git,
        names: impl IntoIterator<Item = &'a RepoPath>,
    ) -> Result<BTreeMap<RepoPath, Rule>, Error> {
        // The prefix keeps a name that starts with a colon from being read as pathspec magic.
        let list: Vec<u8> = names.into_iter().flat_map(|name| [b"./", name.bytes(), b"\0"].concat()).collect();
        if list.is_empty() {
            return Ok(BTreeMap::new());
        }
        let view = match &self.repository {
            Some(repository) => git.view_of(repository)?,
            None => git.scratch().and_then(|scratch| scratch.exclude(None).map(|()| scratch))?,
        };
        let command = view.command_in(&git.top).args(["check-ignore", "--no-index", "-z", "--verbose", "--stdin"]);
        let stdout = git::stdout(&view.output(command.stdin(list))?, &[0, 1])?;
        let fields: Vec<_> = items(&stdout, 0).collect();
        let matches = fields.as_chunks().0.iter().filter(|[_, _, pattern, _]| !pattern.starts_with(b"!"));
        let rules = matches.map(|[file, _, pattern, name]| {
            // `info/exclude` is named by its path in the temporary repository.
            let file = file.strip_prefix(view.own().as_os_str().as_encoded_bytes()).unwrap_or(file);
            (RepoPath::new(name.strip_prefix(b"./").unwrap_or(name)), (pattern.to_vec(), file.to_vec()))
        });
        Ok(rules.collect())
    }

    /// Whether a list of patterns outside the tree has changed since the last call.
    pub(crate) fn have_rule_files_changed(&mut self, git: &Git) -> bool {
        let own = self.repository.as_ref().map(|repository| repository.common.join("info/exclude"));
        let users = git.settings.file("core.excludesfile").map(|file| git.top.join(file));
        let stamps: Vec<_> = [own, users].into_iter().map(stamp).collect();
        std::mem::replace(&mut self.rule_files, stamps) != self.rule_files
    }

    /// Adds to `kept` the ignored files that the index holds, and returns those that are new to it.
    pub(crate) fn keep_forced(&mut self, git: &Git, have_rules_changed: bool) -> Result<Vec<RepoPath>, Error> {
        let Some(repository) = &self.repository else { return Ok(Vec::new()) };
        let index = stamp(Some(repository.own.join("index")));
        if index == self.index && !have_rules_changed {
            return Ok(Vec::new());
        }
        let forced = repository.tracked_but_ignored(git)?;
        self.index = index;
        Ok(forced.into_iter().filter(|name| self.kept.insert(name.clone())).collect())
    }
}

fn stamp(file: Option<PathBuf>) -> Option<FileStat> {
    rustix::fs::stat(file?).ok().map(|stat| FileStat::of(&stat))
}
