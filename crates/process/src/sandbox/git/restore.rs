//! Undoes what commands changed since a snapshot. Removed files go to a backup folder, since they may be the user's.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::{Path, PathBuf},
};

use super::{
    file_state::FileState,
    search::{GitLocations, is_in_git_folder, pointer_target, unlock},
    settings::undo_changes,
    snapshot::{Snapshot, WatchKind, hook_files},
};

/// How many paths, or settings of one file, a notice names.
const MAX_NAMED: usize = 10;

/// Restores the snapshot, and returns notices for the user.
pub(super) fn restore(snapshot: &Snapshot) -> Vec<String> {
    let was_readable = |folder: &Path| !snapshot.unreadable.iter().any(|known| known == folder);
    let found = snapshot.area.search(was_readable);
    let unsearched = found.unreadable.iter().filter(|folder| was_readable(folder));
    let failed = unsearched.map(|folder| format!("{:.200} cannot be searched", folder.display().to_string())).collect();
    let mut restoration = Restoration { snapshot, backups: BTreeMap::new(), undone: Vec::new(), failed };

    // A folder sorts before its files, so it is back before they are.
    for (path, (kind, before)) in &snapshot.watched {
        restoration.restore(path, *kind, before);
    }
    for folder in &found.git_folders {
        for name in ["hooks", "config", "config.worktree"] {
            let kind = if name == "hooks" { WatchKind::Hooks } else { WatchKind::Config };
            if !snapshot.watched.contains_key(&folder.join(name)) {
                restoration.restore(&folder.join(name), kind, &FileState::Missing);
            }
        }
    }
    let common_pointers = found.git_folders.iter().map(|folder| folder.join("commondir"));
    for pointer in found.pointers.iter().cloned().chain(common_pointers) {
        let is_new = snapshot.watched.get(&pointer).is_none_or(|(_, before)| *before == FileState::Missing);
        if is_new && !is_safe_pointer(&pointer, &found) {
            restoration.replace(&pointer, &FileState::Missing, "");
        }
    }
    restoration.notices()
}

/// Whether a new pointer leads to a repository that has been cleaned, as those of worktrees and submodules do.
fn is_safe_pointer(pointer: &Path, found: &GitLocations) -> bool {
    let FileState::File { content, .. } = FileState::read(pointer) else { return false };
    // A common folder needs no `HEAD`, so the search may miss one, and a path through `/proc` could hide that.
    let is_plain = !pointer.ends_with("commondir") || content.trim_ascii_end() == b"../..";
    is_plain && pointer_target(pointer).is_some_and(|target| found.git_folders.contains(&target))
}

struct Restoration<'a> {
    snapshot: &'a Snapshot,
    /// The backup folders, each under its parent's path.
    backups: BTreeMap<PathBuf, PathBuf>,
    undone: Vec<String>,
    failed: Vec<String>,
}

