//! Reconciles a session's recorded work with the working tree.

use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
};

use agent_core::turn::NextWriter;

use crate::{
    Error,
    delta::MAX_CONTENT,
    merge::{MergeContext, merge3},
    record::{Change, ChangeKind, Recorded},
    repo_path::RepoPath,
    scan::status_of,
    tracked_tree::{MAX_FILE, MixedFile, TrackedTree},
    version::{Mode, ObjectId, Version, id_of, same, size_of},
};

const CONFLICT: &str = "it was changed by somebody else as well";
const NOT_STORED: &str = "the session cannot give its content: it was too large, or held a secret that has changed";
const NOT_WRITABLE: &str = "it may not be written here";
const SUBMODULE: &str = "a submodule's commit is not stored";

/// What a resume did.
#[derive(Debug, Default)]
pub(crate) struct Resumed {
    pub restored: Vec<RepoPath>,
    /// Files into which the session's change was merged beside other changes.
    pub merged: Vec<RepoPath>,
    /// Files that changed after the last checkpoint of a process that was killed.
    pub recovered: Vec<RepoPath>,
    pub missing: Vec<Missing>,
}

#[derive(Debug)]
pub(crate) struct Missing {
    pub name: RepoPath,
    pub why: String,
    /// Whether an earlier resume also failed to restore the file.
    pub is_known: bool,
    /// The lost change as a diff, if it is text.
    pub diff: Option<String>,
}

/// Where work may be put back.
pub(crate) struct WriteAccess<'a> {
    pub may_write: &'a dyn Fn(&Path) -> bool,
    /// The run's folder, which is never removed.
    pub folder: &'a Path,
}

impl TrackedTree {
    pub(crate) fn resume(&mut self, mut recorded: Recorded, access: &WriteAccess<'_>) -> Result<Resumed, Error> {
        recorded.move_deltas_to(&mut self.contents);
        let mut resumed = Resumed::default();
        let on_disk = |name: &RepoPath| self.tree.version(name, self.git.format, MAX_FILE);
        let found: BTreeMap<_, _> = recorded.files.keys().map(|name| (name.clone(), on_disk(name))).collect();
        let pairs: Vec<_> = recorded.files.iter().map(|(name, change)| (name, &change.base, &found[name])).collect();
        let mut at_base = self.same_once_cleaned(&pairs);
        let is_base = |name: &RepoPath, base: &Option<Version>| {
            same(base.as_ref(), found[name].as_ref())
                || (base.is_some() && same(base.as_ref(), self.base.files.get(name)))
        };
        at_base.extend(pairs.iter().filter(|(name, base, _)| is_base(name, base)).map(|(name, ..)| (*name).clone()));

        let own = || recorded.files.iter().filter(|(_, change)| change.kind.is_own());
        let was_reset = own().next().is_some() && own().all(|(name, _)| at_base.contains(name));
        let killed =
            recorded.starts.last().filter(|start| recorded.was_killed && !was_reset && self.is_same_checkout(start));
        if let Some(start) = killed {
            resumed.recovered = self.recover_since(start, &recorded)?;
        }

        // Removals come first, since a file may have to make way for a folder.
        let mut files: Vec<_> = recorded.files.iter().collect();
        files.sort_by_key(|(_, change)| change.now.is_some());
        for (name, change) in files {
            let found = &found[name];
            let is_as_left = same(change.now.as_ref(), found.as_ref()) || change.now == *found;
            let is_recovered =
                killed.is_some_and(|start| self.was_touched_since(start, name)) && change.kind != ChangeKind::Missing;
            let outcome = if self.scanner.ignores.is_excluded(name) {
                Err(NOT_WRITABLE.to_owned())
            } else if is_as_left {
                self.adopt(name, change);
                Ok(())
            } else if change.kind == ChangeKind::Checks && (!is_recovered || at_base.contains(name)) {
                self.set(name.clone(), Change { kind: ChangeKind::Checks, ..Change::default() });
                Ok(())
            } else if at_base.contains(name) {
                self.restore(name, change, access).map(|()| resumed.restored.push(name.clone()))
            } else if is_recovered {
                self.adopt(name, change);
                self.scanner.seen.insert(name.clone(), status_of(self.tree.stamp(name)));
                resumed.recovered.push(name.clone());
                Ok(())
            } else {
                self.merge(name, change, found, access).map(|wrote| resumed.merged.extend(wrote.then(|| name.clone())))
            };
            if let Some(why) = outcome.err().filter(|_| change.kind != ChangeKind::Checks) {
                let (is_known, diff) = (change.kind == ChangeKind::Missing, self.lost_diff(name, change));
                if !is_known {
                    self.unsaved.files.push((name.clone(), Change { kind: ChangeKind::Missing, ..change.clone() }));
                }
                resumed.missing.push(Missing { name: name.clone(), why, is_known, diff });
            }
        }
        self.resume_submodules(recorded.submodules, &mut resumed);

        // A file that the session made stays in its work only as long as no new rule ignores it.
        let made = || self.files.iter().filter(|(_, change)| change.base.is_none()).map(|(name, _)| name);
        let ignored = self.scanner.ignores.rules(&self.git, made().filter(|name| self.tree.stamp(name).is_some()))?;
        for name in made().filter(|name| !ignored.contains_key(*name)).cloned().collect::<Vec<_>>() {
            self.scanner.ignores.kept.remove(&name);
        }
        if !self.files.is_empty() || !resumed.recovered.is_empty() {
            self.checkpoint(NextWriter::Session)?;
        }
        resumed.recovered.retain(|name| self.files.contains_key(name));
        Ok(resumed)
    }

