//! Reads a transcript, whoever wrote it.

use std::{fs::File, path::Path, path::PathBuf};

use agent_core::{Entry, History, Id, Record, journal::Repair, off_thread};
use memchr::memmem::Finder;

use crate::{
    Damage, Error, FORMAT_VERSION,
    decode::{ReadReport, decode},
    disk::open_to_read,
    foreign::import,
    lines::{Envelope, Lines},
    names::id_of_file,
};

const LINE_START: &[u8] = br#"{"type":""#;

/// Takes a session's records one at a time, on a thread that may block.
pub trait Sink: Send + 'static {
    /// Takes the next record.
    fn accept(&mut self, record: Record);
}

impl Sink for History {
    fn accept(&mut self, record: Record) {
        self.apply(&record);
    }
}

impl Sink for Vec<Record> {
    fn accept(&mut self, record: Record) {
        self.push(record);
    }
}

impl<F: FnMut(Record) + Send + 'static> Sink for F {
    fn accept(&mut self, record: Record) {
        self(record);
    }
}

/// A session that was read and left as it is.
#[derive(Debug)]
#[non_exhaustive]
pub struct Transcript<S> {
    /// The session's id.
    pub id: Id,
    /// The sink, which has received the session's records.
    pub records: S,
    /// The lines that could not be read.
    pub damage: Option<Damage>,
}

/// Reads a session into `sink` without locking or changing it. With `up_to`, that message's record is the last.
///
/// If a lost record has left thinking that the API would reject, a repair that drops it follows the others.
pub async fn read<S: Sink>(path: impl Into<PathBuf>, up_to: Option<Id>, mut sink: S) -> Result<Transcript<S>, Error> {
    let path = path.into();
    off_thread(move || {
        let file = open_to_read(&path)?;
        let scan = FileScan::of(&file, &path)?;
        let (report, repair) = scan.read(&file, &path, up_to, &mut |record| sink.accept(record))?;
        repair.into_iter().for_each(|record| sink.accept(record));
        Ok(Transcript { id: scan.session, records: sink, damage: report.damage })
    })
    .await
}

/// The result of a first pass over a file, which decides how its records are decoded.
pub(crate) struct FileScan {
    pub(crate) session: Id,
    /// Whether another program wrote any of its messages.
    pub(crate) is_foreign: bool,
}

impl FileScan {
    pub(crate) fn of(file: &File, path: &Path) -> Result<Self, Error> {
        let mark = format!(r#"","agentFormat":{FORMAT_VERSION},"#);
        let mark = Finder::new(&mark);
        let mut session = id_of_file(path);
        let (mut has_native, mut is_foreign, mut has_other) = (false, false, false);
        let mut lines = Lines::of(file).map_err(Error::at(path))?;
        while let Some(line) = lines.next().map_err(Error::at(path))? {
            let start = &line.bytes[..line.bytes.len().min(48)];
            let is_marked = mark.find(start).is_some();
            has_native |= is_marked;
            if is_marked && session.is_some() {
                continue;
            }
            let Ok(envelope) = Envelope::parse(line.bytes) else {
                // A first write may have been cut before its mark.
                has_other |= !start.iter().zip(LINE_START).all(|(byte, expected)| byte == expected);
                continue;
            };
            if let Some(version) = envelope.agent_format.filter(|version| *version > FORMAT_VERSION) {
                return Err(Error::NewerFormat { path: path.to_path_buf(), version });
            }
            session = session.or_else(|| envelope.session_id.as_ref()?.parse().ok());
            has_native |= envelope.is_native();
            has_other |= !envelope.is_native();
            is_foreign |= !envelope.is_native() && envelope.is_message();
        }
        if has_other && !has_native && !is_foreign {
            return Err(Error::NotASession(path.to_path_buf()));
        }
        Ok(Self { session: session.unwrap_or_else(Id::random), is_foreign })
    }

    /// Gives the records to `each`. The returned record, if any, must follow them before a request is made.
    pub(crate) fn read(
        &self,
        file: &File,
        path: &Path,
        up_to: Option<Id>,
        each: &mut dyn FnMut(Record),
    ) -> Result<(ReadReport, Option<Record>), Error> {
        let read = if self.is_foreign { import } else { decode };
        let mut has_thinking = false;
        let report = read(file, path, up_to, &mut |record| {
            has_thinking = match &record.entry {
                Entry::Reply(reply) => has_thinking || reply.message.content().iter().any(|block| block.is_thinking()),
                entry => has_thinking && !starts_epoch(entry),
            };
            each(record);
        });
        let report = report.map_err(Error::at(path))?;
        // Thinking is signed over all that came before it, so the API rejects any that follows a lost message.
        let repair = (report.has_gap && has_thinking).then(|| Record::now(Entry::Repair(Repair::Thinking)));
        match up_to {
            Some(message) if !report.found_up_to => Err(Error::NoSuchMessage { path: path.to_path_buf(), message }),
            _ => Ok((report, repair)),
        }
    }
}

/// Whether earlier thinking is no longer sent after this entry, so that a lost record before it does no harm.
pub(crate) fn starts_epoch(entry: &Entry) -> bool {
    matches!(entry, Entry::Prefix(_) | Entry::Compaction(_) | Entry::Repair(_))
}
