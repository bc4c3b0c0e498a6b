//! The `Compactor` trait, which keeps a conversation inside the context window.

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{
    History, Id, Item, Message, Model, ModelError, ModelFacts, Observer, Request, ToolOutput, ToolUse, WorkState,
};

/// Keeps a conversation inside its window.
#[async_trait]
pub trait Compactor: Send + Sync {
    /// Caps one result before it enters history, to its own limit or to `room` tokens if that is less.
    async fn admit(&self, call: &ToolUse, output: ToolOutput, room: u64) -> ToolOutput;

    /// Whether history should shrink before the next request. Asked every round, so it is quick and does no I/O.
    fn due(&self, gauge: &ContextPressure<'_>) -> CompactionDecision;

    /// Works out a smaller history. `None` means to go on with this one: shrinking is not needed and would not pay.
    async fn compact(
        &self,
        job: CompactionJob,
        model: &dyn Model,
        observer: &dyn Observer,
    ) -> Result<Option<CompactedHistory>, ShrinkError>;
}

/// The part of a window that a conversation may fill: all but a tenth.
pub fn usable_window(context_window: u64) -> u64 {
    context_window - context_window / 10
}

/// How full a conversation is.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ContextPressure<'a> {
    /// The size of the next request.
    pub tokens: u64,
    /// The usable window.
    pub window: u64,
    /// The model that will be asked.
    pub facts: &'a ModelFacts,
    /// The messages.
    pub items: &'a [Item],
}

impl<'a> ContextPressure<'a> {
    /// A reading of so many tokens in this window.
    pub fn new(tokens: u64, window: u64, facts: &'a ModelFacts, items: &'a [Item]) -> Self {
        Self { tokens, window, facts, items }
    }
}

/// A [`Compactor`]'s answer to a [`ContextPressure`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CompactionDecision {
    /// Send the request.
    NotNeeded,
    /// Shrink first.
    Compact(CompactionTrigger),
    /// The window is full, and automatic compaction is off.
    WindowFull,
}

/// Why history shrinks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CompactionTrigger {
    /// The caller asked. Always summarises.
    Manual,
    /// The window is filling up.
    Pressure,
    /// The cache reads saved will repay the rewrite.
    Economy,
    /// The API said that the prompt is too long. Needs no model.
    TooLong,
    /// It said so again. Summarises, or collapses if that fails.
    StillTooLong,
}

/// All that a [`Compactor`] needs to shrink a history.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CompactionJob {
    /// Why.
    pub trigger: CompactionTrigger,
    /// What the caller wants a summary to dwell on.
    pub focus: Option<String>,
    /// The messages. No call is open.
    pub items: Arc<Vec<Item>>,
    /// The request that would be sent now. A summary extends it, and so reads from the cache.
    pub request: Request,
    /// The usable window.
    pub window: u64,
    /// The model that is asked.
    pub facts: Arc<ModelFacts>,
    /// The files changed and the task list.
    pub state: Arc<WorkState>,
}

impl CompactionJob {
    /// A job on this history, of which `request` was made, with no focus.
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

/// A smaller history, told in terms of the one before it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CompactedHistory {
    /// Why it was made.
    pub trigger: CompactionTrigger,
    /// The size before.
    pub pre_tokens: u64,
    /// A guess at the size after.
    pub post_tokens: u64,
    /// The new history, in order. What is not named here is dropped.
    pub parts: Vec<CompactedItem>,
}

impl CompactedHistory {
    /// A history of these parts.
    pub fn new(trigger: CompactionTrigger, pre_tokens: u64, post_tokens: u64, parts: Vec<CompactedItem>) -> Self {
        Self { trigger, pre_tokens, post_tokens, parts }
    }
}

/// One message of a [`CompactedHistory`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CompactedItem {
    /// This item, less its thinking.
    Keep(Id),
    /// This item with other content.
    Replace(Id, Message),
    /// A new user message that stands for what was dropped. At index `n`, its id is the record's `of_block(n + 1)`.
    Digest(Message),
}

/// Why history could not shrink.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum ShrinkError {
    /// What is always kept is too large by itself.
    #[error("the instructions, rules and tools alone take about {needed} tokens, and the usable window is {window}")]
    CannotFit {
        /// The size of what is always kept.
        needed: u64,
        /// The usable window.
        window: u64,
    },
    /// A summary was asked for and not given.
    #[error("no summary was written: {0}")]
    Summary(ModelError),
}
