//! Finds work that a session does not hold: what a killed process did after its last checkpoint, and all the work of a
//! session from a release that stored only the id of its starting tree.

use std::collections::{BTreeMap, BTreeSet};

use agent_core::turn::NextWriter;

use crate::{
    Error,
    base::checkout_id,
    git::items,
    record::{Recorded, Start},
    repo_path::RepoPath,
    repository::files_of,
    scan::status_of,
    tracked_tree::TrackedTree,
    version::{Mode, ObjectId, Version, same},
};

impl TrackedTree {
    pub(crate) fn is_same_checkout(&self, start: &Start) -> bool {
        start.checkout == checkout_id(&self.git)
    }

    /// Whether a file was changed or removed since this start.
    pub(crate) fn was_touched_since(&self, start: &Start, name: &RepoPath) -> bool {
        self.tree.stamp(name).is_none_or(|stamp| stamp.changed >= start.time())
    }

    /// Adopts as the session's work what has changed since this start in files that it has no record of, and returns
    /// them.
    pub(crate) fn recover_since(&mut self, start: &Start, recorded: &Recorded) -> Result<Vec<RepoPath>, Error> {
        let (mut earlier, mut is_complete) = (BTreeMap::new(), start.untracked.is_some());
        for (prefix, commit) in &start.commits {
            let files = files_of(&self.git, commit)?;
            is_complete &= files.is_some();
            earlier.extend(files.into_iter().flatten().map(|(name, file)| (prefix.join(name.bytes()), file)));
        }
        let links = earlier.extract_if(.., |_, file| file.mode == Mode::Submodule).map(|(name, _)| name);
        let absent: BTreeSet<_> = links.filter(|link| start.commits.iter().all(|(prefix, _)| prefix != link)).collect();
        // The tree at that start may have held earlier work, which is no part of the base.
        let listed = start.modified.iter().chain(&start.untracked).flatten().map(|(name, file)| (name, file));
        for (name, file) in listed.chain(&recorded.reverted) {
            match file {
                Some(file) => earlier.insert(name.clone(), file.clone()),
                None => earlier.remove(name),
            };
        }
        for (prefix, commit) in &start.commits {
            self.base.submodules.entry(prefix.clone()).and_modify(|now| now.clone_from(commit));
        }

        let gone = earlier.iter().filter(|(name, _)| !self.base.files.contains_key(*name));
        let gone: BTreeSet<_> = gone.map(|(_, file)| file.id.as_ref()).collect();
        let mut found = Vec::new();
        for name in self.differing_from(&earlier, &absent) {
            let (before, now) = (earlier.get(&name), self.base.files.get(&name));
            // A file whose folder was renamed is itself untouched.
            let has_moved =
                before.is_none() && now.is_some_and(|now| now.id.is_some() && gone.contains(&now.id.as_ref()));
            if recorded.files.contains_key(&name) || !(has_moved || self.was_touched_since(start, &name)) {
                continue;
            }
            let is_known = match before {
                Some(_) => start.modified.is_some(),
                None => is_complete || has_moved || self.tree.was_created_since(&name, start.time()),
            };
            let unknown =
                || before.or(now).map(|file| Version { mode: file.mode, id: None, size: None, cleaned: false });
            found.push((name, if is_known { before.cloned() } else { unknown() }));
        }
        Ok(self.rebase(found))
    }

    /// Adopts all that differs from this git tree as the session's work. Does nothing if git no longer has the tree.
    pub(crate) fn recover_from_tree(&mut self, tree: &str) -> Result<(), Error> {
        let files = ObjectId::parse(tree.as_bytes()).map(|tree| files_of(&self.git, &tree)).transpose()?;
        let Some(mut earlier) = files.flatten() else { return Ok(()) };
        earlier.retain(|_, file| file.mode != Mode::Submodule);
        // That release left out the insides of nested repositories.
        let nested = self.scanner.repositories.clone();
        let found = self.differing_from(&earlier, &nested).into_iter().map(|name| {
            let before = earlier.get(&name).cloned();
            (name, before)
        });
        self.rebase(found.collect());
        self.checkpoint(NextWriter::Session)
    }

    /// Whether the work changes every file that this patch does. Git's quoted names count as lacking.
    pub(crate) fn covers(&self, patch: &[u8]) -> bool {
        let mut headers = items(patch, b'\n').filter_map(|line| line.strip_prefix(b"diff --git "));
        // The two names are the same, each after `a/` or `b/`.
        headers.all(|names| names.get(2..names.len() / 2).is_some_and(|name| self.files.contains_key(name)))
    }

    fn differing_from(&self, earlier: &BTreeMap<RepoPath, Version>, skipped: &BTreeSet<RepoPath>) -> Vec<RepoPath> {
        let names = earlier.keys().chain(self.base.files.keys().filter(|name| !earlier.contains_key(*name)));
        let differing = names.filter(|name| !same(earlier.get(*name), self.base.files.get(*name)));
        let counts = |name: &&RepoPath| {
            !self.base.skipped.contains(*name)
                && !self.scanner.ignores.is_excluded(name)
                && name.folders().all(|folder| !skipped.contains(&folder))
        };
        differing.filter(counts).cloned().collect()
    }

    /// Gives these files another base, against which the next checkpoint compares them.
    fn rebase(&mut self, files: Vec<(RepoPath, Option<Version>)>) -> Vec<RepoPath> {
        for (name, base) in &files {
            self.base.ignored.remove(name);
            self.scanner.have_rules_changed |= self.scanner.ignores.kept.insert(name.clone());
            self.scanner.seen.insert(name.clone(), status_of(self.tree.stamp(name)));
            self.set_base(name, base.clone());
        }
        files.into_iter().map(|(name, _)| name).collect()
    }
}
