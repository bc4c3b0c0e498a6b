//! Puts the tree back as it was at a mark: all of it, or on an error none of it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use agent_core::turn::NextWriter;

use crate::{
    Error,
    diff::Diff,
    git_state::GitState,
    merge::{MergeContext, merge3},
    record::Change,
    repo_path::RepoPath,
    resume::WriteAccess,
    tracked_tree::{MAX_FILE, MixedFile, TrackedTree},
    version::{Mode, Version, same},
};

/// Restoring a `.gitignore` can uncover files that it hid, which then need a further pass.
const MAX_PASSES: usize = 4;
const UNKNOWN: &str = "what it held before is not known: it was ignored, too large to copy, or is kept by a filter";

/// A file's mode and content; `None` for no file.
type Content = Option<(Mode, Vec<u8>)>;

struct Rewrite {
    name: RepoPath,
    content: Content,
    /// The content without the changes of somebody else, if the file has any.
    own: Option<Vec<u8>>,
}

impl TrackedTree {
    /// Makes the work so far the state that [`Self::take_back`] restores.
    pub(crate) fn mark(&mut self) -> Result<(), Error> {
        self.checkpoint(self.writer)?;
        self.marked = self.files.clone();
        self.unsaved.mark = true;
        Ok(())
    }

    pub(crate) fn git_state(&self) -> Result<Option<GitState>, Error> {
        self.scanner.ignores.repository.as_ref().map(|repository| GitState::read(&self.git, repository)).transpose()
    }

    /// Restores the files of the mark, and this state of the repository.
    pub(crate) fn take_back(&mut self, wanted: Option<&GitState>, access: &WriteAccess<'_>) -> Result<(), Error> {
        self.checkpoint(NextWriter::Session)?;
        self.require_only_files()?;
        let (rewrites, found) = (self.plan_rewrites(access)?, self.git_state()?);
        let mut undo = Vec::new();
        let restored = wanted.zip(found.as_ref()).map_or(Ok(()), |(wanted, found)| wanted.restore(&self.git, found));
        if let Err(error) = restored.and_then(|()| self.rewrite_all(rewrites, &mut undo, access)) {
            // The first error is the one to report, and each file that can be put back is.
            for rewrite in undo.into_iter().rev() {
                let _ = self.rewrite(rewrite, access.folder);
            }
            if let Some((found, now)) = found.zip(self.git_state().ok().flatten()) {
                let _ = found.restore(&self.git, &now);
            }
            return Err(error);
        }
        self.unsaved.taken_back = true;
        self.restore_folders(access)
    }

    fn rewrite_all(
        &mut self,
        mut rewrites: Vec<Rewrite>,
        undo: &mut Vec<Rewrite>,
        access: &WriteAccess<'_>,
    ) -> Result<(), Error> {
        for _ in 0..MAX_PASSES {
            for rewrite in rewrites {
                let name = rewrite.name.clone();
                let mode = self.tree.stamp(&name).and_then(|stamp| stamp.mode);
                let content = mode.and_then(|mode| Some((mode, self.tree.read(&name, MAX_FILE)?)));
                Error::if_any(mode.filter(|_| content.is_none()).map(|_| &name), "it cannot be read, or is too large")?;
                let own = self.mixed.get(&name).zip(content.as_ref()).and_then(|(mixed, (_, whole))| {
                    merge3(&mixed.with_theirs, &mixed.without, whole, MergeContext::None)
                });
                self.rewrite(rewrite, access.folder)?;
                undo.push(Rewrite { name, content, own });
            }
            self.checkpoint(NextWriter::Session)?;
            rewrites = self.plan_rewrites(access)?;
            if rewrites.is_empty() {
                break;
            }
        }
        Error::if_any(self.changed_since_mark().keys(), "a process is still writing it")
    }

    fn rewrite(&mut self, Rewrite { name, content, own }: Rewrite, keep: &Path) -> Result<(), Error> {
        match &content {
            Some((mode, bytes)) => self.tree.write(&name, *mode, bytes)?,
            None if self.tree.stamp(&name).is_none() => {}
            None => self.tree.remove(&name, keep)?,
        }
        if let Some(((_, with_theirs), without)) = content.zip(own) {
            self.mixed.insert(name, MixedFile { with_theirs, without });
        }
        Ok(())
    }

    /// Each file that differs from the mark, with its version then as the base. What only the checks had written by
    /// then was never stored, so such a file goes back to the start instead.
    fn changed_since_mark(&self) -> BTreeMap<RepoPath, Change> {
        let changes = self.files.keys().chain(self.marked.keys()).filter_map(|name| {
            let (current, base) = (self.files.get(name), self.base.files.get(name).cloned());
            let now = current.map_or_else(|| base.clone(), |change| change.now.clone());
            let then = match self.marked.get(name) {
                Some(marked) if same(marked.now.as_ref(), now.as_ref()) => return None,
                Some(marked) if marked.kind.is_own() && same(marked.base.as_ref(), base.as_ref()) => marked.now.clone(),
                // A resume has since merged the file with somebody else's change, so no version fits the mark.
                Some(marked) if marked.kind.is_own() => current?.now.clone().map(|now| Version { id: None, ..now }),
                _ => current?.base.clone(),
            };
            Some((name.clone(), Change { base: then, now, ..Change::default() }))
        });
        changes.collect()
    }

