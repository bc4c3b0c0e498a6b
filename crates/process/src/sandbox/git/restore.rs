//! Undoes what commands changed since a snapshot. What it takes away is moved aside, since it may be the user's.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::{Path, PathBuf},
};

use super::{
    entry::Entry,
    layout::{Layout, pointer_target, unlock},
    settings::undo_changes,
    snapshot::{Role, Snapshot, hook_files},
};

/// How many paths, or settings of one file, a notice names.
const MAX_NAMED: usize = 10;

/// Gives what the user should know.
pub(super) fn restore(snapshot: &Snapshot) -> Vec<String> {
    let was_readable = |folder: &Path| !snapshot.unreadable.iter().any(|known| known == folder);
    let layout = snapshot.reach.search(was_readable);
    let mut work = Restoration { snapshot, aside: BTreeMap::new(), undone: Vec::new(), failed: Vec::new() };
    let unsearched = layout.unreadable.iter().filter(|folder| was_readable(folder));
    work.failed.extend(unsearched.map(|folder| format!("{:.200} cannot be searched", folder.display().to_string())));

    // A folder sorts before its files, so it is back before they are.
    for (path, (role, before)) in &snapshot.watched {
        work.restore(path, *role, before);
    }
    for folder in &layout.git_folders {
        for (name, role) in [("hooks", Role::Hooks), ("config", Role::Config), ("config.worktree", Role::Config)] {
            if !snapshot.watched.contains_key(&folder.join(name)) {
                work.restore(&folder.join(name), role, &Entry::Missing);
            }
        }
    }
    let common_pointers = layout.git_folders.iter().map(|folder| folder.join("commondir"));
    for pointer in layout.pointers.iter().cloned().chain(common_pointers) {
        let is_new = snapshot.watched.get(&pointer).is_none_or(|(_, before)| *before == Entry::Missing);
        if is_new && !is_sound(&pointer, &layout) {
            work.replace(&pointer, &Entry::Missing, "");
        }
    }
    work.notices()
}

/// Whether a new pointer leads to a repository that has been cleaned, as those of worktrees and submodules do.
fn is_sound(pointer: &Path, layout: &Layout) -> bool {
    let Entry::File { content, .. } = Entry::read(pointer) else { return false };
    // A common folder needs no `HEAD`, so the search may miss one, and a path through `/proc` could hide that.
    let is_plain = !pointer.ends_with("commondir") || content.trim_ascii_end() == b"../..";
    is_plain && pointer_target(pointer).is_some_and(|target| layout.git_folders.contains(&target))
}

struct Restoration<'a> {
    snapshot: &'a Snapshot,
    /// The folders for what is moved aside, by the folder that holds each.
    aside: BTreeMap<PathBuf, PathBuf>,
    undone: Vec<String>,
    failed: Vec<String>,
}

impl Restoration<'_> {
    fn restore(&mut self, path: &Path, role: Role, before: &Entry) {
        if !self.snapshot.reach.holds(path) {
            return self.remove_link_above(path, role, before);
        }
        match (role, before, Entry::read(path)) {
            (Role::Hooks, Entry::Folder | Entry::Missing, Entry::Folder) => {
                let added = hook_files(path).into_iter().filter(|file| !self.snapshot.watched.contains_key(file));
                added.collect::<Vec<_>>().iter().for_each(|file| self.replace(file, &Entry::Missing, ""));
            }
            (_, before, now) if *before == now => {}
            (Role::Pointer, Entry::Missing, _) | (Role::Pointer, _, Entry::Missing) => {}
            (Role::Config, Entry::File { .. } | Entry::Missing, Entry::File { mode, content }) => {
                let (mode, old) =
                    if let Entry::File { mode, content } = before { (*mode, &**content) } else { (mode, &[][..]) };
                match undo_changes(path, old, &content) {
                    Some((_, names)) if names.is_empty() => {}
                    Some((content, names)) => {
                        self.replace(path, &Entry::File { mode, content }, &format!(" ({})", listed(names)));
                    }
                    None => self.replace(path, before, ""),
                }
            }
            _ => self.replace(path, before, ""),
        }
    }

    /// A folder above a watched file has become a link, by which git would find another file in its place.
    fn remove_link_above(&mut self, path: &Path, role: Role, before: &Entry) {
        let link = path.ancestors().skip(1).find(|step| self.snapshot.reach.holds(step) && step.is_symlink());
        let real = path.canonicalize().ok();
        if let Some(link) = link.filter(|_| real.is_some_and(|real| Entry::read(&real) != *before)) {
            self.replace(link, &Entry::Folder, "");
            if self.snapshot.reach.holds(path) {
                self.restore(path, role, before);
            }
        }
    }

    fn replace(&mut self, path: &Path, wanted: &Entry, detail: &str) {
        let Some(folder) = path.parent().filter(|_| self.snapshot.reach.holds(path)) else { return };
        let exists = path.symlink_metadata().is_ok();
        // A deleted repository stays deleted, and in the working tree a deletion is a part of the work.
        if !exists && (*wanted == Entry::Missing || !folder.is_dir() || !is_in_git_folder(path)) {
            return;
        }
        // This fails for a folder of another user, in which we may still have the right to write.
        let _ = unlock(folder);
        let moved = if exists { self.move_aside(path) } else { Ok(()) };
        match moved.and_then(|()| wanted.create(path)) {
            Ok(()) => self.undone.push(format!("{}{detail}", path.display())),
            Err(error) => self.failed.push(format!("{}: {error}", path.display())),
        }
    }

    fn move_aside(&mut self, path: &Path) -> io::Result<()> {
        // In a `.git` folder if there is one, where no later `git add` finds it.
        let git_folders = path.ancestors().skip(1).map(|folder| folder.join(".git"));
        let is_usable = |folder: &PathBuf| {
            folder != path && self.snapshot.reach.holds(folder) && Entry::read(folder) == Entry::Folder
        };
        let places: Vec<_> = git_folders.filter(is_usable).take(1).chain(path.parent().map(PathBuf::from)).collect();
        let name = format!("{}-{}", self.undone.len() + 1, path.file_name().unwrap_or_default().display());
        // Moving a folder takes the right to write in it.
        let _ = unlock(path);
        let mut outcome = Ok(());
        for place in places {
            outcome = self.aside_in(place).and_then(|aside| fs::rename(path, aside.join(format!("{name:.60}"))));
            if outcome.is_ok() {
                break;
            }
        }
        // On a full disk no folder can be made, and the file must still not run.
        outcome.or_else(|_| fs::remove_file(path))
    }

    fn aside_in(&mut self, place: PathBuf) -> io::Result<PathBuf> {
        if let Some(aside) = self.aside.get(&place) {
            return Ok(aside.clone());
        }
        let aside = tempfile::Builder::new().prefix("sandbox-removed-").tempdir_in(&place)?.keep();
        Ok(self.aside.entry(place).or_insert(aside).clone())
    }

    fn notices(self) -> Vec<String> {
        let mut notices = Vec::new();
        if !self.undone.is_empty() {
            let aside: BTreeSet<_> = self.aside.values().map(|folder| folder.display().to_string()).collect();
            let copies =
                if aside.is_empty() { String::new() } else { format!(". What was there is in {}", listed(aside)) };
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

fn is_in_git_folder(path: &Path) -> bool {
    path.ancestors().any(|folder| folder.join("HEAD").is_file() && folder.join("objects").is_dir())
}

fn listed(names: impl IntoIterator<Item = String>) -> String {
    let mut names = names.into_iter();
    let named = Vec::from_iter(names.by_ref().take(MAX_NAMED)).join(", ");
    match names.count() {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}
