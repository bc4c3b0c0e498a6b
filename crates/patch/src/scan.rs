//! Finds the files that may have changed. It takes one `stat` for each file, and starts git only to judge new names.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    ffi::CString,
    os::fd::OwnedFd,
    time::SystemTime,
};

use rustix::{
    fs::{self, AtFlags, FileType},
    io::Errno,
};

use crate::{
    Error,
    git::Git,
    ignore::Ignores,
    repo_path::RepoPath,
    tree::{FileStat, Tree},
};

const RULES: &[u8] = b".gitignore";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileStatus {
    File(FileStat),
    Gone,
    Ignored,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum WatchStatus {
    New,
    Watched,
    Ignored,
}

#[derive(Debug)]
struct ScanEntry {
    is_folder: bool,
    status: WatchStatus,
    /// `None` until the file is old enough for its stat data to be trusted.
    stamp: Option<FileStat>,
    inode: Option<u64>,
}

#[derive(Debug, Default)]
struct ScannedFolder {
    stamp: Option<FileStat>,
    entries: BTreeMap<CString, ScanEntry>,
}

#[derive(Debug, Default)]
pub(crate) struct Scanner {
    pub ignores: Ignores,
    /// What scans have found and the caller has not yet dealt with.
    pub seen: BTreeMap<RepoPath, FileStatus>,
    /// The files and folders that have become ignored, and that the caller has not yet dealt with.
    pub newly_ignored: Vec<RepoPath>,
    /// The folders below the top in which a `.git` was found.
    pub repositories: BTreeSet<RepoPath>,
    /// The folders that cannot be read.
    pub unreadable: BTreeSet<RepoPath>,
    /// Whether the ignore rules have changed, so that every path must be classified again.
    pub have_rules_changed: bool,
    /// The inodes of the watched files that have gone from their paths, by which a moved file is recognised.
    pub removed_inodes: HashSet<u64>,
    folders: BTreeMap<RepoPath, ScannedFolder>,
}

impl Scanner {
    /// Scans for the first time, after which `seen` holds every file.
    pub(crate) fn start(git: &Git, ignores: Ignores) -> Result<Self, Error> {
        let mut scanner = Self { ignores, ..Self::default() };
        scanner.ignores.have_rule_files_changed(git);
        scanner.walk(git, vec![RepoPath::default()])?;
        scanner.have_rules_changed = false;
        Ok(scanner)
    }

    pub(crate) fn scan(&mut self, git: &Git) -> Result<(), Error> {
        self.have_rules_changed |= self.ignores.have_rule_files_changed(git);
        self.walk(git, vec![RepoPath::default()])?;
        let ignores_any = || self.entries().any(|(_, _, entry)| entry.status == WatchStatus::Ignored);
        if self.have_rules_changed || ignores_any() {
            self.have_rules_changed |= !self.ignores.keep_forced(git, self.have_rules_changed)?.is_empty();
        }
        self.apply_rules(git)
    }

    /// Classifies every path again, if the ignore rules have changed.
    pub(crate) fn apply_rules(&mut self, git: &Git) -> Result<(), Error> {
        if self.have_rules_changed {
            let all = self.entries().map(|(folder, last, entry)| (folder.join(last), entry));
            let open = all.filter(|(name, entry)| {
                entry.status != WatchStatus::Watched || !self.ignores.is_kept(name, entry.is_folder)
            });
            let names = open.map(|(name, entry)| (name, entry.is_folder)).collect();
            let folders = self.classify(git, names)?;
            self.walk(git, folders)?;
            self.have_rules_changed = false;
        }
        Ok(())
    }

    /// The ignored files and folders, each with whether it is a folder.
    pub(crate) fn ignored(&self) -> impl Iterator<Item = (RepoPath, bool)> {
        let ignored = self.entries().filter(|(_, _, entry)| entry.status == WatchStatus::Ignored);
        ignored.map(|(folder, last, entry)| (folder.join(last), entry.is_folder))
    }

    pub(crate) fn empty_folders(&self) -> impl Iterator<Item = &RepoPath> {
        self.folders.iter().filter(|(_, folder)| folder.entries.is_empty()).map(|(name, _)| name)
    }

    fn entries(&self) -> impl Iterator<Item = (&RepoPath, &[u8], &ScanEntry)> {
        let folders = self.folders.iter();
        folders
            .flat_map(|(name, folder)| folder.entries.iter().map(move |(last, entry)| (name, last.as_bytes(), entry)))
    }

    fn walk(&mut self, git: &Git, mut folders: Vec<RepoPath>) -> Result<(), Error> {
        while !folders.is_empty() {
            let mut new = Vec::new();
            while let Some(name) = folders.pop() {
                let mut folder = self.folders.remove(&name).unwrap_or_default();
                match self.visit(git, &name, &mut folder, &mut folders, &mut new) {
                    Ok(()) => drop(self.unreadable.remove(&name)),
                    // It has gone since its parent was listed, which the next scan finds.
                    Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) if !name.is_top() => {}
                    Err(_) => drop(self.unreadable.insert(name.clone())),
                }
                self.folders.insert(name, folder);
            }
            folders = self.classify(git, new)?;
        }
        Ok(())
    }

    fn visit(
        &mut self,
        git: &Git,
        name: &RepoPath,
        folder: &mut ScannedFolder,
        below: &mut Vec<RepoPath>,
        new: &mut Vec<(RepoPath, bool)>,
    ) -> rustix::io::Result<()> {
        let (now, path) = (SystemTime::now(), if name.is_top() { git.top.clone() } else { git.top.join(name.path()) });
        let open = Tree::open(&path)?;
        let stamp = FileStat::of(&fs::fstat(&open)?);
        if folder.stamp != Some(stamp) {
            self.list(name, folder, &open)?;
            folder.stamp = stamp.settled(now);
        }
        for (last, entry) in &mut folder.entries {
            let (own_name, is_rules) = (|| name.join(last.as_bytes()), last.as_bytes() == RULES);
            if entry.status == WatchStatus::New {
                if !self.ignores.is_kept(&own_name(), entry.is_folder) {
                    new.push((own_name(), entry.is_folder));
                    self.have_rules_changed |= is_rules;
                    continue;
                }
                entry.status = WatchStatus::Watched;
            }
            let is_watched = entry.status == WatchStatus::Watched;
            if entry.is_folder {
                below.extend(is_watched.then(own_name));
            } else if is_watched || is_rules {
                let stamp = match fs::statat(&open, last.as_c_str(), AtFlags::SYMLINK_NOFOLLOW) {
                    Err(Errno::NOENT) => continue,
                    stat => FileStat::of(&stat?),
                };
                if entry.stamp != Some(stamp) {
                    (entry.stamp, entry.inode) = (stamp.settled(now), Some(stamp.inode));
                    self.have_rules_changed |= is_rules;
                    self.seen.extend(is_watched.then(|| (own_name(), status_of(Some(stamp)))));
                }
            }
        }
        Ok(())
    }

    fn list(&mut self, name: &RepoPath, folder: &mut ScannedFolder, open: &OwnedFd) -> rustix::io::Result<()> {
        let mut found = BTreeMap::new();
        for entry in fs::Dir::read_from(open)? {
            let entry = entry?;
            let kind = match entry.file_type() {
                FileType::Unknown => fs::statat(open, entry.file_name(), AtFlags::SYMLINK_NOFOLLOW)
                    .map_or(FileType::Unknown, |stat| FileType::from_raw_mode(stat.st_mode)),
                kind => kind,
            };
            match entry.file_name().to_bytes() {
                b"." | b".." => {}
                b".git" => self.repositories.extend((!name.is_top()).then(|| name.clone())),
                _ => drop(found.insert(entry.file_name().to_owned(), kind == FileType::Directory)),
            }
        }
        folder.entries.retain(|last, entry| {
            let stays = found.get(last) == Some(&entry.is_folder);
            if stays {
                found.remove(last);
            } else {
                self.have_rules_changed |= last.as_bytes() == RULES;
                if entry.status == WatchStatus::Watched {
                    self.removed_inodes.extend(entry.inode);
                    self.forget(&name.join(last.as_bytes()), entry.is_folder, FileStatus::Gone);
                }
            }
            stays
        });
        for (last, is_folder) in found {
            if !self.ignores.excluded.contains(&name.join(last.as_bytes())) {
                folder
                    .entries
                    .insert(last, ScanEntry { is_folder, status: WatchStatus::New, stamp: None, inode: None });
            }
        }
        Ok(())
    }

    /// Stops watching a file, or all below a folder.
    fn forget(&mut self, name: &RepoPath, is_folder: bool, why: FileStatus) {
        if !is_folder {
            self.seen.insert(name.clone(), why);
            return;
        }
        let below = self.folders.range(name.below()).map(|(name, _)| name.clone());
        for name in below.chain([name.clone()]).collect::<Vec<_>>() {
            self.unreadable.remove(&name);
            let entries = self.folders.remove(&name).unwrap_or_default().entries.into_iter();
            for (last, entry) in entries.filter(|(_, entry)| !entry.is_folder && entry.status == WatchStatus::Watched) {
                self.removed_inodes.extend(entry.inode.filter(|_| why == FileStatus::Gone));
                self.seen.insert(name.join(last.as_bytes()), why);
            }
        }
    }

    /// Decides which of these paths are watched and which ignored. Returns the newly watched folders, which must be
    /// walked.
    fn classify(&mut self, git: &Git, names: Vec<(RepoPath, bool)>) -> Result<Vec<RepoPath>, Error> {
        let asked = names.iter().filter(|(name, is_folder)| !self.ignores.is_kept(name, *is_folder));
        let rules = self.ignores.rules(git, asked.map(|(name, _)| name))?;
        let (tree, mut folders) = (Tree::new(&git.top), Vec::new());
        for (name, is_folder) in names {
            let is_ignored = rules.get(&name).is_some_and(|rule| !self.ignores.suspended.contains(rule));
            let (parent, last) = name.split();
            let last = CString::new(last).expect("a name from the disk has no NUL");
            let Some(entry) = self.folders.get_mut(&parent).and_then(|folder| folder.entries.get_mut(&last)) else {
                continue;
            };
            let status = if is_ignored { WatchStatus::Ignored } else { WatchStatus::Watched };
            let former = std::mem::replace(&mut entry.status, status);
            self.newly_ignored.extend((is_ignored && former != status).then(|| name.clone()));
            match (former == WatchStatus::Watched, is_ignored) {
                (true, true) => self.forget(&name, is_folder, FileStatus::Ignored),
                (false, false) if is_folder => folders.push(name),
                (false, false) => {
                    let (now, stamp) = (SystemTime::now(), tree.stamp(&name));
                    entry.stamp = stamp.and_then(|stamp| stamp.settled(now));
                    entry.inode = stamp.map(|stamp| stamp.inode);
                    self.seen.insert(name, status_of(stamp));
                }
                _ => {}
            }
        }
        Ok(folders)
    }
}

pub(crate) fn status_of(stamp: Option<FileStat>) -> FileStatus {
    stamp.filter(|stamp| stamp.mode.is_some()).map_or(FileStatus::Gone, FileStatus::File)
}
