//! The tree as it was at the start.
//!
//! A file that git's index vouches for is known by its id there, and is not read. Any other is hashed, and a small one
//! is copied as well, so that a change to it can be shown line by line.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs::File,
    os::unix::fs::{FileExt, MetadataExt},
    time::{SystemTime, UNIX_EPOCH},
};

use crate::{
    Error,
    git::Git,
    ignore::{Ignores, Rule},
    record::Start,
    repo_path::RepoPath,
    repository::{IndexEntry, Repository},
    scan::{FileStatus, Scanner},
    tree::Tree,
    version::{Mode, ObjectId, Version},
};

const MAX_COPY: u64 = 8 << 20;
const MAX_COPIED: u64 = 64 << 20;
const MAX_HASHED: u64 = 1 << 30;
/// The most uncommitted files of each kind that a session lists.
const MAX_LISTED: usize = 256;

#[derive(Debug)]
pub(crate) struct Base {
    pub at: SystemTime,
    /// When the session first ran in this tree.
    pub first_at: SystemTime,
    pub files: BTreeMap<RepoPath, Version>,
    pub copies: Copies,
    /// The ignored files and folders, each with whether it is a folder.
    pub ignored: BTreeMap<RepoPath, bool>,
    pub empty_folders: BTreeSet<RepoPath>,
    pub unreadable: BTreeSet<RepoPath>,
    /// For each file that git tracks although it is ignored, the rule that ignores it.
    pub forced: BTreeMap<RepoPath, Rule>,
    /// The commit of each submodule.
    pub submodules: BTreeMap<RepoPath, ObjectId>,
    /// The submodules that were not checked out.
    pub absent_submodules: BTreeSet<RepoPath>,
    /// The files that a sparse checkout left out.
    pub skipped: BTreeSet<RepoPath>,
}

/// Copies of files, in a temporary file that has no name, so that not even a kill leaves it behind.
#[derive(Debug, Default)]
pub(crate) struct Copies {
    file: Option<File>,
    offsets: HashMap<ObjectId, (u64, usize)>,
    length: u64,
}

impl Copies {
    fn add(&mut self, git: &Git, id: &ObjectId, content: &[u8]) {
        self.file = self.file.take().or_else(|| tempfile::tempfile_in(&git.runner.temp).ok());
        // Without a copy the patch is still exact, so a full disk is no error.
        if !self.has(id) && self.file.as_ref().is_some_and(|file| file.write_all_at(content, self.length).is_ok()) {
            self.offsets.insert(id.clone(), (self.length, content.len()));
            self.length += content.len() as u64;
        }
    }

    pub(crate) fn has(&self, id: &ObjectId) -> bool {
        self.offsets.contains_key(id)
    }

    pub(crate) fn get(&self, id: &ObjectId) -> Option<Vec<u8>> {
        let &(offset, length) = self.offsets.get(id)?;
        let mut content = vec![0; length];
        self.file.as_ref()?.read_exact_at(&mut content, offset).ok().map(|()| content)
    }
}

/// The indexes of the repository and of those nested in it, by names from the top.
#[derive(Default)]
struct Indexes {
    entries: BTreeMap<RepoPath, IndexEntry>,
    staged: BTreeSet<RepoPath>,
    commits: Vec<(RepoPath, ObjectId)>,
}

impl Indexes {
    fn add(
        &mut self,
        git: &mut Git,
        prefix: &RepoPath,
        repository: &Repository,
        ignores: &mut Ignores,
    ) -> Result<(), Error> {
        git.objects.push(repository.common.join("objects"));
        for (name, entry) in repository.index(git)? {
            let name = if prefix.is_top() { name } else { prefix.join(name.bytes()) };
            if entry.mode != Mode::Submodule {
                ignores.kept.insert(name.clone());
            } else if is_empty(&git.top.join(name.path())) {
                ignores.excluded.insert(name.clone());
            }
            self.entries.insert(name, entry);
        }
        self.staged.extend(repository.staged(git)?.iter().map(|name| prefix.join(name.bytes())));
        self.commits.extend(repository.head.clone().map(|head| (prefix.clone(), head)));
        Ok(())
    }
}

