//! A request's prompt as one run of blocks, which is how the cache, signatures and the token count see it.

use std::{fmt, slice};

use serde_json::Value;

use crate::digest::Digest;

const FRAMING_TOKENS: u64 = 3;
const IMAGE_TOKENS: u64 = 1_500;
/// A PDF page takes about 3,000 tokens and 50 KB of base64.
const DOCUMENT_BYTES_PER_TOKEN: u64 = 17;

/// The blocks of a `content` or `system` field. A bare string stands for one text block.
pub(crate) fn blocks(content: &Value) -> &[Value] {
    match content {
        Value::Array(blocks) => blocks,
        Value::Null => &[],
        single => slice::from_ref(single),
    }
}

pub(crate) fn block_type(block: &Value) -> &str {
    if block.is_string() { "text" } else { string(&block["type"]) }
}

pub(crate) fn block_text(block: &Value) -> Option<&str> {
    (block_type(block) == "text").then(|| block.as_str().unwrap_or_else(|| string(&block["text"])))
}

pub(crate) fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn is_thinking(block: &Value) -> bool {
    matches!(block_type(block), "thinking" | "redacted_thinking")
}

/// The separators U+001C to U+001F are white space to the API, though not to Unicode.
pub(crate) fn is_blank(block: &Value) -> bool {
    block_text(block).is_some_and(|text| text.chars().all(|c| c.is_whitespace() || ('\x1c'..='\x1f').contains(&c)))
}

/// The simulated size of a block or a tool.
pub(crate) fn count_tokens(block: &Value, bytes_per_token: f64) -> u64 {
    let of = |bytes: usize| (bytes as f64 / bytes_per_token).ceil() as u64;
    FRAMING_TOKENS
        + match block_type(block) {
            "text" => of(block_text(block).map_or(0, str::len)),
            "thinking" => of(string(&block["thinking"]).len()),
            "tool_use" => of(string(&block["name"]).len() + block["input"].to_string().len()),
            "tool_result" => blocks(&block["content"]).iter().map(|inner| count_tokens(inner, bytes_per_token)).sum(),
            "image" => IMAGE_TOKENS,
            "document" => IMAGE_TOKENS.max(string(&block["source"]["data"]).len() as u64 / DOCUMENT_BYTES_PER_TOKEN),
            _ => {
                let fields = block.as_object().into_iter().flatten().filter(|(key, _)| *key != "cache_control");
                of(fields.map(|(key, field)| key.len() + field.to_string().len()).sum())
            }
        }
}

/// Where a block is. Displays as the path that the API's errors start with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BlockPath {
    Tool(usize),
    System(usize),
    Message(usize, usize),
}

impl fmt::Display for BlockPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tool(index) => write!(formatter, "tools.{index}"),
            Self::System(index) => write!(formatter, "system.{index}"),
            Self::Message(message, index) => write!(formatter, "messages.{message}.content.{index}"),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Part<'a> {
    pub(crate) place: BlockPath,
    /// Empty outside the messages.
    pub(crate) role: &'a str,
    pub(crate) block: &'a Value,
    pub(crate) digest: Digest,
    pub(crate) tokens: u64,
}

#[derive(Debug)]
pub(crate) struct Prompt<'a> {
    pub(crate) body: &'a Value,
    pub(crate) parts: Vec<Part<'a>>,
}

pub(crate) fn part_digest(role: &str, block: &Value) -> Digest {
    Digest::START.text(role).block(block)
}

impl<'a> Prompt<'a> {
    pub(crate) fn new(body: &'a Value, bytes_per_token: f64) -> Self {
        let part = |place, role, block| Part {
            place,
            role,
            block,
            digest: part_digest(role, block),
            tokens: count_tokens(block, bytes_per_token),
        };
        let numbered = |content| blocks(content).iter().enumerate();
        let loaded = numbered(&body["tools"]).filter(|(_, tool)| tool["defer_loading"] != true);
        let mut parts: Vec<_> = loaded.map(|(index, tool)| part(BlockPath::Tool(index), "", tool)).collect();
        parts.extend(numbered(&body["system"]).map(|(index, block)| part(BlockPath::System(index), "", block)));
        for (number, message) in numbered(&body["messages"]) {
            let (role, content) = (string(&message["role"]), numbered(&message["content"]));
            parts.extend(content.map(|(index, block)| part(BlockPath::Message(number, index), role, block)));
        }
        Self { body, parts }
    }

    pub(crate) fn tokens(&self) -> u64 {
        self.parts.iter().map(|part| part.tokens).sum()
    }

    /// The messages as the API sees them, with neighbours of one role merged. None is empty.
    pub(crate) fn turns(&self) -> Vec<&[Part<'a>]> {
        self.parts.chunk_by(|one, next| one.role == next.role).filter(|turn| !turn[0].role.is_empty()).collect()
    }
}
