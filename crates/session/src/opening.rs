//! Going on with a session, in its own file or in a copy.

use std::{
    fs::File,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use agent_core::Id;

use crate::{
    Damage, Error, SessionJournal, Sink, Store,
    disk::{open_locked, open_to_read},
    names::checked_name,
    reading::Survey,
    writer::Writer,
};

/// How many records a fork copies with each write.
const COPY_BATCH: usize = 64;

/// A session that is ready to go on.
#[derive(Debug)]
#[non_exhaustive]
pub struct Opened<S> {
    /// Takes its further records.
    pub journal: SessionJournal,
    /// The sink, which has had its records so far.
    pub records: S,
    /// How it came to be open.
    pub start: Start,
    /// What could not be read.
    pub damage: Option<Damage>,
}

/// How a session came to be open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// It has no records yet.
    New,
    /// It goes on in its own file.
    Resumed,
    /// It goes on as a copy, under a new id.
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
    /// Goes on with the session in this file. One that is read-only, or that another program wrote, is forked.
    pub async fn resume<S: Sink>(&self, path: impl Into<PathBuf>, sink: S) -> Result<Opened<S>, Error> {
        let path = path.into();
        self.blocking(move |store| store.resume_file(&path, sink)).await
    }

    /// Copies a session into this store and goes on with the copy. The original may be in use.
    pub async fn fork<S: Sink>(&self, path: impl Into<PathBuf>, fork: Fork, sink: S) -> Result<Opened<S>, Error> {
        let path = path.into();
        self.blocking(move |store| store.fork_file(&path, fork, sink)).await
    }

    /// Resumes the session of this name or id, or starts it. Of runs that race for it, one gets it and the rest
    /// get [`Error::Locked`]; for that, its file is made at once.
    pub async fn open_named<S: Sink>(&self, name: &str, sink: S) -> Result<Opened<S>, Error> {
        let name = checked_name(name)?;
        self.blocking(move |store| {
            let id = store.id_for(&name);
            let own = store.file_of(id);
            let path = store.by_id_or_name(&name)?.unwrap_or_else(|| own.clone());
            let file = open_locked(&path)?;
            let survey = Survey::of(&file, &path)?;
            let is_id = name.parse::<Id>().is_ok();
            let (mut writer, opened) = if survey.is_foreign {
                // The copy takes the name's id, so that the next run finds it first.
                let id = (!is_id && path != own).then_some(id);
                store.copy(&path, Fork { id, up_to: None }, sink)?
            } else {
                store.continue_in(file, &path, &survey, sink)?
            };
            if !is_id {
                writer.rename(name)?;
            }
            Ok(opened.with(store.journal(writer)))
        })
        .await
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
        let survey = Survey::of(&file, path)?;
        if survey.is_foreign {
            drop(file);
            return self.fork_file(path, Fork::default(), sink);
        }
        let (writer, past) = self.continue_in(file, path, &survey, sink)?;
        Ok(past.with(self.journal(writer)))
    }

    fn fork_file<S: Sink>(&self, path: &Path, fork: Fork, sink: S) -> Result<Opened<S>, Error> {
        let (writer, past) = self.copy(path, fork, sink)?;
        Ok(past.with(self.journal(writer)))
    }

    fn continue_in<S: Sink>(
        &self,
        file: File,
        path: &Path,
        survey: &Survey,
        mut sink: S,
    ) -> Result<(Writer, Past<S>), Error> {
        let mut writer = self.writer(survey.session);
        let mut start = Start::New;
        let (findings, repair) = survey.read(&file, path, None, &mut |record| {
            start = Start::Resumed;
            writer.chain.take_in(&record);
            sink.accept(record);
        })?;
        writer.chain.last = findings.last;
        writer.name = findings.name.map(|(name, at)| (name, Some(at)));
        (writer.path, writer.file) = (path.to_path_buf(), Some(file));
        if let Some(repair) = repair {
            writer.append(std::slice::from_ref(&repair))?;
            sink.accept(repair);
        }
        Ok((writer, Past { records: sink, start, damage: findings.damage }))
    }

    fn copy<S: Sink>(&self, path: &Path, fork: Fork, mut sink: S) -> Result<(Writer, Past<S>), Error> {
        let source = open_to_read(path)?;
        let survey = Survey::of(&source, path)?;
        let mut writer = fork.id.map_or_else(|| Ok(self.writer(Id::random())), |id| self.unused(id))?;
        let (mut batch, mut written) = (Vec::new(), Ok(()));
        let read = survey.read(&source, path, fork.up_to, &mut |record| {
            batch.push(record);
            if batch.len() == COPY_BATCH {
                if written.is_ok() {
                    written = writer.append(&batch);
                }
                batch.drain(..).for_each(|record| sink.accept(record));
            }
        });
        let copied = written.and(read).and_then(|(findings, repair)| {
            batch.extend(repair);
            writer.append(&batch).map(|()| findings)
        });
        match copied {
            Ok(findings) => {
                batch.into_iter().for_each(|record| sink.accept(record));
                Ok((writer, Past { records: sink, start: Start::Forked, damage: findings.damage }))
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

/// An [`Opened`] whose writer is still being set up.
struct Past<S> {
    records: S,
    start: Start,
    damage: Option<Damage>,
}

impl<S> Past<S> {
    fn with(self, journal: SessionJournal) -> Opened<S> {
        Opened { journal, records: self.records, start: self.start, damage: self.damage }
    }
}
