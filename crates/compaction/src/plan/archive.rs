//! The text of what a plan removes, and the line numbers by which the model finds each piece again.

use std::{fmt, path::Path};

use agent_core::{Block, ToolUse};
use serde_json::Value;

pub(super) struct Archive<'a> {
    pub(super) path: Option<&'a Path>,
    text: String,
    lines: usize,
}

/// The first and last line of a piece.
#[derive(Clone, Copy)]
pub(super) struct Lines(usize, usize);

impl fmt::Display for Lines {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}", self.0, self.1)
    }
}

impl<'a> Archive<'a> {
    pub(super) fn new(path: Option<&'a Path>) -> Self {
        Self { path, text: String::new(), lines: 0 }
    }

    /// Adds a piece under a one-line title, and returns its lines. `None` if the archive will not be saved.
    pub(super) fn add(&mut self, title: &str, body: &str) -> Option<Lines> {
        self.path?;
        self.text.extend(["## ", title, "\n", body, "\n"]);
        let first = self.lines + 1;
        self.lines += 2 + body.matches('\n').count();
        Some(Lines(first, self.lines))
    }

    /// Adds a piece, and gives the sentence that says where it is.
    pub(super) fn location_note(&mut self, title: &str, body: &str) -> String {
        match self.add(title, body).zip(self.path) {
            Some((lines, path)) => format!("See lines {lines} of {}.", path.display()),
            None => "It was not saved.".to_owned(),
        }
    }

    /// The most tokens that a pointer into the archive takes, with the words and framing around it.
    pub(super) fn pointer_tokens(&self) -> u64 {
        50 + agent_core::message::estimate_tokens(self.path.map_or(0, |path| path.to_string_lossy().len()))
    }

    pub(super) fn into_text(self) -> String {
        self.text
    }
}

/// The text of some blocks. Tool calls and results are left to the caller, which pairs them.
pub(super) fn to_text(blocks: &[Block]) -> String {
    let texts = blocks.iter().filter_map(|block| match block {
        Block::Text(block) => Some(block.text.clone()),
        Block::Image(_) | Block::Document(_) => Some("[an image or document, not saved]".to_owned()),
        Block::Other(value) => Some(value.to_string()),
        _ => None,
    });
    texts.collect::<Vec<_>>().join("\n")
}

/// A call's arguments by name, with strings as they are, not escaped.
pub(super) fn arguments(call: &ToolUse) -> impl Iterator<Item = (&str, String)> {
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    call.input.as_object().into_iter().flatten().map(move |(name, value)| (name.as_str(), plain(value)))
}
