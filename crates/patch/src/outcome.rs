//! What the work comes to when a turn ends.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use agent_core::turn::NextWriter;

use crate::{Error, diff::Diff, record::Change, repo_path::RepoPath, tracked_tree::TrackedTree};

/// How often a patch is made anew because files changed meanwhile.
const ATTEMPTS: usize = 3;

pub(crate) struct Outcome {
    pub files: Vec<PathBuf>,
    pub text: String,
    /// `None` if none was asked for.
    pub patch: Option<Result<Vec<u8>, Error>>,
    /// The repositories that the run made in subfolders.
    pub repositories: Vec<RepoPath>,
}

impl TrackedTree {
    pub(crate) fn changes(&self) -> BTreeMap<RepoPath, Change> {
        self.own().map(|(name, change)| (name.clone(), change.clone())).collect()
    }

    /// Describes the work as of the last checkpoint. A patch is given only if the tree is still the same afterwards.
    pub(crate) fn outcome(&mut self, wants_patch: bool, is_in_hurry: bool, max_text: usize) -> Result<Outcome, Error> {
        let mut attempts = 1..=ATTEMPTS;
        loop {
            let changes = self.changes();
            let mut diff = (!changes.is_empty()).then(|| Diff::new(self, &changes)).transpose()?;
            let mut patch = wants_patch.then(|| self.patch(&changes, diff.as_mut(), is_in_hurry));
            let text = diff.map(|mut diff| diff.text(max_text)).transpose()?.unwrap_or_default();
            if wants_patch && !changes.is_empty() {
                self.checkpoint(NextWriter::Nobody)?;
                let now = self.changes();
                let moving = now.keys().chain(changes.keys()).filter(|name| now.get(*name) != changes.get(*name));
                let moving: std::collections::BTreeSet<_> = moving.collect();
                if let Err(error) = Error::if_any(moving, "a process is still writing it") {
                    if attempts.next() < Some(ATTEMPTS) {
                        continue;
                    }
                    patch = Some(Err(error));
                }
            }
            let is_new = |prefix: &&RepoPath| {
                self.base.files.range(prefix.below()).next().is_none() && changes.range(prefix.below()).next().is_some()
            };
            let repositories = self.scanner.repositories.iter().filter(is_new).cloned().collect();
            let files = changes.keys().chain(self.submodules.keys()).map(|name| self.tree.path(name)).collect();
            return Ok(Outcome { files, text, patch, repositories });
        }
    }

    pub(crate) fn patch(
        &self,
        changes: &BTreeMap<RepoPath, Change>,
        diff: Option<&mut Diff<'_>>,
        is_in_hurry: bool,
    ) -> Result<Vec<u8>, Error> {
        self.require_only_files()?;
        let unreadable = self.scanner.unreadable.difference(&self.base.unreadable);
        Error::if_any(unreadable.map(|name| self.tree.path(name).display().to_string()), "the folder cannot be read")?;
        let is_blocked = |name: &&RepoPath| {
            self.base.ignored.range(name.below()).next().is_some()
                || self.base.empty_folders.range(name.below()).next().is_some()
                || name.folders().any(|folder| self.base.ignored.get(&folder) == Some(&false))
        };
        let added = changes.iter().filter(|(_, change)| change.base.is_none()).map(|(name, _)| name);
        let why =
            "an ignored file or an empty folder of the starting tree is in its way, and a patch cannot remove that";
        Error::if_any(added.filter(is_blocked), why)?;
        diff.map_or(Ok(Vec::new()), |diff| diff.patch(is_in_hurry))
    }
}

/// No link may lead to the file's folder, and a link in the file's place is replaced, not followed.
pub(crate) fn write_patch(file: &Path, patch: &[u8]) -> Result<(), Error> {
    let write = || {
        let mut copy =
            tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o666)).tempfile_in(real_folder(file)?)?;
        copy.write_all(patch)?;
        Ok(copy.persist(file).map(drop)?)
    };
    write().map_err(Error::at(file))
}

/// Removes an earlier patch, or moves it to `keep_as`. Says whether one was kept.
pub(crate) fn retire_patch(file: &Path, keep_as: Option<&Path>) -> Result<bool, Error> {
    let done = real_folder(file).and_then(|_| match keep_as {
        Some(kept) if file.symlink_metadata()?.len() > 0 => fs::rename(file, kept).map(|()| true),
        _ => fs::remove_file(file).map(|()| false),
    });
    match done {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        done => done.map_err(Error::at(file)),
    }
}

fn real_folder(file: &Path) -> io::Result<&Path> {
    let folder = file.parent().unwrap_or(file);
    if folder.canonicalize()? == folder { Ok(folder) } else { Err(io::Error::other("a link leads to its folder")) }
}
