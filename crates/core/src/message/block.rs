use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

/// Fields that this version does not know. They are sent back to the API unchanged.
pub type ExtraFields = Map<String, Value>;

/// The tokens of an image at the size to which the API scales it.
const IMAGE_TOKENS: u64 = 1_600;
const PROVIDER_DATA: &str = "provider_data";

/// One piece of a message, in the shape of the Messages API.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Block {
    /// Text.
    Text(Text),
    /// A model's reasoning.
    Thinking(Thinking),
    /// A model's reasoning, encrypted.
    RedactedThinking(ExtraFields),
    /// A tool call for the client to run.
    ToolUse(ToolUse),
    /// The result of a tool call.
    ToolResult(ToolResult),
    /// An image.
    Image(Media),
    /// A PDF or another document.
    Document(Media),
    /// Any other block, such as a server tool's. It is sent back whole and never run.
    #[serde(untagged)]
    Other(Value),
}

/// The body of a text block.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Text {
    /// The block's text.
    pub text: String,
    /// Citations and unknown fields.
    #[serde(flatten)]
    pub extra: ExtraFields,
}

/// The body of a thinking block.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Thinking {
    /// The reasoning; often empty.
    pub thinking: String,
    /// The server's signature over the block and all before it. Empty if the server does not sign.
    #[serde(default)]
    pub signature: String,
    /// Unknown fields.
    #[serde(flatten)]
    pub extra: ExtraFields,
}

/// A call of a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolUse {
    /// The id that the call's result refers to.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// The arguments: a JSON object.
    pub input: Value,
    /// Unknown fields.
    #[serde(flatten)]
    pub extra: ExtraFields,
    /// Why the model's arguments could not be read, if so. `input` is then empty, and the call must not run.
    #[serde(skip)]
    pub input_error: Option<String>,
}

impl ToolUse {
    /// A call with these arguments.
    pub fn new(id: impl Into<String>, name: impl Into<String>, input: Value) -> Self {
        Self { id: id.into(), name: name.into(), input, extra: ExtraFields::new(), input_error: None }
    }

    /// The argument that best describes the call to people, such as its command or its file.
    pub fn subject(&self) -> Option<&str> {
        let names =
            ["command", "file_path", "notebook_path", "pattern", "url", "query", "skill", "description", "task_id"];
        names.into_iter().find_map(|name| self.input[name].as_str())
    }
}

/// The result of a tool call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolResult {
    /// The id of the tool call.
    pub tool_use_id: String,
    /// The tool's output.
    #[serde(default, serialize_with = "text_or_blocks", deserialize_with = "deserialize_content")]
    pub content: Vec<Block>,
    /// Whether the call failed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
}

impl ToolResult {
    /// A result that the API accepts whatever `content` holds: never empty or blank, and only text if it is an error.
    pub fn new(tool_use_id: impl Into<String>, mut content: Vec<Block>, is_error: bool) -> Self {
        content.retain(|block| !block.is_blank() && (!is_error || block.as_text().is_some()));
        if content.is_empty() {
            content.push(Block::text("(no output)"));
        }
        Self { tool_use_id: tool_use_id.into(), content, is_error }
    }
}

/// The body of an image or document block.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Media {
    /// The bytes or their URL, in the API's shape.
    pub source: Value,
    /// Unknown fields.
    #[serde(flatten)]
    pub extra: ExtraFields,
}

impl Media {
    /// Media whose base64 bytes are sent in the request.
    pub fn base64(media_type: &str, data: String) -> Self {
        let mut source = serde_json::json!({"type": "base64", "media_type": media_type});
        source["data"] = Value::String(data);
        Self { source, extra: ExtraFields::new() }
    }
}

