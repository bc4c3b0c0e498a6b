//! Describes sessions from the two ends of their files.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    time::SystemTime,
};

use agent_core::{Id, Message, Money, Timestamp};

use crate::{
    Error,
    format::AgentRecord,
    lines::{Envelope, Lines, required},
    names::id_of_file,
};

/// How much of each end of a file the SDKs read for a listing.
pub(crate) const LISTING_BYTES: u64 = 64 * 1024;
/// How far the first prompt is looked for, past the system prompt, the tools and the rules.
const MAX_HEAD: u64 = 16 << 20;
const TAIL: u64 = 4 * LISTING_BYTES;
/// The record of a turn's end holds a diff, and so may begin this far from the end of the file.
const LONG_TAIL: u64 = 8 << 20;
/// Every writer of a name puts the line's `type` first.
const TYPE_BYTES: usize = 24;
const PREVIEW_CHARACTERS: usize = 200;

/// A session in a listing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SessionInfo {
    /// The session's id.
    pub id: Id,
    /// The session's file.
    pub path: PathBuf,
    /// When the file last changed.
    pub modified: Timestamp,
    /// The session's name, if it has one.
    pub name: Option<String>,
    /// The folder in which the session began.
    pub cwd: Option<PathBuf>,
    /// The first 200 characters of its first prompt, on one line and with no control character.
    pub first_prompt: Option<String>,
    /// The session's total cost; `None` if a price was unknown or the end of the file has no total.
    pub cost: Option<Money>,
    /// The `terminal_reason` of its last turn; `None` if that was killed or is still running.
    pub outcome: Option<String>,
}

/// A session's file, of which nothing has been read.
pub(crate) struct SessionFile {
    pub(crate) id: Id,
    pub(crate) path: PathBuf,
    modified: SystemTime,
    pub(crate) length: u64,
}

/// What is in a folder; nothing if there is no such folder.
pub(crate) fn entries(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    match folder.read_dir() {
        Ok(entries) => Ok(entries.flatten().map(|entry| entry.path()).collect()),
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(Vec::new()),
        Err(error) => Err(Error::at(folder)(error)),
    }
}

/// The sessions among these files, newest first.
pub(crate) fn newest_first(paths: Vec<PathBuf>) -> Vec<SessionFile> {
    let session = |path: PathBuf| {
        let id = id_of_file(&path)?;
        let file = path.metadata().ok().filter(|file| file.is_file() && file.len() > 0)?;
        Some(SessionFile { id, path, modified: file.modified().ok()?, length: file.len() })
    };
    let mut sessions: Vec<_> = paths.into_iter().filter_map(session).collect();
    sessions.sort_by_key(|found| std::cmp::Reverse((found.modified, found.id)));
    sessions
}

pub(crate) fn prompt_preview(message: &Message) -> Option<String> {
    let text = message.text();
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    let preview: String = words.flat_map(|word| word.chars().chain([' '])).take(PREVIEW_CHARACTERS).collect();
    (!preview.is_empty()).then(|| preview.trim_end().to_owned())
}

impl SessionFile {
    /// Reads the session's name without parsing any message.
    pub(crate) fn name(&self) -> Option<String> {
        let file = File::open(&self.path).ok()?;
        let last_name_from = |start: u64| {
            let (mut lines, mut name) = (Lines::within(&file, start, LISTING_BYTES).ok()?, None);
            while let Ok(Some(line)) = lines.next() {
                let start = &line.bytes[..line.bytes.len().min(TYPE_BYTES)];
                if str::from_utf8(start).is_ok_and(|start| start.contains("custom-title")) {
                    name = Envelope::parse(line.bytes).ok().and_then(|line| line.custom_title).or(name);
                }
            }
            name
        };
        self.length.checked_sub(LISTING_BYTES).and_then(last_name_from).or_else(|| last_name_from(0))
    }

    pub(crate) fn describe(self) -> SessionInfo {
        let modified = Timestamp::try_from(self.modified).unwrap_or_default();
        let mut info = SessionInfo {
            id: self.id,
            path: self.path,
            modified,
            name: None,
            cwd: None,
            first_prompt: None,
            cost: None,
            outcome: None,
        };
        // A file that cannot be read is still listed, with what is known of it.
        let _ = File::open(&info.path).and_then(|file| info.read_ends(&file, self.length));
        info
    }
}

impl SessionInfo {
    fn read_ends(&mut self, file: &File, length: u64) -> io::Result<()> {
        let mut head = Lines::within(file, 0, MAX_HEAD)?;
        while let Some(line) = head.next()?.filter(|line| line.offset < LISTING_BYTES || self.first_prompt.is_none()) {
            let Ok(line) = Envelope::parse(line.bytes) else { continue };
            if self.first_prompt.is_none() && line.kind == "user" && !line.is_meta && !line.is_compact_summary {
                self.first_prompt = required(line.message).ok().as_ref().and_then(prompt_preview);
            }
            self.cwd = self.cwd.take().or(line.cwd.map(PathBuf::from));
            self.name = line.custom_title.or(self.name.take());
        }
        if !self.read_tail(file, length, TAIL)? && length > TAIL {
            self.read_tail(file, length, LONG_TAIL)?;
        }
        Ok(())
    }

    /// Returns whether these last bytes hold a message or the end of a turn, and so tell the outcome.
    fn read_tail(&mut self, file: &File, length: u64, bytes: u64) -> io::Result<bool> {
        let (mut tail, mut tells_outcome) = (Lines::within(file, length.saturating_sub(bytes), bytes)?, false);
        while let Some(line) = tail.next()? {
            let Ok(line) = Envelope::parse(line.bytes) else { continue };
            if line.subtype.as_deref() == Some("agent_turn_end")
                && let Ok(AgentRecord::TurnEnd { end, .. }) = required(line.agent_record)
            {
                (self.outcome, tells_outcome) = (Some(end.reason), true);
            } else if line.kind == "assistant" || (line.kind == "user" && !line.is_compact_summary) {
                (self.outcome, tells_outcome) = (None, true);
            }
            if line.subtype.as_deref() == Some("agent_cost")
                && let Ok(AgentRecord::Cost { cost, .. }) = required(line.agent_record)
            {
                self.cost = cost.total();
            }
            self.name = line.custom_title.or(self.name.take());
        }
        Ok(tells_outcome)
    }
}