    /// Finds every content first, so that a file that cannot be restored fails before any is written.
    fn plan_rewrites(&self, access: &WriteAccess<'_>) -> Result<Vec<Rewrite>, Error> {
        let changes = self.changed_since_mark();
        Error::if_any(
            changes.keys().filter(|name| !(access.may_write)(&self.tree.path(name))),
            "it may not be written",
        )?;
        let mut earlier = self.earlier_contents(&changes)?;
        let is_unknown = |name: &&RepoPath| changes[*name].base.is_some() && !earlier.contains_key(*name);
        Error::if_any(changes.keys().filter(is_unknown), UNKNOWN)?;
        let mut rewrites = Vec::new();
        for (name, change) in changes {
            let (mut content, mut own) = (change.base.map(|then| then.mode).zip(earlier.remove(&name)), None);
            if let Some((MixedFile { with_theirs, without }, _)) = self.mixed.get(&name).zip(change.now) {
                let merged =
                    content.as_ref().and_then(|(_, then)| merge3(without, then, with_theirs, MergeContext::None));
                Error::if_any(merged.is_none().then_some(&name), "it was changed by somebody else as well")?;
                own = content.as_mut().zip(merged).map(|((_, then), merged)| std::mem::replace(then, merged));
            }
            rewrites.push(Rewrite { name, content, own });
        }
        // Removals come first, since a folder may have to make way for a file.
        rewrites.sort_by_key(|rewrite| rewrite.content.is_some());
        Ok(rewrites)
    }

    /// The bytes that each file had on the disk at the mark, for those where they can be had.
    pub(crate) fn earlier_contents(
        &self,
        changes: &BTreeMap<RepoPath, Change>,
    ) -> Result<BTreeMap<RepoPath, Vec<u8>>, Error> {
        let versions = || changes.iter().filter_map(|(name, change)| Some((name, change.base.as_ref()?)));
        let is_converted =
            |name, then: &Version| then.cleaned && then.mode.is_regular() && self.base.may_convert(&self.git, name);
        let needs_git = versions().any(|(name, then)| is_converted(name, then));
        let diff = needs_git.then(|| Diff::new(self, changes)).transpose()?;
        // A later version is stored as a difference from the file's base.
        let bases = versions().filter_map(|(name, _)| self.base.files.get(name));
        let ids: BTreeSet<_> = versions().map(|(_, then)| then).chain(bases).filter_map(|it| it.id.as_ref()).collect();
        let blobs = self.git.blobs(&Vec::from_iter(ids))?;
        let contents = versions().filter_map(|(name, then)| {
            let (id, fits) =
                (then.id.as_ref()?, |bytes: &Vec<u8>| then.size.is_none_or(|size| size == bytes.len() as u64));
            let converted = diff.as_ref().filter(|_| is_converted(name, then)).map(|diff| diff.checked_out(name, id));
            let content = converted.transpose().ok()?.filter(fits);
            Some((name.clone(), content.or_else(|| self.content(name, id, MAX_FILE, &blobs).filter(fits))?))
        });
        Ok(contents.collect())
    }

    /// Removes the repositories and empty folders that were made, and makes the empty ones that were removed.
    fn restore_folders(&mut self, access: &WriteAccess<'_>) -> Result<(), Error> {
        let is_made = |prefix: &&RepoPath| {
            let holds_files = self.base.files.range(prefix.below()).next().is_some()
                || self.files.range(prefix.below()).next().is_some();
            !holds_files && self.tree.was_created_since(&prefix.join(b".git"), self.base.at)
        };
        let made: Vec<_> = self.scanner.repositories.iter().filter(is_made).cloned().collect();
        // A folder holds no work, so one that cannot be removed or made fails nothing.
        for prefix in &made {
            let _ = fs::remove_dir_all(self.tree.path(prefix).join(".git"));
            self.scanner.repositories.remove(prefix);
        }
        for empty in self.scanner.empty_folders() {
            let upwards = empty.folders().chain([empty.clone()]).collect::<Vec<_>>().into_iter().rev();
            for folder in upwards.take_while(|folder| !folder.is_top() && !self.base.empty_folders.contains(folder)) {
                let path = self.tree.path(&folder);
                if path == access.folder || !(access.may_write)(&path) || fs::remove_dir(path).is_err() {
                    break;
                }
            }
        }
        self.base.empty_folders.iter().for_each(|folder| self.tree.make_folder(folder));
        Ok(())
    }
}