    pub(crate) fn set_base(&mut self, name: &RepoPath, base: Option<Version>) {
        match base {
            Some(base) => self.base.files.insert(name.clone(), base),
            None => self.base.files.remove(name),
        };
    }

    fn adopt(&mut self, name: &RepoPath, change: &Change) {
        self.set_base(name, change.base.clone());
        if change.kind == ChangeKind::Missing {
            self.set(name.clone(), Change { kind: ChangeKind::Own, ..change.clone() });
        } else {
            self.files.insert(name.clone(), change.clone());
        }
    }

    /// A version's content, from the session, the file on disk or git.
    fn load_content(&self, name: &RepoPath, version: &Option<Version>, change: &Change) -> Option<Vec<u8>> {
        let Some(version) = version else { return Some(Vec::new()) };
        let id = version.id.as_ref()?;
        self.content(name, id, MAX_CONTENT, &HashMap::new()).or_else(|| {
            let ends = [&change.base, &change.now].into_iter().filter(|end| size_of(end) <= MAX_CONTENT);
            self.stored(id, &self.git.blobs(&ends.filter_map(id_of).collect::<Vec<_>>()).ok()?)
        })
    }

    fn restore(&mut self, name: &RepoPath, change: &Change, access: &WriteAccess<'_>) -> Result<(), String> {
        let content = self.load_content(name, &change.now, change).ok_or(NOT_STORED)?;
        self.write(name, change.now.as_ref().map(|now| now.mode), &content, access)?;
        self.adopt(name, change);
        Ok(())
    }

    pub(crate) fn write(
        &self,
        name: &RepoPath,
        mode: Option<Mode>,
        content: &[u8],
        access: &WriteAccess<'_>,
    ) -> Result<(), String> {
        if !(access.may_write)(&self.tree.path(name)) {
            return Err(NOT_WRITABLE.to_owned());
        }
        let written = match mode {
            Some(mode) => self.tree.write(name, mode, content),
            None => self.tree.remove(name, access.folder),
        };
        written.map_err(|error| match error {
            Error::File(_, cause) => format!("it cannot be written: {cause}"),
            other => other.to_string(),
        })
    }

    /// Merges the session's change into a file that matches neither side of it. Returns whether the file had to be
    /// written.
    fn merge(
        &mut self,
        name: &RepoPath,
        change: &Change,
        found: &Option<Version>,
        access: &WriteAccess<'_>,
    ) -> Result<bool, String> {
        let is_text = |version: &&Version| version.mode.is_regular();
        let (now, found) = change.now.as_ref().filter(is_text).zip(found.as_ref().filter(is_text)).ok_or(CONFLICT)?;
        let base = self.load_content(name, &change.base, change).ok_or(CONFLICT)?;
        let ours = self.load_content(name, &change.now, change).ok_or(NOT_STORED)?;
        let theirs = self.tree.read(name, MAX_CONTENT).ok_or(CONFLICT)?;
        let base_mode = change.base.as_ref().map(|base| base.mode);
        let mode = if base_mode == Some(found.mode) { now.mode } else { found.mode };

        let holds_ours =
            || (base_mode.is_some() || !ours.is_empty()) && merge3(&ours, &base, &theirs, MergeContext::None).is_some();
        if mode == found.mode && holds_ours() {
            self.adopt(name, change);
            self.contents.remember(self.git.format.id_of(&ours), ours.clone());
            self.mixed.insert(name.clone(), MixedFile { with_theirs: theirs, without: ours });
            return Ok(false);
        }
        let merged = base_mode.and_then(|_| merge3(&base, &ours, &theirs, MergeContext::Neighbours)).ok_or(CONFLICT)?;
        self.write(name, Some(mode), &merged, access)?;
        // The patch is for the tree as this run found it, so their version is the base from now on.
        let ids: [ObjectId; 3] = [&ours, &merged, &theirs].map(|content| self.git.format.id_of(content));
        let mut room = self.contents.room();
        self.link((&ids[0], &ours), (&ids[1], &merged), &mut room);
        self.link((&ids[1], &merged), (&ids[2], &theirs), &mut room);
        let now = Some(self.remember(mode, merged));
        self.set_base(name, Some(found.clone()));
        self.set(name.clone(), Change { base: Some(found.clone()), now, kind: ChangeKind::Own });
        Ok(true)
    }

    fn lost_diff(&self, name: &RepoPath, change: &Change) -> Option<String> {
        let text = |version| String::from_utf8(self.load_content(name, version, change)?).ok();
        let (old, new) = (text(&change.base)?, text(&change.now)?);
        // Masked first, since a diff may show only some lines of a secret.
        let (old, new) = (self.contents.secrets.mask(&old), self.contents.secrets.mask(&new));
        let diff =
            similar::TextDiff::configure().timeout(std::time::Duration::from_millis(200)).diff_lines(&*old, &*new);
        Some(diff.unified_diff().header(&format!("a/{name}"), &format!("b/{name}")).to_string())
    }

    fn resume_submodules(&mut self, recorded: BTreeMap<RepoPath, Change>, resumed: &mut Resumed) {
        for (name, change) in recorded {
            if self.base.submodules.get(&name) == id_of(&change.now) {
                match id_of(&change.base) {
                    Some(base) => self.base.submodules.insert(name.clone(), base.clone()),
                    None => self.base.submodules.remove(&name),
                };
                self.submodules.insert(name, change);
            } else {
                self.unsaved.submodules.push((name.clone(), Change::default()));
                resumed.missing.push(Missing { name, why: SUBMODULE.to_owned(), is_known: false, diff: None });
            }
        }
    }
}
