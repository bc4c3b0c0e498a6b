//! What a real repository says of its files.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use crate::{
    Error,
    git::{self, Git, GitRunner, items},
    repo_path::RepoPath,
    version::{Mode, ObjectFormat, ObjectId, Version},
};

#[derive(Clone, Debug)]
pub(crate) struct Repository {
    pub top: PathBuf,
    pub format: ObjectFormat,
    pub common: PathBuf,
    pub own: PathBuf,
    /// `None` before the first commit.
    pub head: Option<ObjectId>,
}

pub(crate) struct IndexEntry {
    pub mode: Mode,
    pub id: ObjectId,
    /// Whether git found the file on disk to match this entry.
    pub is_current: bool,
    /// Whether a sparse checkout leaves the file out.
    pub is_skipped: bool,
}

impl Repository {
    pub(crate) fn holding(folder: &Path, runner: &GitRunner) -> Result<Option<Self>, Error> {
        // A job's container often runs as another user than the checkout's, and this command only reads.
        let command = git::command(folder).args(["-c", "safe.directory=*", "rev-parse"]);
        let places = ["--show-toplevel", "--show-object-format", "--git-common-dir", "--absolute-git-dir"];
        let output = runner.output(command.args(places).args(["--verify", "--quiet", "HEAD"]))?;
        let found = match git::stdout(&output, &[0, 1]) {
            Err(Error::Git(words)) if words.contains("not a git repository (or any") => return Ok(None),
            found => found?,
        };
        let mut lines: Vec<_> = items(&found, b'\n').collect();
        let head = if output.exit.success() { lines.pop().and_then(ObjectId::parse) } else { None };
        let [top, format, common, own] = lines[..] else {
            return Err(Error::Git("cannot be used in a folder whose name has a line break".to_owned()));
        };
        let path = |bytes| folder.join(OsStr::from_bytes(bytes));
        let format = if format == b"sha256" { ObjectFormat::Sha256 } else { ObjectFormat::Sha1 };
        Ok(Some(Self { top: path(top), format, common: path(common), own: path(own), head }))
    }

    /// The repository whose top is exactly this folder.
    pub(crate) fn at(folder: &Path, runner: &GitRunner) -> Option<Self> {
        folder.join(".git").symlink_metadata().ok()?;
        Self::holding(folder, runner).ok()?.filter(|repository| repository.top == folder)
    }

    pub(crate) fn list(&self, git: &Git, arguments: &[&str]) -> Result<Vec<u8>, Error> {
        let view = git.view_of(self)?;
        view.run(view.command_in(&self.top).args(["-c", "core.filemode=false"]).args(arguments))
    }

    fn names(&self, git: &Git, arguments: &[&str]) -> Result<BTreeSet<RepoPath>, Error> {
        Ok(items(&self.list(git, arguments)?, 0).map(RepoPath::new).collect())
    }

    pub(crate) fn index(&self, git: &Git) -> Result<BTreeMap<RepoPath, IndexEntry>, Error> {
        let listed = self.list(git, &["ls-files", "-z", "-v", "--stage", "--cached", "--modified"])?;
        let entries = items(&listed, 0).filter_map(|line| {
            let ([tag, mode, id, stage], name) = fields(line)?;
            let (mode, id) = (Mode::parse(mode)?, ObjectId::parse(id)?);
            let (is_current, is_skipped) = (tag == b"H" && stage == b"0", tag.eq_ignore_ascii_case(b"S"));
            Some((name, IndexEntry { mode, id, is_current, is_skipped }))
        });
        // A modified file is listed a second time, and that line counts.
        let mut index = BTreeMap::new();
        index.extend(entries);
        Ok(index)
    }

    /// The files whose entries in the index are not those of the last commit.
    pub(crate) fn staged(&self, git: &Git) -> Result<BTreeSet<RepoPath>, Error> {
        match &self.head {
            Some(head) => self.names(git, &["diff-index", "-z", "--cached", "--name-only", &head.to_string(), "--"]),
            None => self.names(git, &["ls-files", "-z"]),
        }
    }

    pub(crate) fn tracked_but_ignored(&self, git: &Git) -> Result<BTreeSet<RepoPath>, Error> {
        self.names(git, &["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"])
    }

    pub(crate) fn modified_or_new(&self, git: &Git) -> Result<BTreeSet<RepoPath>, Error> {
        self.names(git, &["ls-files", "-z", "--modified", "--others", "--exclude-standard"])
    }
}

/// The files of a commit or tree; `None` if git does not have it.
pub(crate) fn files_of(git: &Git, tree: &ObjectId) -> Result<Option<BTreeMap<RepoPath, Version>>, Error> {
    let scratch = git.scratch()?;
    let listed = match scratch.run(scratch.command().args(["ls-tree", "-z", "-r", "--full-tree", &tree.to_string()])) {
        Err(Error::Git(_)) => return Ok(None),
        listed => listed?,
    };
    let entries = items(&listed, 0).filter_map(|line| {
        let ([mode, _, id], name) = fields(line)?;
        Some((name, Version::in_git(Mode::parse(mode)?, ObjectId::parse(id)?)))
    });
    Ok(Some(entries.collect()))
}

/// Splits a line of words, a tab and a name.
fn fields<const N: usize>(line: &[u8]) -> Option<([&[u8]; N], RepoPath)> {
    let tab = line.iter().position(|byte| *byte == b'\t')?;
    Some((items(&line[..tab], b' ').collect::<Vec<_>>().try_into().ok()?, RepoPath::new(&line[tab + 1..])))
}
