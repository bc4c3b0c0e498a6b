//! Resolves paths as the kernel would, including those that do not exist yet.

use std::{
    borrow::Cow,
    ffi::OsStr,
    fs,
    path::{Component, Path, PathBuf},
};

/// The most links that are followed, as in Linux. The kernel refuses a path with more, so where it leads does not
/// matter.
const MAX_LINKS: usize = 40;
const PATH_MAX: usize = 4096;
const NAME_MAX: usize = 255;

/// One absolute path, in the three ways that rules see it.
#[derive(Clone, Debug)]
pub(crate) struct ResolvedPath {
    /// The path without `.` and `..`, but with no link followed.
    pub(crate) typed: PathBuf,
    /// The directory entry that the path names, which may be a link.
    pub(crate) entry: PathBuf,
    /// The file that is opened in the end. It need not exist.
    pub(crate) target: PathBuf,
    /// Whether the path passes a folder too deep for its links to be read, so that `target` may be wrong.
    pub(crate) is_too_deep: bool,
}

impl ResolvedPath {
    pub(crate) fn new(path: &Path) -> Self {
        let (path, mut resolver) = (&*absolute(path), LinkResolver::default());
        let entry = match (path.parent(), path.file_name()) {
            (Some(parent), Some(name)) => resolver.resolve(parent).join(name),
            _ => resolver.resolve(path),
        };
        let may_be_link = entry.is_symlink() || entry.as_os_str().len() >= PATH_MAX;
        let target = if may_be_link { resolver.resolve(&entry) } else { entry.clone() };
        Self { typed: normalize(path), entry, target, is_too_deep: resolver.is_too_deep }
    }

    /// An entry of this folder. Only a link needs a look at the file system.
    pub(crate) fn child(&self, name: &OsStr, is_link: bool) -> Self {
        let entry = self.target.join(name);
        let typed = self.typed.join(name);
        match is_link || entry.as_os_str().len() >= PATH_MAX {
            true => Self { typed, ..Self::new(&entry) },
            false => Self { typed, target: entry.clone(), entry, is_too_deep: self.is_too_deep },
        }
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
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Folder {
    pub(crate) named: PathBuf,
    pub(crate) real: PathBuf,
}

impl Folder {
    pub(crate) fn new(path: &Path) -> Self {
        let path = absolute(path);
        Self { named: normalize(&path), real: resolve(&path) }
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
    LinkResolver::default().resolve(path)
}

/// Makes a path absolute, since no rule would match a relative one.
fn absolute(path: &Path) -> Cow<'_, Path> {
    if path.is_absolute() { path.into() } else { std::env::current_dir().unwrap_or_default().join(path).into() }
}

#[derive(Default)]
struct LinkResolver {
    links: usize,
    is_too_deep: bool,
}

impl LinkResolver {
    fn resolve(&mut self, path: &Path) -> PathBuf {
        let mut resolved = PathBuf::new();
        self.links = 0;
        self.follow(&mut resolved, path);
        resolved
    }

    fn follow(&mut self, resolved: &mut PathBuf, path: &Path) {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => drop(resolved.pop()),
                _ => self.enter(resolved, component),
            }
        }
    }

    fn enter(&mut self, resolved: &mut PathBuf, component: Component<'_>) {
        let could_be_read = resolved.as_os_str().len() < PATH_MAX;
        resolved.push(component);
        if resolved.as_os_str().len() >= PATH_MAX {
            // Short links can lead the kernel past `PATH_MAX`. A long path that cannot exist is harmless.
            let may_exist = could_be_read && component.as_os_str().len() <= NAME_MAX;
            self.is_too_deep |= may_exist && resolved.parent().is_some_and(Path::is_dir);
        } else if self.links < MAX_LINKS
            && let Ok(target) = fs::read_link(&resolved)
        {
            self.links += 1;
            resolved.pop();
            self.follow(resolved, &target);
        }
    }
}
