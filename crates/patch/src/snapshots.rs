use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use agent_core::{Id, Secrets, off_thread, turn::NextWriter};
use agent_process::Launcher;
use parking_lot::Mutex;

use crate::{
    Error,
    diff::Diff,
    git::GitRunner,
    outcome::write_patch,
    record::{Change, Recorded},
    repo_path::RepoPath,
    tracked_tree::{Options, TrackedTree},
    version::same,
};

type Changes = BTreeMap<RepoPath, Change>;

/// In-memory snapshots of the repository that holds a folder, or of the folder itself if none does.
#[derive(Debug)]
pub struct Snapshots(Arc<Mutex<SnapshotStore>>);

#[derive(Debug)]
struct SnapshotStore {
    tracked: TrackedTree,
    /// The snapshots by id, each as its difference from the starting tree.
    snapshots: BTreeMap<String, Changes>,
}

impl Snapshots {
    /// Starts tracking `folder`, with temporary files in the folder `private`. All paths must be absolute.
    pub async fn open(folder: &Path, private: &Path, excluded: &[PathBuf], launcher: Launcher) -> Result<Self, Error> {
        let options = Options {
            runner: GitRunner { launcher, temp: private.to_owned() },
            filter_runner: None,
            trusts_filters: false,
            excluded: excluded.iter().cloned().chain([private.to_owned()]).collect(),
            secrets: Secrets::default(),
            wants_patch: true,
            old_snapshots: None,
        };
        let folder = folder.to_owned();
        let tracked = off_thread(move || TrackedTree::open(&folder, &options, &Recorded::default())).await?;
        Ok(Self(Arc::new(Mutex::new(SnapshotStore { tracked, snapshots: BTreeMap::new() }))))
    }

    /// Takes a snapshot and returns its id. Two snapshots of the same tree have the same id.
    pub async fn take(&self) -> Result<String, Error> {
        self.with(|SnapshotStore { tracked, snapshots }| {
            tracked.checkpoint(NextWriter::Nobody)?;
            tracked.unsaved = Default::default();
            let changes = tracked.changes();
            let known = snapshots.iter().find(|(_, earlier)| **earlier == changes).map(|(id, _)| id.clone());
            let id = known.unwrap_or_else(|| Id::random().to_string());
            snapshots.insert(id.clone(), changes);
            Ok(id)
        })
        .await
    }

    /// Whether a snapshot has this id.
    pub async fn has(&self, snapshot: &str) -> bool {
        let snapshot = snapshot.to_owned();
        self.with(move |store| store.snapshots.contains_key(&snapshot)).await
    }

    /// The files that differ between two snapshots.
    pub async fn files(&self, from: &str, to: &str) -> Result<Vec<PathBuf>, Error> {
        self.between(from, to, |tracked, changes| Ok(changes.keys().map(|name| tracked.tree.path(name)).collect()))
            .await
    }

    /// The difference for people to read: binary files by name only, and no more than `max_bytes` of whole lines.
    pub async fn text(&self, from: &str, to: &str, max_bytes: usize) -> Result<String, Error> {
        self.between(from, to, move |tracked, changes| Diff::new(tracked, changes)?.text(max_bytes)).await
    }

    /// Replaces `file` with the whole difference, of 128 MiB at most, for `git apply` at the top of the repository.
    /// No link may lead to the file's folder, and a link in the file's place is replaced, not followed.
    pub async fn write_patch(&self, from: &str, to: &str, file: &Path) -> Result<(), Error> {
        let file = file.to_owned();
        let write = move |tracked: &TrackedTree, changes: &Changes| {
            write_patch(&file, &tracked.patch(changes, Some(&mut Diff::new(tracked, changes)?), false)?)
        };
        self.between(from, to, write).await
    }

    async fn between<T: Send + 'static>(
        &self,
        from: &str,
        to: &str,
        use_changes: impl FnOnce(&TrackedTree, &Changes) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let ids = [from.to_owned(), to.to_owned()];
        self.with(move |SnapshotStore { tracked, snapshots }| {
            let [from, to] = ids.map(|id| snapshots.get(&id).ok_or(Error::UnknownSnapshot(id)));
            let (from, to) = (from?, to?);
            let changes = from.iter().chain(to).filter_map(|(name, either)| {
                let [base, now] = [from, to].map(|side| side.get(name).map_or(&either.base, |own| &own.now).clone());
                let differs = base != now && !same(base.as_ref(), now.as_ref());
                differs.then(|| (name.clone(), Change { base, now, ..Change::default() }))
            });
            use_changes(tracked, &changes.collect())
        })
        .await
    }

    async fn with<T: Send + 'static>(&self, step: impl FnOnce(&mut SnapshotStore) -> T + Send + 'static) -> T {
        let store = self.0.clone();
        off_thread(move || step(&mut store.lock())).await
    }
}