pub(crate) fn is_empty(folder: &std::path::Path) -> bool {
    folder.read_dir().into_iter().flatten().next().is_none()
}

impl Base {
    /// Records the starting tree. Also returns a scanner that knows it, and the session's record of the start. Without
    /// `hashes_large_files`, files that are too large to copy are not read.
    pub(crate) fn take(
        git: &mut Git,
        mut ignores: Ignores,
        hashes_large_files: bool,
    ) -> Result<(Self, Scanner, Start), Error> {
        let (at, tree) = (SystemTime::now(), Tree::new(&git.top));
        let earlier = std::mem::take(&mut ignores.kept);
        let (forced, mut indexes) = (ignores.keep_forced(git, true)?, Indexes::default());
        ignores.kept.extend(earlier);
        if let Some(repository) = ignores.repository.clone() {
            indexes.add(git, &RepoPath::default(), &repository, &mut ignores)?;
        }
        let mut scanner = Scanner::start(git, ignores)?;
        let mut visited = BTreeSet::new();
        while scanner.repositories.len() > visited.len() {
            for prefix in scanner.repositories.clone().into_iter().filter(|prefix| visited.insert(prefix.clone())) {
                let nested = Repository::at(&tree.path(&prefix), &git.runner);
                if let Some(nested) = nested.filter(|nested| nested.format == git.format) {
                    indexes.add(git, &prefix, &nested, &mut scanner.ignores)?;
                    scanner.have_rules_changed = true;
                }
            }
            scanner.apply_rules(git)?;
        }

        let has_content = |name: &&RepoPath| tree.stamp(name).is_some_and(|stamp| stamp.size > 0);
        let mut base = Self {
            at,
            first_at: at,
            files: BTreeMap::new(),
            copies: Copies::default(),
            ignored: scanner.ignored().collect(),
            empty_folders: scanner.empty_folders().cloned().collect(),
            unreadable: scanner.unreadable.clone(),
            // Empty files are skipped, since removing a `.gitkeep` is not a move.
            forced: scanner.ignores.rules(git, forced.iter().filter(has_content))?,
            submodules: BTreeMap::new(),
            absent_submodules: BTreeSet::new(),
            skipped: BTreeSet::new(),
        };
        scanner.newly_ignored.clear();
        base.read_files(git, std::mem::take(&mut scanner.seen), &indexes, hashes_large_files)?;
        scanner.ignores.kept.extend(base.files.iter().filter(|(_, file)| !file.cleaned).map(|(name, _)| name.clone()));
        for (name, entry) in &indexes.entries {
            if entry.mode == Mode::Submodule {
                let head = indexes.commits.iter().find(|(prefix, _)| prefix == name).map(|(_, head)| head);
                base.submodules.insert(name.clone(), head.unwrap_or(&entry.id).clone());
                base.absent_submodules.extend(scanner.ignores.excluded.get(name).cloned());
            } else if entry.is_skipped && !base.files.contains_key(name) {
                base.skipped.insert(name.clone());
            }
        }
        let start = base.start(git, indexes);
        Ok((base, scanner, start))
    }

