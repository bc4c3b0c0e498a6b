use agent_core::{Block, ModelError};
use serde_json::{Value, json};

use crate::{
    errors,
    json::{self, non_empty},
};

/// JSON readers give up at 128 levels, and a call must still be readable inside a request or a journal.
const MAX_INPUT_DEPTH: usize = 100;

/// A block that is still arriving.
pub(super) struct OpenBlock {
    /// Always an object.
    fields: Value,
    input_json: String,
}

impl OpenBlock {
    pub(super) fn new(fields: Value) -> Result<Self, ModelError> {
        if !fields["type"].is_string() {
            return Err(errors::broken("the stream starts a block that has no type"));
        }
        Ok(Self { fields, input_json: String::new() })
    }

    /// If `rejoined`, the delta's first character replaces the U+FFFD that stood for its first half.
    pub(super) fn apply(&mut self, delta: Value, rejoined: bool) {
        let Value::Object(mut delta) = delta else { return };
        let kind = delta.shift_remove("type").unwrap_or_default();
        let piece = |name| delta.get(name).and_then(Value::as_str).unwrap_or_default();
        match kind.as_str().unwrap_or_default() {
            "text_delta" => append_to_field(&mut self.fields["text"], piece("text"), rejoined),
            "thinking_delta" => append_to_field(&mut self.fields["thinking"], piece("thinking"), rejoined),
            "input_json_delta" => append(&mut self.input_json, piece("partial_json"), rejoined),
            "signature_delta" => self.fields["signature"] = json!(piece("signature")),
            "citations_delta" => match &mut self.fields["citations"] {
                Value::Array(citations) => citations.extend(delta.shift_remove("citation")),
                none => *none = delta.shift_remove("citation").into_iter().collect(),
            },
            "compaction_delta" => delta.into_iter().for_each(|(name, value)| self.fields[name] = value),
            // A guessed field on a block that we know would get the next request rejected.
            _ if matches!(self.fields["type"].as_str(), Some("text" | "thinking" | "tool_use")) => {}
            _ => {
                for (name, value) in delta {
                    match value {
                        Value::String(piece) => append_to_field(&mut self.fields[name], &piece, rejoined),
                        other => self.fields[name] = other,
                    }
                }
            }
        }
    }

    pub(super) fn close(mut self) -> Result<Block, ModelError> {
        let is_call = self.fields["type"] == "tool_use";
        let input_error = if is_call || !self.input_json.is_empty() { self.parse_input() } else { None };
        let required: &[&str] = match self.fields["type"].as_str() {
            Some("text") => &["text"],
            Some("thinking") => &["thinking", "signature"],
            _ => &[],
        };
        required.iter().for_each(|name| append_to_field(&mut self.fields[*name], "", false));
        if is_call && non_empty(&self.fields["name"]).is_none() {
            return Err(errors::broken("the reply calls a tool without naming it"));
        }
        if is_call && non_empty(&self.fields["id"]).is_none() {
            self.fields["id"] = json!(new_call_id());
        }
        let mut block = serde_json::from_value(self.fields)
            .map_err(|cause| errors::broken(format!("a block of the reply cannot be read: {cause}")))?;
        if let Block::ToolUse(call) = &mut block {
            call.input_error = input_error;
        }
        Ok(block)
    }

    /// Makes `input` an object: an empty one, with the reason returned, if the model's cannot be used.
    fn parse_input(&mut self) -> Option<String> {
        let given = match self.fields["input"].take() {
            _ if !self.input_json.trim().is_empty() => json::parse(self.input_json.as_bytes()),
            Value::Null => Ok(json!({})),
            at_start => Ok(at_start),
        };
        let (input, error) = match given {
            Err(cause) => (json!({}), Some(format!("the arguments are not valid JSON: {cause}"))),
            Ok(input) if !input.is_object() => (json!({}), Some("the arguments are not a JSON object".to_owned())),
            Ok(input) if depth(&input) > MAX_INPUT_DEPTH => {
                (json!({}), Some(format!("the arguments nest deeper than {MAX_INPUT_DEPTH} levels")))
            }
            Ok(input) => (input, None),
        };
        self.fields["input"] = input;
        error
    }
}

/// An id for a call whose server gave it none that can be used.
pub(crate) fn new_call_id() -> String {
    format!("call_{:016x}", fastrand::u64(..))
}

fn append_to_field(field: &mut Value, piece: &str, rejoined: bool) {
    match field {
        Value::String(text) => append(text, piece, rejoined),
        unset => *unset = json!(piece),
    }
}

fn append(text: &mut String, piece: &str, rejoined: bool) {
    if rejoined && text.ends_with(char::REPLACEMENT_CHARACTER) {
        text.pop();
    }
    text.push_str(piece);
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
