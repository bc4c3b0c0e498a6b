//! Where a path really leads.

use std::{
    fs,
    path::{Component, Path, PathBuf},
};

/// As many as Linux follows. Past that the kernel refuses the path, so it does not matter where it leads.
const MAX_LINKS: usize = 40;

/// One absolute path, in the three ways that rules see it.
#[derive(Debug)]
pub(crate) struct Place {
    /// Without `.` and `..`, but with no link followed.
    pub(crate) typed: PathBuf,
    /// The directory entry that it names, which may be a link.
    pub(crate) entry: PathBuf,
    /// The file that is opened in the end. It need not exist.
    pub(crate) target: PathBuf,
}

impl Place {
    pub(crate) fn new(path: &Path) -> Self {
        let entry = match (path.parent(), path.file_name()) {
            (Some(parent), Some(name)) => resolve(parent).join(name),
            _ => resolve(path),
        };
        let target = if entry.is_symlink() { resolve(&entry) } else { entry.clone() };
        Self { typed: normalize(path), entry, target }
    }

    pub(crate) fn spellings(&self) -> [&Path; 3] {
        [&self.typed, &self.entry, &self.target]
    }

    /// Whether both the entry and its target lie in these folders.
    pub(crate) fn is_within<'a>(&self, folders: impl Iterator<Item = &'a Folder> + Clone) -> bool {
        let holds = |path: &Path| folders.clone().any(|folder| folder.strip(path).is_some());
        holds(&self.entry) && holds(&self.target)
    }
}

/// A folder as it was named, and where that led at the time, so that a link made later does not move it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Folder {
    pub(crate) named: PathBuf,
    pub(crate) real: PathBuf,
}

impl Folder {
    pub(crate) fn new(path: &Path) -> Self {
        Self { named: normalize(path), real: resolve(path) }
    }

    /// The rest of `path`, if it is this folder or lies in it.
    pub(crate) fn strip<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.strip_prefix(&self.real).or_else(|_| path.strip_prefix(&self.named)).ok()
    }
}

pub(crate) fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(normal.pop()),
            _ => normal.push(component),
        }
    }
    normal
}

/// Follows links as the kernel does. Unlike `canonicalize`, it goes on past what does not exist yet.
pub(crate) fn resolve(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    follow(&mut resolved, path, &mut 0);
    resolved
}

fn follow(resolved: &mut PathBuf, path: &Path, links: &mut usize) {
    const PATH_MAX: usize = 4096;
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(resolved.pop()),
            _ => {
                resolved.push(component);
                if *links < MAX_LINKS
                    && resolved.as_os_str().len() < PATH_MAX
                    && let Ok(target) = fs::read_link(&resolved)
                {
                    *links += 1;
                    resolved.pop();
                    follow(resolved, &target, links);
                }
            }
        }
    }
}
