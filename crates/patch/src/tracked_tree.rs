//! A session's own change to a tree, kept up to date round by round.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
};

use agent_core::{CancellationToken, Secrets, turn::NextWriter};
use serde_json::Value;

use crate::{
    Error,
    base::{Base, checkout_id},
    contents::ContentStore,
    delta::{Delta, MAX_CONTENT},
    git::{Git, GitRunner},
    ignore::Ignores,
    merge::{MergeContext, merge3},
    record::{self, Change, ChangeKind, Checkpoint, Recorded},
    repo_path::RepoPath,
    repository::Repository,
    scan::{FileStatus, Scanner},
    settings::Settings,
    tree::Tree,
    version::{Mode, ObjectId, Version, id_of, same, size_of},
};

/// A larger file is not read, and no patch can hold it.
pub(crate) const MAX_FILE: u64 = 256 << 20;

#[derive(Clone, Debug)]
pub(crate) struct Options {
    pub runner: GitRunner,
    pub filter_runner: Option<GitRunner>,
    pub trusts_filters: bool,
    pub excluded: Vec<PathBuf>,
    pub secrets: Secrets,
    pub wants_patch: bool,
    /// Where an earlier release kept this session's snapshots.
    pub old_snapshots: Option<PathBuf>,
}

/// A file in which somebody else's change lies on top of the session's.
#[derive(Debug)]
pub(crate) struct MixedFile {
    pub with_theirs: Vec<u8>,
    pub without: Vec<u8>,
}

/// A working tree, its state at the start, and the session's changes to it. All methods block.
#[derive(Debug)]
pub(crate) struct TrackedTree {
    pub git: Git,
    pub tree: Tree,
    pub scanner: Scanner,
    pub base: Base,
    pub contents: ContentStore,
    pub files: BTreeMap<RepoPath, Change>,
    pub submodules: BTreeMap<RepoPath, Change>,
    pub mixed: BTreeMap<RepoPath, MixedFile>,
    /// The work when the current attempt began.
    pub marked: BTreeMap<RepoPath, Change>,
    /// The files that were too large to store, until the caller has reported them.
    pub too_large: BTreeSet<RepoPath>,
    /// What the session does not hold yet.
    pub unsaved: Checkpoint,
    /// The ignored files and folders that the session made.
    ignored: BTreeSet<RepoPath>,
    /// Who may have written to the tree since the last checkpoint.
    pub writer: NextWriter,
}

impl TrackedTree {
    /// Records the current tree as the base. [`Self::resume`] then brings in the recorded work.
    pub(crate) fn open(folder: &Path, options: &Options, recorded: &Recorded) -> Result<Self, Error> {
        let runner = options.runner.clone();
        let repository = Repository::holding(folder, &runner)?;
        let top = repository.as_ref().map_or(folder, |repository| &repository.top);
        let top = top.canonicalize().map_err(Error::at(top))?;
        let mut git = Git {
            settings: Settings::read(&runner, &top, repository.as_ref(), options.trusts_filters)?,
            filter_runner: options.filter_runner.clone().unwrap_or_else(|| runner.clone()),
            cancel: CancellationToken::new(),
            format: repository.as_ref().map(|repository| repository.format).unwrap_or_default(),
            objects: options.old_snapshots.iter().map(|old| old.join("objects")).filter(|old| old.is_dir()).collect(),
            runner,
            top,
        };
        git.objects.extend(repository.as_ref().map(|repository| repository.common.join("objects")));
        // A filter that the session itself defined is not in the tree that its patch is for.
        let checkout = checkout_id(&git);
        let first = recorded.starts.iter().find(|start| start.checkout == checkout);
        if let Some(first) = first {
            git.settings.filters.retain(|name, _| first.filters.contains(name));
        }

        let own = options.excluded.iter().flat_map(|path| real_paths(path));
        let own = own
            .filter_map(|path| Some(RepoPath::new(path.strip_prefix(&git.top).ok()?.as_os_str().as_encoded_bytes())));
        let mut ignores = Ignores::new(repository, own.filter(|name| !name.is_top()).collect());
        let untracked = recorded.starts.iter().flat_map(|start| start.untracked.iter().flatten());
        let is_made =
            |name: &RepoPath| name.folders().chain([name.clone()]).any(|name| recorded.ignored.contains(&name));
        let at_start = untracked.map(|(name, _)| name).filter(|name| !is_made(name));
        ignores.kept.extend(at_start.chain(recorded.files.keys()).cloned());
        let (mut base, scanner, start) = Base::take(&mut git, ignores, options.wants_patch)?;
        if let Some(first) = first {
            base.first_at = first.time();
            base.ignored.retain(|name, _| !is_made(name));
        }
        Ok(Self {
            tree: Tree::new(&git.top),
            contents: ContentStore::new(git.format, options.secrets.clone()),
            git,
            scanner,
            base,
            files: BTreeMap::new(),
            submodules: BTreeMap::new(),
            mixed: BTreeMap::new(),
            marked: recorded.marked.clone(),
            too_large: BTreeSet::new(),
            ignored: recorded.ignored.clone(),
            unsaved: Checkpoint { start: Some(start), working: Some(true), ..Checkpoint::default() },
            writer: NextWriter::Session,
        })
    }

