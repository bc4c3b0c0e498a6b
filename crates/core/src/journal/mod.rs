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
    /// Appends records, which must survive a crash of the process once this returns. After an error none of them counts
    /// as stored, and the next call includes them again.
    async fn append(&self, records: &[Record]) -> io::Result<()>;

    /// Makes all records survive a crash of the machine, as `fsync` does.
    async fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    /// Closes this conversation and starts an empty one. The default refuses, and so fails `/clear`.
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
    /// The folder that holds the saved outputs. It need not exist before the first file does.
    fn folder(&self) -> &Path;

    /// Where the file with this name is or would be. Any name gives a path directly inside the folder.
    fn path_for(&self, name: &str) -> PathBuf;

    /// Creates the file with this name, empty, for a writer that adds at most `max_bytes`.
    async fn create(&self, name: &str, max_bytes: u64) -> io::Result<File>;

    /// Writes the file with this name, and returns its path.
    async fn save(&self, name: &str, text: String) -> io::Result<PathBuf>;
}

/// One entry of the journal, with its id and time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, derive_more::Constructor)]
#[non_exhaustive]
pub struct Record {
    /// The record's id, which the event that reports it shares.
    pub id: Id,
    /// When the record was made.
    pub at: Timestamp,
    /// The record's content.
    pub entry: Entry,
}

impl Record {
    /// A record with a new id and the current time.
    pub fn now(entry: Entry) -> Self {
        Self { id: Id::random(), at: Timestamp::now(), entry }
    }
}

/// The content of a [`Record`]. An entry that changes earlier content starts an *epoch*, which drops all thinking.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(clippy::large_enum_variant, reason = "about half of all entries are replies, so a box would save little")]
pub enum Entry {
    /// The system prompt and tools of the requests from now on. Starts an epoch.
    Prefix(Arc<Prefix>),
    /// A message to the model.
    User(UserEntry),
    /// A message from the model.
    Reply(Reply),
    /// History was compacted. Starts an epoch.
    Compaction(CompactedHistory),
    /// Content that the API rejected was removed from history. Starts an epoch.
    Repair(Repair),
    /// The work state changed without a message.
    State(Vec<StateChange>),
    /// The cost totals so far.
    Cost(CostReport),
    /// A turn in which the model was called has ended.
    TurnEnd(Box<TurnEnd>),
}

/// Which content is removed from history because the API rejected it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Repair {
    /// All thinking blocks are dropped.
    Thinking,
    /// Each image and document after the last reply is replaced by a note.
    NewMedia,
    /// Every image and document is replaced by a note.
    AllMedia,
}

/// The kind of a message, which decides whether compaction may drop it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ItemKind {
    /// A prompt of the user's. Always kept.
    Prompt,
    /// The project's rules and other standing instructions. Always kept.
    Rules,
    /// A model's reply.
    Reply,
    /// Results of tool calls.
    ToolResult,
    /// A note from the engine, which may be dropped once the model has answered it.
    Note,
    /// The summary or digest that stands for history that compaction removed.
    Digest,
}

/// A message to the model, with the changes to the work state that go with it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct UserEntry {
    /// The message's kind.
    pub kind: ItemKind,
    /// The message as it is sent to the model.
    pub message: Message,
    /// Whether transcripts hide the message from people.
    pub hidden: bool,
    /// The changes to the work state that are recorded with the message.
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

    /// A prompt of the user's.
    pub fn prompt(content: Vec<Block>) -> Self {
        Self::new(ItemKind::Prompt, Message::new(Role::User, content))
    }

    /// A note from the engine to the model.
    pub fn note(text: impl Into<String>) -> Self {
        Self::new(ItemKind::Note, Message::user(text))
    }

    /// The result of one tool call.
    pub fn result(result: ToolResult) -> Self {
        Self::new(ItemKind::ToolResult, Message::new(Role::User, vec![Block::ToolResult(result)]))
    }
}