    fn read_files(
        &mut self,
        git: &Git,
        seen: BTreeMap<RepoPath, FileStatus>,
        indexes: &Indexes,
        hashes_large_files: bool,
    ) -> Result<(), Error> {
        let (tree, mut known, mut unknown) = (Tree::new(&git.top), Vec::new(), Vec::new());
        for (name, seen) in seen {
            let Some(mut file) = (if let FileStatus::File(stamp) = seen { stamp.unread() } else { None }) else {
                continue;
            };
            match indexes.entries.get(&name).filter(|entry| entry.is_current && entry.mode != Mode::Submodule) {
                Some(entry) => {
                    (file.id, file.cleaned) = (Some(entry.id.clone()), true);
                    known.push((name, file));
                }
                None => unknown.push((name, file)),
            }
        }
        unknown.sort_by_key(|(_, file)| file.size);
        let (mut total, mut large) = (0, Vec::new());
        for (name, file) in &mut unknown {
            total += file.size.unwrap_or(0);
            if let Some(content) = (total <= MAX_COPIED).then(|| tree.read(name, MAX_COPY)).flatten() {
                let id = git.format.id_of(&content);
                self.copies.add(git, &id, &content);
                file.id = Some(id);
            } else if hashes_large_files && total <= MAX_HASHED {
                file.id = tree.version(name, git.format, MAX_HASHED).and_then(|read| read.id);
                large.extend(indexes.entries.get_key_value(name).filter(|_| file.mode.is_regular()));
            }
        }
        self.files = known.into_iter().chain(unknown).collect();

        // Just after a checkout git cannot trust its index, and without its filter a file of git-lfs looks modified.
        large.retain(|(name, _)| !git.settings.filters.is_empty() && self.may_convert(git, name));
        let cleaned = git.cleaned_ids(&large.iter().map(|(name, _)| *name).collect::<Vec<_>>()).unwrap_or_default();
        for ((name, _), id) in large.into_iter().zip(cleaned).filter(|((_, entry), id)| entry.id == *id) {
            self.files.entry(name.clone()).and_modify(|file| (file.id, file.cleaned) = (Some(id), true));
        }
        Ok(())
    }

    fn start(&self, git: &Git, indexes: Indexes) -> Start {
        let is_tracked = |name: &RepoPath| indexes.entries.contains_key(name) || indexes.staged.contains(name);
        let differs = |(name, entry): &(&RepoPath, &IndexEntry)| match self.files.get(*name) {
            Some(file) => file.id.as_ref() != Some(&entry.id) || file.mode != entry.mode,
            None => entry.mode != Mode::Submodule && !entry.is_skipped,
        };
        let modified = indexes.entries.iter().filter(differs).map(|(name, _)| name).chain(&indexes.staged);
        let listed = |names: &mut dyn Iterator<Item = &RepoPath>| {
            let files: Vec<_> =
                names.take(MAX_LISTED + 1).map(|name| (name.clone(), self.files.get(name).cloned())).collect();
            (files.len() <= MAX_LISTED).then_some(files)
        };
        Start {
            at: nanoseconds(self.at),
            checkout: checkout_id(git),
            modified: listed(&mut { modified }),
            untracked: listed(&mut self.files.keys().filter(|name| !is_tracked(name))),
            filters: git.settings.filters.keys().cloned().collect(),
            commits: indexes.commits.clone(),
        }
    }

    /// Whether git may convert this file's content when it stores or writes it.
    pub(crate) fn may_convert(&self, git: &Git, name: &RepoPath) -> bool {
        name.folders().any(|folder| self.files.contains_key(&folder.join(b".gitattributes")))
            || git.settings.converts_anywhere()
    }

    /// Whether a file of this name may have been there at the start, ignored.
    pub(crate) fn may_have_hidden(&self, tree: &Tree, name: &RepoPath) -> bool {
        let is_hidden =
            |folder: RepoPath| self.ignored.get(&folder) == Some(&true) || self.unreadable.contains(&folder);
        self.ignored.get(name) == Some(&false)
            || (name.folders().any(is_hidden) && !tree.was_created_since(name, self.first_at))
    }
}

/// An id that tells this checkout from a copy or a new one, even at the same path.
pub(crate) fn checkout_id(git: &Git) -> String {
    let Ok(folder) = git.top.metadata() else { return String::new() };
    format!("{}-{}", folder.ino(), folder.created().map(nanoseconds).unwrap_or_default())
}

/// A time in nanoseconds. It is a string, since programs that copy sessions round large numbers.
fn nanoseconds(time: SystemTime) -> String {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos().to_string()
}
