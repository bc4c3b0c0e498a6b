//! Finds the files that may have changed. It takes one `stat` for each file, and starts git only to judge new names.

use std::{
    collections::{BTreeMap, BTreeSet},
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
    name::Name,
    tree::{Stamp, Tree},
};

const RULES: &[u8] = b".gitignore";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Seen {
    File(Stamp),
    Gone,
    Ignored,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Standing {
    New,
    Watched,
    Ignored,
}

#[derive(Debug)]
struct Entry {
    is_folder: bool,
    standing: Standing,
    /// `None` until the file has been seen at rest.
    stamp: Option<Stamp>,
}

#[derive(Debug, Default)]
struct Folder {
    stamp: Option<Stamp>,
    entries: BTreeMap<CString, Entry>,
}

#[derive(Debug)]
pub(crate) struct Scanner {
    pub ignores: Ignores,
    /// What scans have found and the caller has not yet dealt with.
    pub seen: BTreeMap<Name, Seen>,
    /// Likewise the files and folders that have come to be ignored.
    pub newly_ignored: Vec<Name>,
    /// The folders below the top in which a `.git` was found.
    pub repositories: BTreeSet<Name>,
    /// The folders that cannot be read.
    pub unreadable: BTreeSet<Name>,
    /// Whether names that were judged must be judged again.
    pub have_rules_changed: bool,
    folders: BTreeMap<Name, Folder>,
}

impl Scanner {
    /// Scans for the first time, after which `seen` holds every file.
    pub(crate) fn start(git: &Git, ignores: Ignores) -> Result<Self, Error> {
        let (seen, newly_ignored, repositories, unreadable, folders) = Default::default();
        let mut scanner =
            Self { ignores, seen, newly_ignored, repositories, unreadable, have_rules_changed: false, folders };
        scanner.ignores.have_rule_files_changed(git);
        scanner.walk(git, vec![Name::default()])?;
        scanner.have_rules_changed = false;
        Ok(scanner)
    }

    pub(crate) fn scan(&mut self, git: &Git) -> Result<(), Error> {
        self.have_rules_changed |= self.ignores.have_rule_files_changed(git);
        self.walk(git, vec![Name::default()])?;
        let ignores_any = || self.entries().any(|(_, _, entry)| entry.standing == Standing::Ignored);
        if self.have_rules_changed || ignores_any() {
            self.have_rules_changed |= !self.ignores.keep_forced(git, self.have_rules_changed)?.is_empty();
        }
        self.apply_rules(git)
    }

    /// Judges every name again, if the rules have changed.
    pub(crate) fn apply_rules(&mut self, git: &Git) -> Result<(), Error> {
        if self.have_rules_changed {
            let all = self.entries().map(|(folder, last, entry)| (folder.join(last), entry));
            let open = all.filter(|(name, entry)| {
                entry.standing != Standing::Watched || !self.ignores.is_kept(name, entry.is_folder)
            });
            let names = open.map(|(name, entry)| (name, entry.is_folder)).collect();
            let folders = self.judge(git, names)?;
            self.walk(git, folders)?;
            self.have_rules_changed = false;
        }
        Ok(())
    }

    /// The ignored files and folders, each with whether it is a folder.
    pub(crate) fn ignored(&self) -> impl Iterator<Item = (Name, bool)> {
        let ignored = self.entries().filter(|(_, _, entry)| entry.standing == Standing::Ignored);
        ignored.map(|(folder, last, entry)| (folder.join(last), entry.is_folder))
    }

    pub(crate) fn empty_folders(&self) -> impl Iterator<Item = &Name> {
        self.folders.iter().filter(|(_, folder)| folder.entries.is_empty()).map(|(name, _)| name)
    }

    fn entries(&self) -> impl Iterator<Item = (&Name, &[u8], &Entry)> {
        let folders = self.folders.iter();
        folders
            .flat_map(|(name, folder)| folder.entries.iter().map(move |(last, entry)| (name, last.as_bytes(), entry)))
    }

    fn walk(&mut self, git: &Git, mut folders: Vec<Name>) -> Result<(), Error> {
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
            folders = self.judge(git, new)?;
        }
        Ok(())
    }

    fn visit(
        &mut self,
        git: &Git,
        name: &Name,
        folder: &mut Folder,
        below: &mut Vec<Name>,
        new: &mut Vec<(Name, bool)>,
    ) -> rustix::io::Result<()> {
        let (now, path) = (SystemTime::now(), if name.is_top() { git.top.clone() } else { git.top.join(name.path()) });
        let open = Tree::open(&path)?;
        let stamp = Stamp::of(&fs::fstat(&open)?);
        if folder.stamp != Some(stamp) {
            self.list(name, folder, &open)?;
            folder.stamp = stamp.settled(now);
        }
        for (last, entry) in &mut folder.entries {
            let (own_name, is_rules) = (|| name.join(last.as_bytes()), last.as_bytes() == RULES);
            if entry.standing == Standing::New {
                if !self.ignores.is_kept(&own_name(), entry.is_folder) {
                    new.push((own_name(), entry.is_folder));
                    self.have_rules_changed |= is_rules;
                    continue;
                }
                entry.standing = Standing::Watched;
            }
            let is_watched = entry.standing == Standing::Watched;
            if entry.is_folder {
                below.extend(is_watched.then(own_name));
            } else if is_watched || is_rules {
                let stamp = match fs::statat(&open, last.as_c_str(), AtFlags::SYMLINK_NOFOLLOW) {
                    Err(Errno::NOENT) => continue,
                    stat => Stamp::of(&stat?),
                };
                if entry.stamp != Some(stamp) {
                    entry.stamp = stamp.settled(now);
                    self.have_rules_changed |= is_rules;
                    self.seen.extend(is_watched.then(|| (own_name(), seen_as(Some(stamp)))));
                }
            }
        }
        Ok(())
    }

    fn list(&mut self, name: &Name, folder: &mut Folder, open: &OwnedFd) -> rustix::io::Result<()> {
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
                if entry.standing == Standing::Watched {
                    self.forget(&name.join(last.as_bytes()), entry.is_folder, Seen::Gone);
                }
            }
            stays
        });
        for (last, is_folder) in found {
            if !self.ignores.left_out.contains(&name.join(last.as_bytes())) {
                folder.entries.insert(last, Entry { is_folder, standing: Standing::New, stamp: None });
            }
        }
        Ok(())
    }

    /// Stops watching a file, or all below a folder.
    fn forget(&mut self, name: &Name, is_folder: bool, why: Seen) {
        if !is_folder {
            self.seen.insert(name.clone(), why);
            return;
        }
        let below = self.folders.range(name.below()).map(|(name, _)| name.clone());
        for name in below.chain([name.clone()]).collect::<Vec<_>>() {
            self.unreadable.remove(&name);
            let entries = self.folders.remove(&name).unwrap_or_default().entries.into_iter();
            let files = entries.filter(|(_, entry)| !entry.is_folder && entry.standing == Standing::Watched);
            self.seen.extend(files.map(|(last, _)| (name.join(last.as_bytes()), why)));
        }
    }

    /// Decides which of these are watched. Gives the folders that now are, and must be walked.
    fn judge(&mut self, git: &Git, names: Vec<(Name, bool)>) -> Result<Vec<Name>, Error> {
        let asked = names.iter().filter(|(name, is_folder)| !self.ignores.is_kept(name, *is_folder));
        let rules = self.ignores.rules(git, asked.map(|(name, _)| name))?;
        let (tree, mut folders) = (Tree::new(&git.top), Vec::new());
        for (name, is_folder) in names {
            let is_ignored = rules.get(&name).is_some_and(|rule| !self.ignores.waived.contains(rule));
            let (parent, last) = name.split();
            let last = CString::new(last).expect("a name from the disk has no NUL");
            let Some(entry) = self.folders.get_mut(&parent).and_then(|folder| folder.entries.get_mut(&last)) else {
                continue;
            };
            let standing = if is_ignored { Standing::Ignored } else { Standing::Watched };
            let former = std::mem::replace(&mut entry.standing, standing);
            self.newly_ignored.extend((is_ignored && former != standing).then(|| name.clone()));
            match (former == Standing::Watched, is_ignored) {
                (true, true) => self.forget(&name, is_folder, Seen::Ignored),
                (false, false) if is_folder => folders.push(name),
                (false, false) => {
                    let (now, stamp) = (SystemTime::now(), tree.stamp(&name));
                    entry.stamp = stamp.and_then(|stamp| stamp.settled(now));
                    self.seen.insert(name, seen_as(stamp));
                }
                _ => {}
            }
        }
        Ok(folders)
    }
}

pub(crate) fn seen_as(stamp: Option<Stamp>) -> Seen {
    stamp.filter(|stamp| stamp.mode.is_some()).map_or(Seen::Gone, Seen::File)
}
