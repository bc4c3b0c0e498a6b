//! Submodules and sparse checkouts. The files in a submodule are tracked like any other, but `git apply` can neither
//! move a submodule to another commit nor narrow a checkout.

use std::collections::BTreeMap;

use crate::{
    Error,
    base::is_empty,
    record::{self, Change},
    repo_path::RepoPath,
    repository::Repository,
    tracked_tree::TrackedTree,
    version::{Mode, ObjectId, Version},
};

impl TrackedTree {
    pub(crate) fn may_change_submodules<'a>(&self, mut changed: impl Iterator<Item = &'a RepoPath>) -> bool {
        changed.any(|name| {
            name.bytes() == b".gitmodules" || name.folders().any(|folder| self.base.submodules.contains_key(&folder))
        })
    }

    /// Records the submodules that were added, removed or moved to another commit.
    pub(crate) fn check_submodules(&mut self, has_list_just_changed: bool) -> Result<(), Error> {
        let has_list_changed = has_list_just_changed || self.files.contains_key(&b".gitmodules"[..]);
        if self.base.submodules.is_empty() && self.submodules.is_empty() && !has_list_changed {
            return Ok(());
        }
        let index = self.scanner.ignores.repository.as_ref().map(|top| top.index(&self.git)).transpose()?;
        let links = index.into_iter().flatten().filter(|(_, entry)| entry.mode == Mode::Submodule);
        let links: BTreeMap<_, _> = links.map(|(name, entry)| (name, entry.id)).collect();
        // Without an entry in `.gitmodules`, a new link is a nested repository that `git add` came across.
        let added = links.keys().filter(|_| has_list_changed);
        let names: Vec<_> = self.base.submodules.keys().chain(self.submodules.keys()).chain(added).cloned().collect();
        for name in names {
            let (folder, base) = (self.tree.path(&name), self.base.submodules.get(&name));
            let head = || Repository::at(&folder, &self.git.runner)?.head;
            let is_in_top = name.folders().all(|outer| !self.scanner.repositories.contains(&outer));
            let linked = if is_in_top && self.scanner.ignores.repository.is_some() { links.get(&name) } else { base };
            let now = linked.map(|linked| head().unwrap_or_else(|| linked.clone()));
            let version = |id: ObjectId| Version::in_git(Mode::Submodule, id);
            let change = Change { base: base.cloned().map(version), now: now.map(version), ..Change::default() };
            if self.submodules.get(&name).map_or(!change.is_none(), |earlier| *earlier != change) {
                self.unsaved.submodules.push((name.clone(), change.clone()));
                record::set(&mut self.submodules, name, change);
            }
        }
        Ok(())
    }

    /// Fails if the work has a part that is no change of files.
    pub(crate) fn require_only_files(&self) -> Result<(), Error> {
        let why = "a patch cannot add or remove a submodule, or move it to another commit";
        Error::if_any(self.submodules.keys(), why)?;

        // Checking a submodule out is no change, but the starting tree has no files for an edit in it to apply to.
        let mut edited = Vec::new();
        for name in self.base.absent_submodules.iter().filter(|name| !is_empty(&self.tree.path(name))) {
            match Repository::at(&self.tree.path(name), &self.git.runner) {
                Some(inner) => {
                    edited.extend(inner.modified_or_new(&self.git)?.iter().map(|file| name.join(file.bytes())))
                }
                None => edited.push(name.clone()),
            }
        }
        Error::if_any(edited, "changed in a submodule that was not checked out at the start")?;

        let removed = || self.own().filter(|(_, change)| change.now.is_none()).map(|(name, _)| name);
        let is_sparse = |top: &&Repository| top.own.join("info/sparse-checkout").exists() && removed().next().is_some();
        if let Some(top) = self.scanner.ignores.repository.as_ref().filter(is_sparse) {
            let index = top.index(&self.git)?;
            let hidden = removed().filter(|name| index.get(*name).is_some_and(|entry| entry.is_skipped));
            Error::if_any(hidden, "the sparse checkout was narrowed, and a patch could only delete these files")?;
        }
        Ok(())
    }
}