    /// The changes that belong in a patch.
    pub(crate) fn own(&self) -> impl Iterator<Item = (&RepoPath, &Change)> {
        self.files.iter().filter(|(_, change)| change.kind.is_own())
    }

    pub(crate) fn take_records(&mut self) -> Vec<Arc<Value>> {
        std::mem::take(&mut self.unsaved).into_records()
    }

    /// Records what has changed since the last checkpoint. After an error, the next checkpoint catches up.
    pub(crate) fn checkpoint(&mut self, next: NextWriter) -> Result<(), Error> {
        self.scanner.scan(&self.git)?;
        if self.writer != NextWriter::Checks {
            let gone = self.scanner.seen.iter().filter(|(_, seen)| **seen == FileStatus::Gone);
            for rule in gone.filter_map(|(name, _)| self.base.forced.get(name)) {
                self.scanner.have_rules_changed |= self.scanner.ignores.suspended.insert(rule.clone());
            }
            self.scanner.apply_rules(&self.git)?;
        }
        let changes = self.read_changes()?;
        if next != NextWriter::Session || self.may_change_submodules(changes.iter().map(|(name, _)| name)) {
            self.check_submodules(changes.iter().any(|(name, _)| name.bytes() == b".gitmodules"))?;
        }
        self.store(changes)?;
        self.scanner.seen.clear();
        for name in std::mem::take(&mut self.scanner.newly_ignored) {
            let is_own = !self.are_checks_running() && !self.base.may_have_hidden(&self.tree, &name);
            if is_own && !self.base.ignored.contains_key(&name) && self.ignored.insert(name.clone()) {
                self.unsaved.ignored.push(name);
            }
        }
        self.set_writer(next);
        Ok(())
    }

    pub(crate) fn set_writer(&mut self, next: NextWriter) {
        let was_working = std::mem::replace(&mut self.writer, next) == NextWriter::Session;
        if was_working != (next == NextWriter::Session) {
            self.unsaved.working = Some(!was_working);
        }
    }

    pub(crate) fn are_checks_running(&self) -> bool {
        self.writer == NextWriter::Checks
    }

    fn current(&self, name: &RepoPath) -> Option<&Version> {
        self.files.get(name).map_or_else(|| self.base.files.get(name), |change| change.now.as_ref())
    }

    /// The new entry of each file that the scanner saw and that really differs.
    fn read_changes(&mut self) -> Result<Vec<(RepoPath, Change)>, Error> {
        let (mut changes, mut unignored) = (Vec::new(), Vec::new());
        for (name, seen) in self.scanner.seen.clone() {
            let mut change = Change { base: self.base.files.get(&name).cloned(), ..Change::default() };
            if let FileStatus::File(stamp) = seen {
                // Skip a file that the base could not read, and that is listed only because its stat data was too new
                // to trust.
                if stamp.changed < self.base.at && self.current(&name) == stamp.unread().as_ref() {
                    continue;
                }
                // Moving a folder leaves its files' times alone, so only the inode tells them from old ignored files.
                let was_moved =
                    self.scanner.removed_inodes.contains(&stamp.inode) && !self.base.ignored.contains_key(&name);
                let was_hidden = change.base.is_none() && !was_moved && self.base.may_have_hidden(&self.tree, &name);
                if was_hidden && stamp.changed < self.base.at {
                    continue;
                }
                change.now = self.read_own(&name);
                if was_hidden && self.files.get(&name).is_none_or(|earlier| earlier.base.is_some()) {
                    unignored.push((name, change));
                    continue;
                }
            }
            changes.push((name, change));
        }
        self.classify_unignored(unignored, &mut changes)?;

        let pairs: Vec<_> = changes.iter().map(|(name, change)| (name, &change.base, &change.now)).collect();
        let unchanged = self.same_once_cleaned(&pairs);
        changes.retain_mut(|(name, change)| {
            if unchanged.contains(name) {
                change.now.clone_from(&change.base);
            }
            if self.are_checks_running() && !self.files.get(name).is_some_and(|earlier| earlier.kind.is_own()) {
                change.kind = ChangeKind::Checks;
            }
            !same(self.current(name), change.now.as_ref())
        });
        Ok(changes)
    }

