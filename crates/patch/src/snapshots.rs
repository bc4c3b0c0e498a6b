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
    git::Runner,
    name::Name,
    outcome::write_patch,
    record::{Change, Recorded},
    version::same,
    work::{Options, Work},
};

type Changes = BTreeMap<Name, Change>;

/// Snapshots of the repository that holds a folder, or of the folder itself if none does. They last as long as this does.
#[derive(Debug)]
pub struct Snapshots(Arc<Mutex<Taken>>);

#[derive(Debug)]
struct Taken {
    work: Work,
    /// Each is the difference from the tree as it was when this was opened.
    snapshots: BTreeMap<String, Changes>,
}

impl Snapshots {
    /// Keeps its temporary files in the folder `private`. The paths must be absolute.
    pub async fn open(folder: &Path, private: &Path, left_out: &[PathBuf], launcher: Launcher) -> Result<Self, Error> {
        let options = Options {
            runner: Runner { launcher, temp: private.to_owned() },
            filter_runner: None,
            trusts_filters: false,
            left_out: left_out.iter().cloned().chain([private.to_owned()]).collect(),
            secrets: Secrets::default(),
            wants_patch: true,
            old_snapshots: None,
        };
        let folder = folder.to_owned();
        let work = off_thread(move || Work::open(&folder, &options, &Recorded::default())).await?;
        Ok(Self(Arc::new(Mutex::new(Taken { work, snapshots: BTreeMap::new() }))))
    }

    /// A snapshot of how things stand now. Two of the same tree have the same id.
    pub async fn take(&self) -> Result<String, Error> {
        self.with(|Taken { work, snapshots }| {
            work.checkpoint(NextWriter::Nobody)?;
            work.unsaved = Default::default();
            let changes = work.changes();
            let known = snapshots.iter().find(|(_, earlier)| **earlier == changes).map(|(id, _)| id.clone());
            let id = known.unwrap_or_else(|| Id::random().to_string());
            snapshots.insert(id.clone(), changes);
            Ok(id)
        })
        .await
    }

    /// Whether this is one of its snapshots.
    pub async fn has(&self, snapshot: &str) -> bool {
        let snapshot = snapshot.to_owned();
        self.with(move |taken| taken.snapshots.contains_key(&snapshot)).await
    }

    /// The files that differ between two snapshots.
    pub async fn files(&self, from: &str, to: &str) -> Result<Vec<PathBuf>, Error> {
        self.between(from, to, |work, changes| Ok(changes.keys().map(|name| work.tree.path(name)).collect())).await
    }

    /// The difference for people to read: binary files by name only, and no more than `max_bytes` of whole lines.
    pub async fn text(&self, from: &str, to: &str, max_bytes: usize) -> Result<String, Error> {
        self.between(from, to, move |work, changes| Diff::new(work, changes)?.text(max_bytes)).await
    }

    /// Replaces `file` with the whole difference, of 128 MiB at most, for `git apply` at the top of the repository.
    /// No link may lead to the file's folder, and a link in the file's place is replaced, not followed.
    pub async fn write_patch(&self, from: &str, to: &str, file: &Path) -> Result<(), Error> {
        let file = file.to_owned();
        let write = move |work: &Work, changes: &Changes| {
            write_patch(&file, &work.patch(changes, Some(&mut Diff::new(work, changes)?), false)?)
        };
        self.between(from, to, write).await
    }

    async fn between<T: Send + 'static>(
        &self,
        from: &str,
        to: &str,
        use_changes: impl FnOnce(&Work, &Changes) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let ids = [from.to_owned(), to.to_owned()];
        self.with(move |Taken { work, snapshots }| {
            let [from, to] = ids.map(|id| snapshots.get(&id).ok_or(Error::UnknownSnapshot(id)));
            let (from, to) = (from?, to?);
            let changes = from.iter().chain(to).filter_map(|(name, either)| {
                let [base, now] = [from, to].map(|side| side.get(name).map_or(&either.base, |own| &own.now).clone());
                let differs = base != now && !same(base.as_ref(), now.as_ref());
                differs.then(|| (name.clone(), Change { base, now, ..Change::default() }))
            });
            use_changes(work, &changes.collect())
        })
        .await
    }

    async fn with<T: Send + 'static>(&self, step: impl FnOnce(&mut Taken) -> T + Send + 'static) -> T {
        let taken = self.0.clone();
        off_thread(move || step(&mut taken.lock())).await
    }
}