impl Restoration<'_> {
    fn restore(&mut self, path: &Path, kind: WatchKind, before: &FileState) {
        if !self.snapshot.area.contains(path) {
            return self.remove_link_above(path, kind, before);
        }
        match (kind, before, FileState::read(path)) {
            (WatchKind::Hooks, FileState::Folder | FileState::Missing, FileState::Folder) => {
                let added = hook_files(path).into_iter().filter(|file| !self.snapshot.watched.contains_key(file));
                added.collect::<Vec<_>>().iter().for_each(|file| self.replace(file, &FileState::Missing, ""));
            }
            (_, before, now) if *before == now => {}
            (WatchKind::Pointer, FileState::Missing, _) | (WatchKind::Pointer, _, FileState::Missing) => {}
            (WatchKind::Config, FileState::File { .. } | FileState::Missing, FileState::File { mode, content }) => {
                let (mode, old) =
                    if let FileState::File { mode, content } = before { (*mode, &**content) } else { (mode, &[][..]) };
                match undo_changes(path, old, &content) {
                    Some((_, names)) if names.is_empty() => {}
                    Some((content, names)) => {
                        self.replace(path, &FileState::File { mode, content }, &format!(" ({})", listed(names)));
                    }
                    None => self.replace(path, before, ""),
                }
            }
            _ => self.replace(path, before, ""),
        }
    }

    /// Removes a link that has replaced a folder above a watched file, since git would follow it to another file.
    fn remove_link_above(&mut self, path: &Path, kind: WatchKind, before: &FileState) {
        let link = path.ancestors().skip(1).find(|step| self.snapshot.area.contains(step) && step.is_symlink());
        let real = path.canonicalize().ok();
        if let Some(link) = link.filter(|_| real.is_some_and(|real| FileState::read(&real) != *before)) {
            self.replace(link, &FileState::Folder, "");
            if self.snapshot.area.contains(path) {
                self.restore(path, kind, before);
            }
        }
    }

    fn replace(&mut self, path: &Path, wanted: &FileState, detail: &str) {
        let Some(folder) = path.parent().filter(|_| self.snapshot.area.contains(path)) else { return };
        let exists = path.symlink_metadata().is_ok();
        // A deleted repository stays deleted, and in the working tree a deletion is a part of the work.
        if !exists && (*wanted == FileState::Missing || !folder.is_dir() || !is_in_git_folder(path)) {
            return;
        }
        // This fails for a folder of another user, in which we may still have the right to write.
        let _ = unlock(folder);
        let moved = if exists { self.move_to_backup(path) } else { Ok(()) };
        match moved.and_then(|()| wanted.create(path)) {
            Ok(()) => self.undone.push(format!("{}{detail}", path.display())),
            Err(error) => self.failed.push(format!("{}: {error}", path.display())),
        }
    }

    fn move_to_backup(&mut self, path: &Path) -> io::Result<()> {
        // In a `.git` folder if there is one, where no later `git add` finds it.
        let git_folders = path.ancestors().skip(1).map(|folder| folder.join(".git"));
        let is_usable = |folder: &PathBuf| {
            folder != path && self.snapshot.area.contains(folder) && FileState::read(folder) == FileState::Folder
        };
        let parents: Vec<_> = git_folders.filter(is_usable).take(1).chain(path.parent().map(PathBuf::from)).collect();
        let name = format!("{}-{}", self.undone.len() + 1, path.file_name().unwrap_or_default().display());
        // Moving a folder takes the right to write in it.
        let _ = unlock(path);
        let mut outcome = Ok(());
        for parent in parents {
            outcome =
                self.backup_folder_in(parent).and_then(|backups| fs::rename(path, backups.join(format!("{name:.60}"))));
            if outcome.is_ok() {
                break;
            }
        }
        // On a full disk no folder can be made, and the file must still not run.
        outcome.or_else(|_| fs::remove_file(path))
    }

    fn backup_folder_in(&mut self, parent: PathBuf) -> io::Result<PathBuf> {
        if let Some(backups) = self.backups.get(&parent) {
            return Ok(backups.clone());
        }
        let backups = tempfile::Builder::new().prefix("sandbox-removed-").tempdir_in(&parent)?.keep();
        Ok(self.backups.entry(parent).or_insert(backups).clone())
    }

    fn notices(self) -> Vec<String> {
        let mut notices = Vec::new();
        if !self.undone.is_empty() {
            let backups: BTreeSet<_> = self.backups.values().map(|folder| folder.display().to_string()).collect();
            let copies =
                if backups.is_empty() { String::new() } else { format!(". What was there is in {}", listed(backups)) };
            notices.push(format!(
                "the sandbox undid changes to git's hooks and settings: {}{copies}",
                listed(self.undone)
            ));
        }
        if !self.failed.is_empty() {
            let failed = listed(self.failed);
            notices.push(format!(
                "git's hooks and settings could not all be restored, so check them before you run git: {failed}"
            ));
        }
        notices
    }
}

fn listed(names: impl IntoIterator<Item = String>) -> String {
    let mut names = names.into_iter();
    let named = Vec::from_iter(names.by_ref().take(MAX_NAMED)).join(", ");
    match names.count() {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}
