//! The `Compactor` trait, which keeps a conversation inside the context window.

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{
    History, Id, Item, Message, Model, ModelError, ModelFacts, Observer, Request, ToolOutput, ToolUse, WorkState,
};

/// Keeps a conversation inside the context window.
#[async_trait]
pub trait Compactor: Send + Sync {
    /// Cuts a tool's output before it enters history, to the compactor's own limit or to `room` tokens if that is less.
    async fn cap_output(&self, call: &ToolUse, output: ToolOutput, room: u64) -> ToolOutput;

    /// Whether to compact before the next request. It is called every round, so it must be quick and do no I/O.
    fn should_compact(&self, pressure: &ContextPressure<'_>) -> CompactionDecision;

    /// Plans a smaller history. `None` keeps the current one, because compaction is neither needed nor worth its cost.
    async fn compact(
        &self,
        job: CompactionJob,
        model: &dyn Model,
        observer: &dyn Observer,
    ) -> Result<Option<CompactedHistory>, ShrinkError>;
}

/// How much of the context window a conversation fills.
#[derive(Clone, Copy, Debug, derive_more::Constructor)]
#[non_exhaustive]
pub struct ContextPressure<'a> {
    /// The size of the next request, in tokens.
    pub tokens: u64,
    /// The usable window: the tokens that a conversation may fill.
    pub window: u64,
    /// The limits and prices of the model that gets the next request.
    pub facts: &'a ModelFacts,
    /// The messages in history.
    pub items: &'a [Item],
}

/// A [`Compactor`]'s answer to a [`ContextPressure`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CompactionDecision {
    /// Send the request as it is.
    NotNeeded,
    /// Compact history before the request.
    Compact(CompactionTrigger),
    /// The window is full, and automatic compaction is off.
    WindowFull,
}

/// Why history is compacted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CompactionTrigger {
    /// The caller asked for it, as with `/compact`. The compactor always writes a summary.
    Manual,
    /// The window is filling up.
    Pressure,
    /// The cache reads that a compaction saves will repay its cost.
    Economy,
    /// The API rejected the prompt as too long. The compactor drops content without calling a model.
    TooLong,
    /// The API rejected the prompt a second time. The compactor writes a summary, or drops more if that fails.
    StillTooLong,
    /// The budget cannot pay for the next request. The compactor drops content without calling a model.
    Budget,
}

/// The input of [`Compactor::compact`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CompactionJob {
    /// Why history is compacted.
    pub trigger: CompactionTrigger,
    /// What the caller wants the summary to concentrate on.
    pub focus: Option<String>,
    /// The messages in history. Every tool call among them has its result.
    pub items: Arc<Vec<Item>>,
    /// The request that would be sent now. A request for a summary extends it, and so hits the prompt cache.
    pub request: Request,
    /// The usable window: the tokens that a conversation may fill.
    pub window: u64,
    /// The limits and prices of the conversation's model.
    pub facts: Arc<ModelFacts>,
    /// The work state, for the files changed and the task list.
    pub state: Arc<WorkState>,
}

impl CompactionJob {
    /// A job with no focus. `request` must have been made from `history`.
    pub fn new(
        trigger: CompactionTrigger,
        history: &History,
        request: Request,
        window: u64,
        facts: Arc<ModelFacts>,
    ) -> Self {
        let (items, state) = (history.items().clone(), history.state().clone());
        Self { trigger, focus: None, items, request, window, facts, state }
    }
}

/// The outcome of a compaction: a smaller history, given as references into the old one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, derive_more::Constructor)]
#[non_exhaustive]
pub struct CompactedHistory {
    /// Why history was compacted.
    pub trigger: CompactionTrigger,
    /// The request's size before the compaction.
    pub pre_tokens: u64,
    /// The request's estimated size after the compaction.
    pub post_tokens: u64,
    /// The new history, in order. An item that is not listed is dropped.
    pub parts: Vec<CompactedItem>,
}

/// One message of a [`CompactedHistory`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CompactedItem {
    /// Keeps the item with this id, without its thinking blocks.
    Keep(Id),
    /// Keeps the item with this id, with this message as its content.
    Replace(Id, Message),
    /// A new user message that stands for what was dropped. At index `n`, its id is the record's `of_block(n + 1)`.
    Digest(Message),
}

/// Why history could not be compacted.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum ShrinkError {
    /// The content that is never dropped exceeds the window by itself.
    #[error("the instructions, rules and tools alone take about {needed} tokens, and the usable window is {window}")]
    CannotFit {
        /// The tokens of the content that is never dropped.
        needed: u64,
        /// The usable window, in tokens.
        window: u64,
    },
    /// The request for a summary failed.
    #[error("no summary was written: {0}")]
    Summary(ModelError),
}