    /// Classifies changed files that may have existed at the start, ignored and therefore unread.
    fn classify_unignored(
        &self,
        files: Vec<(RepoPath, Change)>,
        changes: &mut Vec<(RepoPath, Change)>,
    ) -> Result<(), Error> {
        if files.is_empty() {
            return Ok(());
        }
        let all = changes.iter().map(|(_, change)| change).chain(self.files.values());
        let removed: BTreeSet<_> = all.filter(|file| file.now.is_none()).filter_map(|file| id_of(&file.base)).collect();
        let (moved, files): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|(_, change)| id_of(&change.now).is_some_and(|id| removed.contains(id)));
        let still_ignored = self.scanner.ignores.rules(&self.git, files.iter().map(|(name, _)| name))?;
        changes.extend(moved);
        for (name, mut change) in files {
            if !still_ignored.contains_key(&name) || self.scanner.ignores.kept.contains(&name) {
                change.base = change.now.clone().map(|now| Version { id: None, size: None, ..now });
                changes.push((name, change));
            }
        }
        Ok(())
    }

    /// The file's current version, without the changes that somebody else made to it.
    fn read_own(&mut self, name: &RepoPath) -> Option<Version> {
        let whole = self.tree.version(name, self.git.format, MAX_FILE)?;
        let own = self.mixed.get(name).and_then(|MixedFile { with_theirs, without }| {
            merge3(with_theirs, without, &self.tree.read(name, MAX_CONTENT)?, MergeContext::None)
        });
        Some(own.map_or(whole.clone(), |own| self.remember(whole.mode, own)))
    }

    pub(crate) fn remember(&mut self, mode: Mode, content: Vec<u8>) -> Version {
        let version = Version::of(mode, &content, self.git.format);
        self.contents.remember(version.id.clone().expect("it was just hashed"), content);
        version
    }

    /// The files whose version on disk differs from their base only by git's filters or line-end conversion.
    pub(crate) fn same_once_cleaned(
        &self,
        files: &[(&RepoPath, &Option<Version>, &Option<Version>)],
    ) -> BTreeSet<RepoPath> {
        let candidates = files.iter().filter_map(|&(name, base, now)| {
            let (base, now) = base.as_ref().zip(now.as_ref())?;
            let is_alike = base.mode == now.mode && now.mode.is_regular() && base.may_have_size_of(now);
            let may_be = base.cleaned && is_alike && base.id != now.id && self.base.may_convert(&self.git, name);
            may_be.then_some((name, base.id.as_ref()))
        });
        let (names, ids): (Vec<_>, Vec<_>) = candidates.unzip();
        // A file whose filter fails counts as changed, and making the patch reports the failure.
        let cleaned = self.git.cleaned_ids(&names).unwrap_or_default();
        let equal = names.into_iter().zip(ids).zip(cleaned).filter(|((_, base), now)| *base == Some(now));
        equal.map(|((name, _), _)| name.clone()).collect()
    }

    /// Records these changes and stores their content in the session, the smallest first.
    fn store(&mut self, mut changes: Vec<(RepoPath, Change)>) -> Result<(), Error> {
        let before = |name: &RepoPath| self.current(name).cloned();
        changes.sort_by_cached_key(|(name, change)| size_of(&change.now).max(size_of(&before(name))));
        let (mut room, mut rest) = (self.contents.room(), &changes[..]);
        while !rest.is_empty() {
            let (mut bytes, mut wanted) = (0, Vec::new());
            let fits = |(name, change): &&(RepoPath, Change)| {
                let before = self.current(name).cloned();
                if change.kind.is_own() && !id_of(&before).is_some_and(|id| self.is_cached(id)) {
                    for version in [&before, &change.base].into_iter().filter(|file| size_of(file) <= MAX_CONTENT) {
                        bytes += size_of(version);
                        wanted.extend(id_of(version).cloned());
                    }
                    wanted.dedup();
                }
                bytes <= MAX_CONTENT
            };
            let batch;
            (batch, rest) = rest.split_at((rest.iter().take_while(fits).count() + 1).min(rest.len()));
            let blobs = self.git.blobs(&wanted.iter().collect::<Vec<_>>())?;
            for (name, change) in batch {
                if change.kind.is_own() && !change.is_none() && !self.store_content(name, change, &blobs, &mut room) {
                    self.too_large.insert(name.clone());
                }
                self.set(name.clone(), change.clone());
            }
        }
        Ok(())
    }

    fn is_cached(&self, id: &ObjectId) -> bool {
        self.contents.is_cached(id) || self.base.copies.has(id)
    }

    /// Stores a change's content. Returns whether the session now holds enough to restore it.
    fn store_content(
        &mut self,
        name: &RepoPath,
        change: &Change,
        blobs: &HashMap<ObjectId, Vec<u8>>,
        room: &mut u64,
    ) -> bool {
        let empty = self.contents.empty.clone();
        let base = id_of(&change.base).unwrap_or(&empty);
        let Some(now) = change.now.as_ref().map_or(Some(&empty), |now| now.id.as_ref()) else { return false };
        if change.base.is_some() && id_of(&change.base).is_none() {
            // It may be a file of secrets that only lost its place in `.gitignore`. Making the patch names it.
            return true;
        }
        let before = self.current(name).and_then(|before| before.id.clone()).unwrap_or_else(|| empty.clone());
        let content = self.content(name, now, MAX_CONTENT, blobs);
        if let Some(content) = content.as_ref().filter(|_| !self.contents.are_linked(base, now)) {
            let leads_from_base = |id: &&ObjectId| [base, &empty].iter().any(|end| self.contents.are_linked(id, end));
            let mut sources = [&before, base, &empty].into_iter().filter(leads_from_base);
            let source = sources.find_map(|id| Some((id, self.stored(id, blobs)?)));
            if let Some((id, old)) = source.filter(|(_, old)| content.len().saturating_sub(old.len()) as u64 <= *room) {
                self.link((id, &old), (now, content), room);
            }
        }
        self.contents.forget(&before);
        if let Some(content) = content {
            self.contents.remember(now.clone(), content);
        }
        self.contents.are_linked(now, base) || self.contents.are_linked(now, &empty)
    }

    pub(crate) fn link(&mut self, from: (&ObjectId, &[u8]), to: (&ObjectId, &[u8]), room: &mut u64) {
        if !self.contents.are_linked(from.0, to.0) {
            let delta = Delta::between(from, to, &self.contents.secrets);
            if let Some(left) = room.checked_sub(delta.size()) {
                *room = left;
                self.unsaved.deltas.push(delta.clone());
                self.contents.add(delta);
            }
        }
    }

    pub(crate) fn set(&mut self, name: RepoPath, change: Change) {
        self.unsaved.files.push((name.clone(), change.clone()));
        record::set(&mut self.files, name, change);
    }

    /// The content with this id, from the session, the copies of the base or these blobs.
    pub(crate) fn stored(&self, id: &ObjectId, blobs: &HashMap<ObjectId, Vec<u8>>) -> Option<Vec<u8>> {
        self.contents.get(id, |id| blobs.get(id).cloned().or_else(|| self.base.copies.get(id)))
    }

    /// Like `stored`, and also tries the file on disk.
    pub(crate) fn content(
        &self,
        name: &RepoPath,
        id: &ObjectId,
        max_bytes: u64,
        blobs: &HashMap<ObjectId, Vec<u8>>,
    ) -> Option<Vec<u8>> {
        if self.is_cached(id) {
            return self.stored(id, blobs);
        }
        match self.tree.read(name, max_bytes).map(|content| (id.format().id_of(&content), content)) {
            Some((found, content)) if found == *id => Some(content),
            on_disk => self.contents.get(id, |id| {
                let on_disk = on_disk.as_ref().filter(|(found, _)| found == id).map(|(_, content)| content);
                on_disk.or(blobs.get(id)).cloned().or_else(|| self.base.copies.get(id))
            }),
        }
    }
}

/// The real paths for a path that need not exist yet: with its last link followed, and without.
fn real_paths(path: &Path) -> impl Iterator<Item = PathBuf> {
    let real = |known: &Path| Some(known.canonicalize().ok()?.join(path.strip_prefix(known).ok()?));
    let resolved = [path.ancestors().find_map(real), path.ancestors().skip(1).find_map(real)];
    resolved.into_iter().flatten().map(|real| real.components().collect())
}
