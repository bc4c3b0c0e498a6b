//! The folder that holds all that a sandbox throws away.

use std::{
    fs, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use super::home::Home;

pub(super) struct Scratch {
    pub(super) root: PathBuf,
    pub(super) temp_folder: PathBuf,
    pub(super) home_folder: PathBuf,
    pub(super) shared_memory: PathBuf,
    /// Planned from the variables of the first launcher.
    pub(super) home: OnceLock<Home>,
    /// Whether any command that uses this folder has a network to download from.
    pub(super) is_online: bool,
}

impl Scratch {
    pub(super) fn new(parent: &Path, is_online: bool) -> io::Result<Self> {
        let private = fs::Permissions::from_mode(0o700);
        let root = tempfile::Builder::new().prefix("agent-sandbox-").permissions(private).tempdir_in(parent)?.keep();
        let [temp_folder, home_folder, shared_memory] = ["tmp", "home", "shm"].map(|name| root.join(name));
        let scratch = Self { root, temp_folder, home_folder, shared_memory, home: OnceLock::new(), is_online };
        scratch.writable().into_iter().try_for_each(fs::create_dir)?;
        Ok(scratch)
    }

    pub(super) fn writable(&self) -> [&PathBuf; 3] {
        [&self.temp_folder, &self.home_folder, &self.shared_memory]
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        remove(&self.root);
    }
}

/// Removes a tree, also one with read-only folders such as Go's module cache has.
pub(super) fn remove(root: &Path) {
    if fs::remove_dir_all(root).is_ok() {
        return;
    }
    let mut pending = vec![root.to_owned()];
    while let Some(folder) = pending.pop() {
        // The removal below reports what this leaves locked.
        let _ = super::git::unlock(&folder);
        let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        pending.extend(folders.map(|entry| entry.path()));
    }
    if let Err(error) = fs::remove_dir_all(root)
        && error.kind() != io::ErrorKind::NotFound
    {
        tracing::debug!(%error, "the sandbox's temporary folder was not removed");
    }
}
