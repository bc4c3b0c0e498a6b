use agent_core::{Block, Id};

/// A prompt for [`QueryEngine::submit`](crate::QueryEngine::submit).
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Prompt {
    /// The prompt's blocks.
    pub content: Vec<Block>,
    /// The id under which the prompt is recorded; a new one if `None`.
    pub id: Option<Id>,
    /// Whether transcripts hide the prompt from people.
    pub hidden: bool,
    /// Whether slash commands, `@file` and `ultrathink` in the prompt are plain text.
    pub verbatim: bool,
    /// Whether the prompt only enters history, and the model is not called.
    pub store_only: bool,
}

impl From<Vec<Block>> for Prompt {
    fn from(content: Vec<Block>) -> Self {
        Self { content, ..Self::default() }
    }
}

impl From<String> for Prompt {
    fn from(text: String) -> Self {
        vec![Block::text(text)].into()
    }
}

impl From<&str> for Prompt {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}
