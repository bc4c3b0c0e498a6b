//! Messages and their content blocks.

mod block;

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

pub use block::{
    Block, ExtraFields, Media, Text, Thinking, ToolResult, ToolUse, deserialize_content, estimate_bytes,
    estimate_tokens, text_of,
};

/// The author of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// The caller, or the engine on its behalf.
    User,
    /// The model.
    Assistant,
}

/// An immutable message. Clones share its content, and its JSON and size, which are computed once.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Message(Arc<MessageData>);

#[derive(Debug, Serialize, Deserialize)]
struct MessageData {
    role: Role,
    #[serde(deserialize_with = "deserialize_content")]
    content: Vec<Block>,
    #[serde(skip)]
    json: OnceLock<String>,
    #[serde(skip)]
    tokens: OnceLock<u64>,
}

impl Message {
    /// A message of these blocks.
    pub fn new(role: Role, content: Vec<Block>) -> Self {
        Self(Arc::new(MessageData { role, content, json: OnceLock::new(), tokens: OnceLock::new() }))
    }

    /// A user message of one text block.
    pub fn user(text: impl Into<String>) -> Self {
        Self::new(Role::User, vec![Block::text(text)])
    }

    /// The message's author.
    pub fn role(&self) -> Role {
        self.0.role
    }

    /// The message's blocks.
    pub fn content(&self) -> &[Block] {
        &self.0.content
    }

    /// The blocks as a compact JSON array.
    pub fn content_json(&self) -> &str {
        self.0.json.get_or_init(|| serde_json::to_string(self.content()).expect("blocks have only string keys"))
    }

    /// Estimates the message's size in tokens.
    pub fn estimated_tokens(&self) -> u64 {
        *self.0.tokens.get_or_init(|| self.content().iter().map(Block::estimated_tokens).sum())
    }

    /// The text of the text blocks, joined by line breaks.
    pub fn text(&self) -> String {
        text_of(self.content())
    }

    /// The tool calls, in order.
    pub fn tool_uses(&self) -> impl Iterator<Item = &ToolUse> {
        self.content().iter().filter_map(|block| match block {
            Block::ToolUse(call) => Some(call),
            _ => None,
        })
    }

    /// The tool results, in order.
    pub fn tool_results(&self) -> impl Iterator<Item = &ToolResult> {
        self.content().iter().filter_map(|block| match block {
            Block::ToolResult(result) => Some(result),
            _ => None,
        })
    }

    /// A message of only the blocks that `keep` accepts. It shares this one's content if that is all of them.
    #[must_use]
    pub fn retaining(&self, keep: impl Fn(&Block) -> bool) -> Self {
        if self.content().iter().all(&keep) {
            return self.clone();
        }
        Self::new(self.role(), self.content().iter().filter(|block| keep(block)).cloned().collect())
    }
}

impl PartialEq for Message {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || (self.role() == other.role() && self.content() == other.content())
    }
}
