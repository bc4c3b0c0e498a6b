//! The records of a conversation, and the history and work state that they add up to.

mod history;
mod state;
mod state_recorder;

use std::{fs::File, io, path::Path, path::PathBuf, sync::Arc};

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Block, CostReport, Id, Message, Prefix, Reply, Role, ToolResult, TurnEnd, compaction::CompactedHistory};

pub use history::{History, Item};
pub use state::{FileStamp, StateChange, Todo, TodoStatus, WorkState};
pub use state_recorder::{StateRecorder, StateRequest};

/// Stores a conversation's records.
#[async_trait]
pub trait Journal: Send + Sync {
    /// Adds records. When this returns, they outlive the process. After an error none of them counts as stored, and
    /// they are given again with the next.
    async fn append(&self, records: &[Record]) -> io::Result<()>;

    /// Makes all records outlive the machine.
    async fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    /// Leaves this conversation as it is, and goes on with an empty one. The default refuses, and so fails `/clear`.
    async fn start_over(&self, _session: Id) -> io::Result<()> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "this journal holds one conversation only"))
    }

    /// The file that holds the records, if there is one.
    fn path(&self) -> Option<PathBuf> {
        None
    }
}

/// Keeps text that is too large for the conversation where the model can read it back.
#[async_trait]
pub trait OutputStore: Send + Sync {
    /// The folder that holds it all. It need not exist before the first file does.
    fn folder(&self) -> &Path;

    /// Where the file with this name is or would be. Any name gives a path directly inside the folder.
    fn path_for(&self, name: &str) -> PathBuf;

    /// Makes that file empty, for a writer that fills it with at most `max_bytes`.
    async fn create(&self, name: &str, max_bytes: u64) -> io::Result<File>;

    /// Writes a whole file, and says where it is.
    async fn save(&self, name: &str, text: String) -> io::Result<PathBuf>;
}

/// One line of the journal.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Record {
    /// Its id, which the event that reports it shares.
    pub id: Id,
    /// When it was made.
    pub at: Timestamp,
    /// What it says.
    pub entry: Entry,
}

impl Record {
    /// A record with this id and time.
    pub fn new(id: Id, at: Timestamp, entry: Entry) -> Self {
        Self { id, at, entry }
    }

    /// A record with a new id and the current time.
    pub fn now(entry: Entry) -> Self {
        Self { id: Id::random(), at: Timestamp::now(), entry }
    }
}

/// What a [`Record`] says.
#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    /// Requests begin with this from now on. Starts an epoch.
    Prefix(Arc<Prefix>),
    /// A message to the model.
    User(UserEntry),
    /// A message from the model.
    Reply(Reply),
    /// History shrank. Starts an epoch.
    Compaction(CompactedHistory),
    /// History lost something that the API rejected. Starts an epoch.
    Repair(Repair),
    /// The work state changed with no message.
    State(Vec<StateChange>),
    /// The totals so far.
    Cost(CostReport),
    /// A turn in which the model was called has ended.
    TurnEnd(Box<TurnEnd>),
}

/// What the API rejected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Repair {
    /// Thinking: all of it is dropped.
    Thinking,
    /// An image or document that came after the last reply: each of those becomes a note.
    NewMedia,
    /// An older image or document: every one becomes a note.
    AllMedia,
}

/// What a message is to the conversation, which decides whether it may be dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ItemKind {
    /// The user's own words. Always kept.
    Prompt,
    /// The project's rules and other standing instructions. Always kept.
    Rules,
    /// A model's reply.
    Reply,
    /// Results of calls.
    ToolResult,
    /// Something that the engine told the model in passing. Spent once the model has answered.
    Note,
    /// What stands for history that was removed.
    Digest,
}

/// A message to the model, with what it changed.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct UserEntry {
    /// What it is.
    pub kind: ItemKind,
    /// What is sent.
    pub message: Message,
    /// Whether transcripts hide it from people.
    pub hidden: bool,
    /// What changed along with it.
    pub changes: Vec<StateChange>,
    /// A tool's result as data, for programs; null if there is none.
    pub details: Value,
}

impl UserEntry {
    /// A message of this kind, hidden unless it is a prompt or a result.
    pub fn new(kind: ItemKind, message: Message) -> Self {
        let hidden = !matches!(kind, ItemKind::Prompt | ItemKind::ToolResult);
        Self { kind, message, hidden, changes: Vec::new(), details: Value::Null }
    }

    /// The user's words.
    pub fn prompt(content: Vec<Block>) -> Self {
        Self::new(ItemKind::Prompt, Message::new(Role::User, content))
    }

    /// A passing word from the engine.
    pub fn note(text: impl Into<String>) -> Self {
        Self::new(ItemKind::Note, Message::user(text))
    }

    /// The answer to one call.
    pub fn result(result: ToolResult) -> Self {
        Self::new(ItemKind::ToolResult, Message::new(Role::User, vec![Block::ToolResult(result)]))
    }
}
