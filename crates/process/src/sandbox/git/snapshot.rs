//! The files from which git takes programs to run, as they were before any command ran.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Component, Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{
    config,
    file_state::FileState,
    search::{WritableArea, is_in_git_folder, path_of, pointer_target},
};
use crate::sandbox::bounds::resolve;

/// The names in githooks(5).
const HOOKS: &str = "applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg \
    commit-msg post-commit pre-rebase post-checkout post-merge pre-push pre-receive update proc-receive post-receive \
    post-update reference-transaction push-to-checkout pre-auto-gc post-rewrite sendemail-validate fsmonitor-watchman \
    p4-changelist p4-prepare-changelist p4-post-changelist p4-pre-submit post-index-change";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum WatchKind {
    /// A hook, a file that hooks use, or a link on the way to a watched file. It must stay as it is.
    Fixed,
    /// A folder of hooks, which must gain no file either.
    Hooks,
    /// A configuration file, in which harmless settings may change.
    Config,
    /// A `.git` file or link, or a `commondir` file. It may go, but not change.
    Pointer,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Snapshot {
    pub(super) area: WritableArea,
    #[serde(with = "super::paths::keys")]
    pub(super) watched: BTreeMap<PathBuf, (WatchKind, FileState)>,
    #[serde(with = "super::paths")]
    pub(super) unreadable: Vec<PathBuf>,
}

/// The user's own git configuration.
#[derive(Clone, Debug, Default)]
pub(in crate::sandbox) struct UserConfig {
    pub(in crate::sandbox) home: Option<PathBuf>,
    pub(in crate::sandbox) files: Vec<PathBuf>,
}

impl Snapshot {
    pub(super) fn take(area: WritableArea, user: &UserConfig) -> Self {
        let found = area.search(|_| false);
        // A writable folder may be a part of a repository, whose hooks may lie in it.
        let above = area.writable.iter().flat_map(|folder| folder.ancestors().skip(1)).map(|up| up.join(".git"));
        let known = found.git_folders.iter().chain(&found.pointers).cloned();
        let starts: BTreeSet<_> = known.chain(above.filter(|path| path.exists())).collect();
        let mut snapshot = Self { area, watched: BTreeMap::new(), unreadable: found.unreadable };

        let user_hooks: Vec<_> = user.files.iter().flat_map(|file| snapshot.add_config(file.clone(), user)).collect();
        for start in starts {
            if FileState::read(&start) != FileState::Folder {
                snapshot.add(&start, WatchKind::Pointer);
            }
            let Some(own) = pointer_target(&start) else { continue };
            let common = pointer_target(&own.join("commondir")).unwrap_or_else(|| own.clone());
            let mut hook_paths = user_hooks.clone();
            for folder in BTreeSet::from([&own, &common]) {
                snapshot.add(&folder.join("commondir"), WatchKind::Pointer);
                snapshot.add_hooks(&folder.join("hooks"), true);
                for name in ["config", "config.worktree"] {
                    hook_paths.extend(snapshot.add_config(folder.join(name), user));
                }
            }
            let top = start.parent().filter(|_| start.ends_with(".git")).unwrap_or(&start);
            for folder in hook_paths.iter().map(|path| top.join(path)) {
                // Husky generates a folder `_`, whose scripts run the hooks of the same name beside it.
                let above = folder.parent().filter(|_| folder.ends_with("_"));
                snapshot.add_hooks(&folder, above.is_some());
                above.into_iter().for_each(|above| snapshot.add_hooks(above, false));
            }
        }
        snapshot
    }

    /// Takes an earlier sandbox's word for the files that its commands may have changed since.
    pub(super) fn defer_to(&mut self, earlier: &Self) {
        let is_hooks = |folder: &Path| earlier.watched.get(folder).is_some_and(|(kind, _)| *kind == WatchKind::Hooks);
        // Restoring treats a hook or a configuration file that is not watched as new.
        self.watched.retain(|path, (kind, _)| {
            let is_gits = is_in_git_folder(path) || path.ancestors().any(is_hooks);
            *kind == WatchKind::Pointer || !is_gits || !earlier.area.contains(path)
        });
        let known = earlier.watched.iter().filter(|(path, _)| self.area.contains(path));
        self.watched.extend(known.map(|(path, watched)| (path.clone(), watched.clone())));
    }

    /// Watches a file and every link on the way to it. Gives its real path.
    fn add(&mut self, path: &Path, kind: WatchKind) -> Option<PathBuf> {
        let real = resolve(path)?;
        let mut step = PathBuf::new();
        for component in path.components() {
            step.push(component);
            if component == Component::ParentDir {
                step = resolve(&step)?;
            } else if let Ok(target) = fs::read_link(&step) {
                self.record(&step, if kind == WatchKind::Pointer { kind } else { WatchKind::Fixed });
                // This ends, because `resolve` has found no loop.
                step = self.add(&step.parent()?.join(target), WatchKind::Fixed)?;
            }
        }
        if kind != WatchKind::Fixed || !real.is_dir() {
            self.record(&real, kind);
        }
        Some(real)
    }

    fn record(&mut self, path: &Path, kind: WatchKind) {
        if self.area.contains(path) {
            let watched = self.watched.entry(path.to_owned()).or_insert_with(|| (kind, FileState::read(path)));
            if kind == WatchKind::Config {
                watched.0 = kind;
            }
        }
    }

    /// Watches a folder of hooks. If it may hold other files too, as `scripts` does, only those that git would run
    /// count.
    fn add_hooks(&mut self, folder: &Path, holds_only_hooks: bool) {
        if holds_only_hooks && !folder.is_symlink() {
            let Some(real) = self.add(folder, WatchKind::Hooks).filter(|real| self.area.contains(real)) else { return };
            for path in hook_files(&real) {
                match FileState::read(&path) {
                    FileState::Folder => self.add_hooks(&path, true),
                    _ => _ = self.add(&path, WatchKind::Fixed),
                }
            }
        } else {
            HOOKS.split(' ').for_each(|name| _ = self.add(&folder.join(name), WatchKind::Fixed));
        }
    }

    /// Watches a file and those that it includes, on whatever condition. Gives their `core.hooksPath` values.
    fn add_config(&mut self, file: PathBuf, user: &UserConfig) -> Vec<PathBuf> {
        let (mut pending, mut seen, mut hook_paths) = (vec![file], BTreeSet::new(), Vec::new());
        while let Some(file) = pending.pop() {
            let real = self.add(&file, WatchKind::Config).filter(|real| seen.insert(real.clone()));
            let Some(FileState::File { content, .. }) = real.map(|real| FileState::read(&real)) else { continue };
            for setting in config::parse(&content).unwrap_or_default() {
                let Some(value) = setting.value.as_deref().map(path_of) else { continue };
                let in_home = value.strip_prefix("~").ok().zip(user.home.as_ref()).map(|(rest, home)| home.join(rest));
                let path = in_home.unwrap_or_else(|| value.to_owned());
                match (&*setting.key.section, &*setting.key.name) {
                    ("core", "hookspath") => hook_paths.push(path),
                    ("include" | "includeif", "path") => pending.extend(file.parent().map(|folder| folder.join(path))),
                    _ => {}
                }
            }
        }
        hook_paths
    }
}

/// The files in a folder of hooks, except git's samples, which it never runs.
pub(super) fn hook_files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| path.extension().is_none_or(|ending| ending != "sample")).collect()
}
