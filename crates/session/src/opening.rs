//! Resumes a session in its own file, or forks it.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
};

use agent_core::Id;

use crate::{
    Damage, Error, SessionJournal, Sink, Store,
    disk::{open_locked, open_to_read},
    names::checked_name,
    reading::FileScan,
};

/// How many records a fork copies with each write.
const COPY_BATCH: usize = 64;

/// A session that is open for appending.
#[derive(Debug)]
#[non_exhaustive]
pub struct Opened<S> {
    /// The journal for the session's further records.
    pub journal: SessionJournal,
    /// The sink, which has received the session's records so far.
    pub records: S,
    /// Whether the session is new, resumed or forked.
    pub start: Start,
    /// The lines that could not be read.
    pub damage: Option<Damage>,
}

/// How a session was opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// The session has no records yet.
    New,
    /// The session continues in its own file.
    Resumed,
    /// The session continues as a copy, under a new id.
    Forked,
}

/// What to make a fork of. The default is the whole session, under a random id.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fork {
    /// The fork's id, which must be unused.
    pub id: Option<Id>,
    /// The uuid of the last message to copy. Any block of one of our replies stands for the whole reply.
    pub up_to: Option<Id>,
}

impl Store {
    /// Resumes the session in this file. One that is read-only, or that another program wrote, is forked.
    pub async fn resume<S: Sink>(&self, path: impl Into<PathBuf>, sink: S) -> Result<Opened<S>, Error> {
        let path = path.into();
        self.blocking(move |store| store.resume_file(&path, sink)).await
    }

    /// Copies a session into this store and opens the copy. The original may be in use.
    pub async fn fork<S: Sink>(&self, path: impl Into<PathBuf>, fork: Fork, sink: S) -> Result<Opened<S>, Error> {
        let path = path.into();
        self.blocking(move |store| store.fork_file(&path, fork, sink)).await
    }

    /// Resumes the session of this name or id, or starts it. Of runs that race for it, one gets it and the rest
    /// get [`Error::Locked`]; for that, its file is made at once.
    pub async fn open_named<S: Sink>(&self, name: &str, sink: S) -> Result<Opened<S>, Error> {
        let name = checked_name(name)?;
        let (is_id, id, query) = (name.parse::<Id>().is_ok(), self.id_for(&name), name.clone());
        let opening = self.blocking(move |store| {
            let own = store.file_of(id);
            let path = store.by_id_or_name(&query)?.unwrap_or_else(|| own.clone());
            let file = open_locked(&path)?;
            let scan = FileScan::of(&file, &path)?;
            if !scan.is_foreign {
                return store.continue_in(file, &path, &scan, sink);
            }
            // The copy takes the name's id, so that the next run finds it first.
            store.fork_file(&path, Fork { id: (!is_id && path != own).then_some(id), up_to: None }, sink)
        });
        let opened = opening.await?;
        if !is_id {
            opened.journal.set_name(&name).await?;
        }
        Ok(opened)
    }

    fn resume_file<S: Sink>(&self, path: &Path, sink: S) -> Result<Opened<S>, Error> {
        open_to_read(path)?;
        let file = match open_locked(path) {
            Err(Error::Io { cause, .. })
                if matches!(cause.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem) =>
            {
                return self.fork_file(path, Fork::default(), sink);
            }
            opened => opened?,
        };
        let scan = FileScan::of(&file, path)?;
        if scan.is_foreign {
            drop(file);
            return self.fork_file(path, Fork::default(), sink);
        }
        self.continue_in(file, path, &scan, sink)
    }

    fn continue_in<S: Sink>(
        &self,
        file: agent_core::FileLock,
        path: &Path,
        scan: &FileScan,
        mut sink: S,
    ) -> Result<Opened<S>, Error> {
        let mut writer = self.writer(scan.session);
        let mut start = Start::New;
        let (report, repair) = scan.read(&file, path, None, &mut |record| {
            start = Start::Resumed;
            writer.chain.track(&record);
            sink.accept(record);
        })?;
        writer.chain.last = report.last;
        writer.name = report.name.map(|(name, at)| (name, Some(at)));
        (writer.path, writer.file) = (path.to_path_buf(), Some(file));
        if let Some(repair) = repair {
            writer.append(std::slice::from_ref(&repair))?;
            sink.accept(repair);
        }
        Ok(Opened { journal: self.journal(writer), records: sink, start, damage: report.damage })
    }

    fn fork_file<S: Sink>(&self, path: &Path, fork: Fork, mut sink: S) -> Result<Opened<S>, Error> {
        let source = open_to_read(path)?;
        let scan = FileScan::of(&source, path)?;
        let mut writer = fork.id.map_or_else(|| Ok(self.writer(Id::random())), |id| self.writer_if_unused(id))?;
        let (mut batch, mut written) = (Vec::new(), Ok(()));
        let read = scan.read(&source, path, fork.up_to, &mut |record| {
            batch.push(record);
            if batch.len() == COPY_BATCH {
                if written.is_ok() {
                    written = writer.append(&batch);
                }
                batch.drain(..).for_each(|record| sink.accept(record));
            }
        });
        let copied = written.and(read).and_then(|(report, repair)| {
            batch.extend(repair);
            writer.append(&batch).map(|()| report)
        });
        match copied {
            Ok(report) => {
                batch.into_iter().for_each(|record| sink.accept(record));
                Ok(Opened { journal: self.journal(writer), records: sink, start: Start::Forked, damage: report.damage })
            }
            Err(error) => {
                // Half a copy would be taken for the newest session. The file is ours only if we hold it.
                if writer.file.is_some() {
                    let _ = std::fs::remove_file(&writer.path);
                }
                Err(error)
            }
        }
    }
}
