//! A throwaway home folder, in which tools can write while the real one stays unchanged.
//!
//! It needs no mount: its upper folders are new, and hold links to what the real ones hold.

mod layout;
mod mirror;
mod registries;

use std::{
    ffi::OsStr,
    fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    sync::Once,
};

use self::{
    layout::{Kind, PLACES, Place},
    mirror::Mirror,
};
use super::{Bounds, variables::Variables};

/// The most of a settings file that is copied.
const MAX_SETTINGS_BYTES: u64 = 1 << 20;

pub(super) struct Home {
    folder: PathBuf,
    workspace: PathBuf,
    /// The caller's own, which say where the real home and its parts are.
    variables: Variables,
    is_online: bool,
    filled: Once,
}

impl Home {
    pub(super) fn new(folder: PathBuf, workspace: PathBuf, variables: Variables, is_online: bool) -> Self {
        Self { folder, workspace, variables, is_online, filled: Once::new() }
    }

    /// Points `HOME` here, and each tool's own variable too unless it names a writable place.
    pub(super) fn redirect(&self, bounds: &Bounds, variables: &mut Variables) {
        let keeps_home = self.keeps_real_home(bounds);
        if !keeps_home {
            variables.insert("HOME".into(), self.folder.clone().into());
        }
        for place in PLACES {
            let Some(name) = place.variables.last() else { continue };
            let source = self.source(Path::new(place.path));
            let is_file = matches!(place.kind, Kind::Registries);
            let is_usable = |path: &PathBuf| if is_file { bounds.may_read(path) } else { bounds.may_write(path) };
            if source.as_ref().is_some_and(is_usable) {
                continue;
            }
            let in_place = source.filter(|source| self.is_used_in_place(place) && source.is_dir());
            let is_set = |name: &&&str| variables.contains_key(OsStr::new(name));
            let mut names: Vec<_> = place.variables.iter().filter(is_set).collect();
            names.extend((names.is_empty() && (in_place.is_some() || keeps_home)).then_some(name));
            let path = in_place.unwrap_or_else(|| self.folder.join(place.path));
            variables.extend(names.into_iter().map(|name| (name.into(), path.clone().into())));
        }
        // Gradle updates large files of its cache in place, but can read a second cache.
        if let Some(caches) = self.source(Path::new(".gradle/caches"))
            && caches.join("modules-2").is_dir()
            && !bounds.may_write(&caches)
        {
            variables.entry("GRADLE_RO_DEP_CACHE".into()).or_insert(caches.into());
        }
    }

    /// Fills the folder once. That waits for the first command, so a run without commands does not pay for it.
    pub(super) fn fill(&self, bounds: &Bounds) {
        self.filled.call_once(|| {
            let report = |outcome: io::Result<()>| {
                outcome.unwrap_or_else(|error| tracing::debug!(%error, "a part of the home folder is left out"));
            };
            if let Some(real) = self.real().filter(|_| !self.keeps_real_home(bounds)) {
                report(Mirror::of_home(bounds).make(&real, &self.folder));
            }
            for place in PLACES {
                let target = self.folder.join(place.path);
                // Below a link, it would be made in the real folder.
                let is_linked = target.ancestors().take_while(|step| *step != self.folder).any(Path::is_symlink);
                if let Some(source) = self.source(Path::new(place.path)).filter(|source| !is_linked && source.exists())
                {
                    report(self.fill_place(bounds, place, &source, &target));
                }
            }
        });
    }

    fn fill_place(&self, bounds: &Bounds, place: &Place, source: &Path, target: &Path) -> io::Result<()> {
        target.parent().map_or(Ok(()), fs::create_dir_all)?;
        let is_readable = bounds.may_read(source);
        let mirror = |depth, is_cache| Mirror::new(bounds, place.path, depth, is_cache).make(source, target);
        match place.kind {
            // A link in a writable folder may be a stranger's, and lead to other credentials.
            Kind::Registries if source.is_symlink() && source.parent().is_some_and(|up| bounds.may_write(up)) => Ok(()),
            Kind::Registries if !is_readable => {
                fs::write(target, registries::without_credentials(&read_settings(source)?, &self.variables))
            }
            _ if !is_readable || bounds.may_write(source) || self.is_used_in_place(place) => symlink(source, target),
            Kind::Settings => match (read_settings(source), self.real()) {
                // Repositories stay where they are, so a condition on their place must mean the real home.
                (Ok(text), Some(real)) => {
                    fs::write(target, text.replace("gitdir:~/", &format!("gitdir:{}/", real.display())))
                }
                _ => symlink(source, target),
            },
            Kind::Registries | Kind::Installed => symlink(source, target),
            Kind::Empty => Ok(()),
            Kind::Folder(depth) => mirror(depth, false),
            Kind::Sources(depth) => mirror(depth, true),
            Kind::Cache { offline, online } => mirror(if self.is_online { online } else { offline }, true),
        }
    }

    fn is_used_in_place(&self, place: &Place) -> bool {
        matches!((place.kind, self.is_online), (Kind::Installed, _) | (Kind::Sources(_), false))
    }

    /// A home that the caller made writable is meant to be written.
    fn keeps_real_home(&self, bounds: &Bounds) -> bool {
        self.real().is_some_and(|real| bounds.may_write(&real))
    }

    fn real(&self) -> Option<PathBuf> {
        self.variables.get(OsStr::new("HOME")).map(PathBuf::from).filter(|path| path.is_absolute())
    }

    /// Where tools outside the sandbox find this path of the home folder. A relative value starts at the workspace.
    fn source(&self, path: &Path) -> Option<PathBuf> {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return self.real() };
        let names = PLACES.iter().filter(|place| Path::new(place.path) == path).flat_map(|place| place.variables);
        let value = names.filter_map(|name| self.variables.get(OsStr::new(name))).find(|value| !value.is_empty());
        match value.and_then(|value| std::env::split_paths(value).next()) {
            Some(moved) => Some(match moved.strip_prefix("~") {
                Ok(rest) => self.real()?.join(rest),
                Err(_) => self.workspace.join(moved),
            }),
            None => Some(self.source(parent)?.join(name)),
        }
    }
}

fn read_settings(path: &Path) -> io::Result<String> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() || metadata.len() > MAX_SETTINGS_BYTES {
        return Err(io::ErrorKind::InvalidData.into());
    }
    fs::read_to_string(path)
}
