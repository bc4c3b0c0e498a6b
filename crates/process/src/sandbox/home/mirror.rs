//! Makes a writable folder that shows what a read-only one holds.

use std::{
    ffi::OsStr,
    fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use super::layout::{CARGO_REPOSITORIES, PLACES};
use crate::sandbox::{Bounds, bounds::is_under};

/// The most entries of one mirror. A larger cache starts empty, and a larger folder is mirrored less deeply.
const MAX_ENTRIES: usize = 20_000;
/// A cache's files up to this size are copied.
const MAX_COPIED_BYTES: u64 = 32 << 10;

#[derive(Clone, Copy)]
pub(super) struct Mirror<'a> {
    bounds: &'a Bounds,
    /// The folder's path in the home folder.
    place: &'a Path,
    depth: u8,
    is_cache: bool,
}

enum Entry {
    Folder,
    File,
    Link,
}

impl<'a> Mirror<'a> {
    pub(super) fn new(bounds: &'a Bounds, place: &'a str, depth: u8, is_cache: bool) -> Self {
        Self { bounds, place: Path::new(place), depth, is_cache }
    }

    pub(super) fn of_home(bounds: &'a Bounds) -> Self {
        Self::new(bounds, "", 2, false)
    }

    pub(super) fn make(self, source: &Path, target: &Path) -> io::Result<()> {
        let source = source.canonicalize()?;
        let shallow = || Self { depth: 1, ..self }.plan(&source).filter(|_| !self.is_cache);
        fs::create_dir_all(target)?;
        for (path, entry) in self.plan(&source).or_else(shallow).unwrap_or_default() {
            let (from, to) = (source.join(&path), target.join(&path));
            let is_small = || from.symlink_metadata().is_ok_and(|file| file.len() <= MAX_COPIED_BYTES);
            let is_copied = || self.place == Path::new(CARGO_REPOSITORIES) || (self.is_cache && is_small());
            match entry {
                Entry::Folder => fs::create_dir_all(to)?,
                Entry::File if is_copied() && fs::copy(&from, &to).is_ok() => {}
                Entry::File | Entry::Link => symlink(from, to)?,
            }
        }
        Ok(())
    }

    /// What to make, with each folder before its content. `None` if that is too much.
    fn plan(self, source: &Path) -> Option<Vec<(PathBuf, Entry)>> {
        let inside = |paths: &[PathBuf]| Vec::from_iter(paths.iter().filter(|path| path.starts_with(source)).cloned());
        let hidden = [inside(&self.bounds.hidden), inside(&self.bounds.overmounted)].concat();
        let writable = inside(&self.bounds.writable);
        let own_places: Vec<_> =
            PLACES.iter().filter_map(|place| Path::new(place.path).strip_prefix(self.place).ok()).collect();

        let (mut entries, mut pending) = (Vec::new(), vec![(PathBuf::new(), self.depth)]);
        while let Some((folder, depth)) = pending.pop() {
            for found in fs::read_dir(source.join(&folder)).into_iter().flatten().flatten() {
                let (name, real) = (found.file_name(), found.path());
                let (path, Ok(kind)) = (folder.join(&name), found.file_type()) else { continue };
                let is_hidden = is_under(&real, &hidden);
                // Tools pass over a missing credential file, and fail on one that they cannot read.
                if own_places.contains(&path.as_path()) || (is_hidden && kind.is_file()) {
                    continue;
                }
                let is_opened = depth > 1 && !is_hidden && !is_under(&real, &writable) && self.opens(&name);
                let entry = match kind.is_dir() && is_opened {
                    true => Entry::Folder,
                    false if kind.is_file() && !is_under(&real, &writable) => Entry::File,
                    false => Entry::Link,
                };
                pending.extend(matches!(entry, Entry::Folder).then(|| (path.clone(), depth - 1)));
                entries.push((path, entry));
                if entries.len() > MAX_ENTRIES {
                    return None;
                }
            }
        }
        Some(entries)
    }

    /// Whether tools may need to write in a folder of this name.
    fn opens(self, name: &OsStr) -> bool {
        let name = name.to_string_lossy();
        match self.place.as_os_str().is_empty() {
            true => name.starts_with('.') && name != ".git",
            // Go never changes a module that it has unpacked as `name@v1.2.3`.
            false => name.find("@v").is_none_or(|at| at == 0),
        }
    }
}
