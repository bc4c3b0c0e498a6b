//! The paths that a sandbox can read and write, all with links resolved.

use std::{
    fs,
    path::{Component, Path, PathBuf},
};

/// The most links that are followed in one path, as in the kernel.
const MAX_LINKS: u32 = 40;

/// Everything is readable except the hidden paths. The writable and readable ones are granted even inside those.
#[derive(Debug)]
pub(super) struct Bounds {
    pub(super) workspace: PathBuf,
    pub(super) writable: Vec<PathBuf>,
    pub(super) readable: Vec<PathBuf>,
    pub(super) hidden: Vec<PathBuf>,
    /// Hidden paths inside a writable folder, which a mount must cover. They are not in `hidden`, and cannot be
    /// written.
    pub(super) overmounted: Vec<PathBuf>,
    pub(super) network: bool,
}

impl Bounds {
    pub(super) fn may_write(&self, path: &Path) -> bool {
        resolve(path).is_some_and(|path| is_under(&path, &self.writable) && !is_under(&path, &self.overmounted))
    }

    pub(super) fn may_read(&self, path: &Path) -> bool {
        let Some(path) = resolve(path) else { return false };
        let depth = |paths| containing_folder(paths, &path).map(|folder| folder.as_os_str().len());
        let (hidden, granted) = (depth(&self.hidden).max(depth(&self.overmounted)), depth(&self.writable));
        !path.starts_with("/proc") && hidden <= granted.max(depth(&self.readable))
    }
}

/// Whether one of `folders` is or holds `path`.
pub(super) fn is_under(path: &Path, folders: &[PathBuf]) -> bool {
    folders.iter().any(|folder| path.starts_with(folder))
}

/// The deepest of `folders` that is or holds `path`.
pub(super) fn containing_folder<'a>(folders: &'a [PathBuf], path: &Path) -> Option<&'a PathBuf> {
    folders.iter().filter(|folder| path.starts_with(folder)).max_by_key(|folder| folder.as_os_str().len())
}

/// Where an absolute path leads, whether or not anything is there: a dangling link is followed too.
pub(super) fn resolve(path: &Path) -> Option<PathBuf> {
    let (mut resolved, mut links) = (PathBuf::new(), 0);
    (path.is_absolute() && follow(&mut resolved, path, &mut links)).then_some(resolved)
}

fn follow(resolved: &mut PathBuf, path: &Path, links: &mut u32) -> bool {
    path.components().all(|component| {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(resolved.pop()),
            _ => resolved.push(component),
        }
        match fs::read_link(&resolved) {
            Ok(target) => {
                *links += 1;
                resolved.pop();
                *links <= MAX_LINKS && follow(resolved, &target, links)
            }
            // Past the longest path that can be asked about, a link could go unseen.
            Err(error) => error.kind() != std::io::ErrorKind::InvalidFilename,
        }
    })
}
