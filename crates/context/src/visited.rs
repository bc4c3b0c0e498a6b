//! The files and subfolders that the model has been to. Nothing here touches a file.

use std::{
    collections::BTreeSet,
    path::{Component, Path, PathBuf},
};

use agent_core::StateChange;

use crate::{Layout, layout::ResolvedLayout};

#[derive(Default)]
pub(crate) struct Visited {
    /// The files that were read or changed.
    pub(crate) files: Vec<PathBuf>,
    /// The folders below a working folder that lead to those files, or to where the shell has moved.
    pub(crate) folders: BTreeSet<PathBuf>,
}

impl Visited {
    pub(crate) fn by(changes: &[StateChange], layout: &Layout, resolved: &ResolvedLayout) -> Self {
        let mut visited = Self::default();
        for change in changes {
            match change {
                StateChange::FileRead(path, _) | StateChange::FileChanged { path, .. } => {
                    let file = as_resolved(path, layout, resolved);
                    file.parent().into_iter().for_each(|folder| visited.enter(folder, resolved));
                    visited.files.push(file);
                }
                StateChange::Cwd(folder) => visited.enter(&as_resolved(folder, layout, resolved), resolved),
                _ => {}
            }
        }
        visited
    }

    fn enter(&mut self, folder: &Path, resolved: &ResolvedLayout) {
        if let Some(top) = working_folders(&resolved.layout).find(|top| folder.starts_with(top)) {
            self.folders.extend(folder.ancestors().take_while(|above| above != top).map(Path::to_path_buf));
        }
    }
}

/// This path without `..`, and under the real name of its working folder.
fn as_resolved(path: &Path, layout: &Layout, resolved: &ResolvedLayout) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = plain.pop(),
            _ => plain.push(part),
        }
    }
    let mut names = working_folders(layout).zip(working_folders(&resolved.layout));
    names.find_map(|(given, real)| Some(real.join(plain.strip_prefix(given).ok()?))).unwrap_or(plain)
}

fn working_folders(layout: &Layout) -> impl Iterator<Item = &PathBuf> {
    std::iter::once(&layout.root).chain(&layout.extra_folders)
}
