//! Finds git's folders, and the pointers that lead to them.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs, io,
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::file_state::FileState;
use crate::sandbox::bounds::{is_under, resolve};

/// The folders that commands can change.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct WritableArea {
    #[serde(with = "super::paths")]
    pub(super) writable: Vec<PathBuf>,
    #[serde(with = "super::paths")]
    pub(super) excluded: Vec<PathBuf>,
}

/// What a search of the writable folders found. No path has a link above its last component.
#[derive(Default)]
pub(super) struct GitLocations {
    /// Repositories, bare or not, and the folders of submodules and worktrees inside them.
    pub(super) git_folders: BTreeSet<PathBuf>,
    /// Each `.git` that is a file or a link.
    pub(super) pointers: BTreeSet<PathBuf>,
    pub(super) unreadable: Vec<PathBuf>,
}

impl WritableArea {
    /// Whether this path is in the area, with no link above it that could lead a change elsewhere.
    pub(super) fn contains(&self, path: &Path) -> bool {
        path.parent().is_some_and(|parent| resolve(parent).is_some_and(|real| real == parent))
            && is_under(path, &self.writable)
            && !is_under(path, &self.excluded)
    }

    /// Searches without following links. A folder that cannot be read is unlocked first if `may_unlock` says so.
    pub(super) fn search(&self, may_unlock: impl Fn(&Path) -> bool) -> GitLocations {
        let mut found = GitLocations::default();
        let mut pending = Vec::from_iter(self.writable.iter().filter(|root| self.contains(root)).cloned());
        pending.extend(self.writable.iter().filter(|root| root.parent().is_none()).cloned());
        while let Some(folder) = pending.pop() {
            let listing = list(&folder).or_else(|error| match error.kind() {
                io::ErrorKind::PermissionDenied if may_unlock(&folder) => unlock(&folder).and_then(|()| list(&folder)),
                _ => Err(error),
            });
            let entries = match listing {
                Ok(entries) => entries,
                Err(error) => {
                    found.unreadable.extend((error.kind() != io::ErrorKind::NotFound).then_some(folder));
                    continue;
                }
            };
            let mut marks = Vec::new();
            for entry in entries.flatten() {
                let (name, is_folder) = (entry.file_name(), entry.file_type().is_ok_and(|kind| kind.is_dir()));
                // Some file systems ignore case.
                let is_named = |known: &&str| name.eq_ignore_ascii_case(known);
                marks.extend(["HEAD", "objects", "refs", "commondir"].into_iter().find(is_named));
                if is_named(&".git") {
                    if is_folder { &mut found.git_folders } else { &mut found.pointers }.insert(entry.path());
                }
                let is_searched = |path: &PathBuf| !self.excluded.contains(path) && !self.writable.contains(path);
                pending.extend(is_folder.then(|| entry.path()).filter(is_searched));
            }
            let has = |name| marks.contains(&name);
            if has("HEAD") && (has("commondir") || (has("objects") && has("refs"))) {
                found.git_folders.insert(folder);
            }
        }
        found
    }
}

/// Lists a folder. Going through `.` also fails for one whose names can be read but whose files cannot.
fn list(folder: &Path) -> io::Result<fs::ReadDir> {
    fs::read_dir(folder.join("."))
}

/// Gives a folder's owner all rights to it, which a command may have taken away.
pub(in crate::sandbox) fn unlock(folder: &Path) -> io::Result<()> {
    let metadata = fs::symlink_metadata(folder)?;
    let mode = metadata.permissions().mode();
    if !metadata.is_dir() || mode & 0o700 == 0o700 {
        return Ok(());
    }
    fs::set_permissions(folder, fs::Permissions::from_mode(mode | 0o700))
}

/// The real path that a `.git` folder, file or link, or a `commondir` file, leads to.
pub(super) fn pointer_target(pointer: &Path) -> Option<PathBuf> {
    let real = resolve(pointer)?;
    match FileState::read(&real) {
        FileState::File { content, .. } => {
            let end = content.iter().rposition(|byte| !b"\r\n".contains(byte))?;
            let prefix: &[u8] = if pointer.ends_with("commondir") { b"" } else { b"gitdir: " };
            resolve(&pointer.parent()?.join(path_of(content[..=end].strip_prefix(prefix)?)))
        }
        FileState::Folder => Some(real),
        FileState::Missing | FileState::Link(_) | FileState::Other { .. } => None,
    }
}

pub(super) fn is_in_git_folder(path: &Path) -> bool {
    path.ancestors().any(|folder| folder.join("HEAD").is_file() && folder.join("objects").is_dir())
}

pub(super) fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