impl Block {
    /// A text block.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(Text { text: text.into(), extra: ExtraFields::new() })
    }

    /// A thinking block.
    pub fn thinking(thinking: impl Into<String>, signature: impl Into<String>) -> Self {
        Self::Thinking(Thinking { thinking: thinking.into(), signature: signature.into(), extra: ExtraFields::new() })
    }

    /// The text, if this is a text block.
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(block) => Some(&block.text),
            _ => None,
        }
    }

    /// Whether this is text of nothing but white space, which the API rejects.
    pub fn is_blank(&self) -> bool {
        // The separators U+001C to U+001F are white space to the API's validator, though not to Unicode.
        self.as_text().is_some_and(|text| text.chars().all(|c| c.is_whitespace() || ('\x1c'..='\x1f').contains(&c)))
    }

    /// Whether this is reasoning, readable or not.
    pub fn is_thinking(&self) -> bool {
        matches!(self, Self::Thinking(_) | Self::RedactedThinking(_))
    }

    /// What a provider with another API sent along with this text, thinking or call, and needs to get back. It is
    /// stored with the block, and only that provider reads it.
    pub fn provider_data(&self) -> Option<&Value> {
        match self {
            Self::Text(Text { extra, .. })
            | Self::Thinking(Thinking { extra, .. })
            | Self::ToolUse(ToolUse { extra, .. }) => extra.get(PROVIDER_DATA),
            _ => None,
        }
    }

    /// Sets or removes the [`provider_data`](Self::provider_data) of text, thinking or a call.
    pub fn set_provider_data(&mut self, data: Option<Value>) {
        if let Self::Text(Text { extra, .. })
        | Self::Thinking(Thinking { extra, .. })
        | Self::ToolUse(ToolUse { extra, .. }) = self
        {
            extra.shift_remove(PROVIDER_DATA);
            extra.extend(data.map(|data| (PROVIDER_DATA.to_owned(), data)));
        }
    }

    /// Whether this is an image or a document, or a result that holds one.
    pub fn holds_media(&self) -> bool {
        match self {
            Self::Image(_) | Self::Document(_) => true,
            Self::ToolResult(result) => result.content.iter().any(Self::holds_media),
            _ => false,
        }
    }

    /// Estimates this block's size in tokens.
    pub fn estimated_tokens(&self) -> u64 {
        const FRAMING: u64 = 4;
        FRAMING
            + match self {
                Self::Text(block) => estimate_tokens(block.text.len()),
                // Thinking that the API leaves out still fills the window, and its signature grows with it.
                Self::Thinking(block) => estimate_tokens(block.thinking.len().max(block.signature.len())),
                Self::ToolUse(call) => FRAMING + estimate_tokens(call.name.len() + call.input.to_string().len()),
                Self::ToolResult(result) => FRAMING + result.content.iter().map(Self::estimated_tokens).sum::<u64>(),
                Self::Image(_) => IMAGE_TOKENS,
                // A PDF page takes about 3,000 tokens and 50 KB of base64.
                Self::Document(media) => {
                    IMAGE_TOKENS.max(media.source["data"].as_str().map_or(0, str::len) as u64 / 16)
                }
                Self::RedactedThinking(fields) => estimate_tokens(fields.values().map(|v| v.to_string().len()).sum()),
                Self::Other(value) => estimate_tokens(value.to_string().len()),
            }
    }
}

/// Estimates the tokens in `bytes` of text, at 3.5 bytes a token.
pub fn estimate_tokens(bytes: usize) -> u64 {
    (bytes as u64 * 2).div_ceil(7)
}

/// The bytes of text that [`estimate_tokens`] counts as no more than `tokens`.
pub fn estimate_bytes(tokens: u64) -> usize {
    usize::try_from(tokens.saturating_mul(7) / 2).unwrap_or(usize::MAX)
}

/// The text of the text blocks, joined by line breaks.
pub fn text_of(blocks: &[Block]) -> String {
    blocks.iter().filter_map(Block::as_text).collect::<Vec<_>>().join("\n")
}

fn text_or_blocks<S: Serializer>(content: &[Block], serializer: S) -> Result<S::Ok, S::Error> {
    match content {
        [Block::Text(only)] if only.extra.is_empty() => serializer.serialize_str(&only.text),
        _ => content.serialize(serializer),
    }
}

/// Reads a `content` field, which the API takes as a string or as blocks. For `#[serde(deserialize_with)]`.
pub fn deserialize_content<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Block>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a string or a list of content blocks")]
    enum Content {
        Text(String),
        Blocks(Vec<Block>),
    }
    Ok(match Content::deserialize(deserializer)? {
        Content::Text(text) => vec![Block::text(text)],
        Content::Blocks(blocks) => blocks,
    })
}
