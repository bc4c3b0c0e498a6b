//! The files from which git takes programs to run, as they were before any command ran.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Component, Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{
    config,
    entry::Entry,
    layout::{Reach, path_of, pointer_target},
};
use crate::sandbox::bounds::resolve;

/// The names in githooks(5).
const HOOKS: &str = "applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg \
    commit-msg post-commit pre-rebase post-checkout post-merge pre-push pre-receive update proc-receive post-receive \
    post-update reference-transaction push-to-checkout pre-auto-gc post-rewrite sendemail-validate fsmonitor-watchman \
    p4-changelist p4-prepare-changelist p4-post-changelist p4-pre-submit post-index-change";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Role {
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
    pub(super) reach: Reach,
    #[serde(with = "super::paths::keys")]
    pub(super) watched: BTreeMap<PathBuf, (Role, Entry)>,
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
    pub(super) fn take(reach: Reach, user: &UserConfig) -> Self {
        let layout = reach.search(|_| false);
        // A writable folder may be a part of a repository, whose hooks may lie in it.
        let above = reach.writable.iter().flat_map(|folder| folder.ancestors().skip(1)).map(|up| up.join(".git"));
        let known = layout.git_folders.iter().chain(&layout.pointers).cloned();
        let starts: BTreeSet<_> = known.chain(above.filter(|path| path.exists())).collect();
        let mut snapshot = Self { reach, watched: BTreeMap::new(), unreadable: layout.unreadable };

        let user_hooks: Vec<_> = user.files.iter().flat_map(|file| snapshot.add_config(file.clone(), user)).collect();
        for start in starts {
            if Entry::read(&start) != Entry::Folder {
                snapshot.add(&start, Role::Pointer);
            }
            let Some(own) = pointer_target(&start) else { continue };
            let common = pointer_target(&own.join("commondir")).unwrap_or_else(|| own.clone());
            let mut hook_paths = user_hooks.clone();
            for folder in BTreeSet::from([&own, &common]) {
                snapshot.add(&folder.join("commondir"), Role::Pointer);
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

    /// Watches a file and every link on the way to it. Gives its real path.
    fn add(&mut self, path: &Path, role: Role) -> Option<PathBuf> {
        let real = resolve(path)?;
        let mut step = PathBuf::new();
        for component in path.components() {
            step.push(component);
            if component == Component::ParentDir {
                step = resolve(&step)?;
            } else if let Ok(target) = fs::read_link(&step) {
                self.record(&step, if role == Role::Pointer { role } else { Role::Fixed });
                // This ends, because `resolve` has found no loop.
                step = self.add(&step.parent()?.join(target), Role::Fixed)?;
            }
        }
        if role != Role::Fixed || !real.is_dir() {
            self.record(&real, role);
        }
        Some(real)
    }

    fn record(&mut self, path: &Path, role: Role) {
        if self.reach.holds(path) {
            let watched = self.watched.entry(path.to_owned()).or_insert_with(|| (role, Entry::read(path)));
            if role == Role::Config {
                watched.0 = role;
            }
        }
    }

    /// A folder that may hold other things too, such as `scripts`, has only the files watched that git would run.
    fn add_hooks(&mut self, folder: &Path, holds_only_hooks: bool) {
        if holds_only_hooks && !folder.is_symlink() {
            let Some(real) = self.add(folder, Role::Hooks).filter(|real| self.reach.holds(real)) else { return };
            for path in hook_files(&real) {
                match Entry::read(&path) {
                    Entry::Folder => self.add_hooks(&path, true),
                    _ => _ = self.add(&path, Role::Fixed),
                }
            }
        } else {
            HOOKS.split(' ').for_each(|name| _ = self.add(&folder.join(name), Role::Fixed));
        }
    }

    /// Watches a file and those that it includes, on whatever condition. Gives their `core.hooksPath` values.
    fn add_config(&mut self, file: PathBuf, user: &UserConfig) -> Vec<PathBuf> {
        let (mut pending, mut seen, mut hook_paths) = (vec![file], BTreeSet::new(), Vec::new());
        while let Some(file) = pending.pop() {
            let real = self.add(&file, Role::Config).filter(|real| seen.insert(real.clone()));
            let Some(Entry::File { content, .. }) = real.map(|real| Entry::read(&real)) else { continue };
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

/// What a folder of hooks holds, but for git's samples, which it never runs.
pub(super) fn hook_files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| path.extension().is_none_or(|ending| ending != "sample")).collect()
}
