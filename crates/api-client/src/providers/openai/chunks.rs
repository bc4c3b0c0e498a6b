//! Translates the chunks of a chat completion into the Messages API's events.

use std::collections::{HashMap, HashSet};

use agent_core::{Message, ModelError, ModelErrorKind};
use serde_json::{Value, json};

use crate::{
    errors,
    json::{non_empty, take},
    stream::{Translator, new_call_id},
};

#[derive(Default)]
struct PartialCall {
    id: Option<String>,
    /// The index of the call's block, which starts once the tool's name has arrived.
    block: Option<usize>,
    /// Arguments that came before the name.
    pending_arguments: String,
}

#[derive(Default)]
pub(super) struct ChunkTranslator<'a> {
    history: &'a [Message],
    events: Vec<Value>,
    started: bool,
    blocks: usize,
    /// The type and index of the open text or thinking block.
    open_text: Option<(&'static str, usize)>,
    calls: Vec<PartialCall>,
    /// For each of the server's call indexes, the position in `calls` that it refers to now.
    by_index: HashMap<u64, usize>,
    /// Every call id of the conversation, gathered when first needed.
    used_ids: Option<HashSet<String>>,
    finish_reason: Option<String>,
    refused: bool,
    usage: Value,
}

impl<'a> ChunkTranslator<'a> {
    pub(super) fn new(history: &'a [Message]) -> Self {
        Self { history, ..Self::default() }
    }

    fn add_text(&mut self, kind: &'static str, piece: &str) {
        let index = match self.open_text {
            Some((open, index)) if open == kind => index,
            _ => self.start_block(json!({"type": kind, kind: ""})),
        };
        self.open_text = Some((kind, index));
        self.add_delta(index, json!({"type": format!("{kind}_delta"), kind: piece}));
    }

    fn add_to_call(&mut self, piece: &Value) {
        let (index, id) = (piece["index"].as_u64().unwrap_or(0), non_empty(&piece["id"]));
        // Some servers put every call at one index, and only a new id tells them apart.
        let is_same = |at: &usize| id.is_none() || self.calls[*at].id.as_deref().is_none_or(|known| Some(known) == id);
        let at = self.by_index.get(&index).copied().filter(is_same).unwrap_or(self.calls.len());
        if at == self.calls.len() {
            self.calls.push(PartialCall::default());
            self.by_index.insert(index, at);
        }

        let mut call = std::mem::take(&mut self.calls[at]);
        call.id = call.id.or(id.map(str::to_owned));
        match &piece["function"]["arguments"] {
            Value::Null => {}
            Value::String(text) => call.pending_arguments.push_str(text),
            parsed => call.pending_arguments.push_str(&parsed.to_string()),
        }
        if let (None, Some(name)) = (call.block, non_empty(&piece["function"]["name"])) {
            let id = self.usable_id(call.id.as_deref());
            call.block = Some(self.start_block(json!({"type": "tool_use", "id": id, "name": name, "input": {}})));
        }
        if let Some(block) = call.block.filter(|_| !call.pending_arguments.is_empty()) {
            self.add_delta(
                block,
                json!({"type": "input_json_delta", "partial_json": std::mem::take(&mut call.pending_arguments)}),
            );
        }
        self.calls[at] = call;
    }

    /// Servers leave ids out, repeat them each turn, or use characters that a fallback provider would reject.
    fn usable_id(&mut self, given: Option<&str>) -> String {
        let earlier = || self.history.iter().flat_map(Message::tool_uses).map(|call| call.id.clone()).collect();
        let used = self.used_ids.get_or_insert_with(earlier);
        let plain = given.filter(|id| id.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_' || b == b'-'));
        plain.map(str::to_owned).filter(|id| used.insert(id.clone())).unwrap_or_else(new_call_id)
    }

    fn start_block(&mut self, block: Value) -> usize {
        self.stop_text();
        self.events.push(json!({"type": "content_block_start", "index": self.blocks, "content_block": block}));
        self.blocks += 1;
        self.blocks - 1
    }

    fn add_delta(&mut self, index: usize, delta: Value) {
        self.events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
    }

    fn stop_text(&mut self) {
        if let Some((_, index)) = self.open_text.take() {
            self.events.push(json!({"type": "content_block_stop", "index": index}));
        }
    }

    fn stop_reason(&self) -> &str {
        match self.finish_reason.as_deref() {
            _ if self.refused => "refusal",
            Some("content_filter") => "refusal",
            Some("length") => "max_tokens",
            _ if !self.calls.is_empty() => "tool_use",
            Some("tool_calls" | "function_call") => "tool_use",
            None | Some("stop") => "end_turn",
            Some(other) => other,
        }
    }

    /// `prompt_tokens` includes the cached ones, and `input_tokens` must not. The meter estimates a count of zero.
    fn usage(&self) -> Value {
        let count = |value: &Value| value.as_u64().unwrap_or(0);
        // Without the total, the cached tokens alone would pass for the whole prompt.
        let cached =
            count(&self.usage["prompt_tokens_details"]["cached_tokens"]).min(count(&self.usage["prompt_tokens"]));
        json!({
            "input_tokens": count(&self.usage["prompt_tokens"]).saturating_sub(cached),
            "cache_creation_input_tokens": 0,
            "cache_read_input_tokens": cached,
            "output_tokens": count(&self.usage["completion_tokens"]),
        })
    }
}

impl Translator for ChunkTranslator<'_> {
    fn translate(&mut self, mut chunk: Value) -> Result<Vec<Value>, ModelError> {
        if chunk["usage"].is_object() {
            self.usage = take(&mut chunk, "usage");
        }
        let Some(choice) = chunk["choices"].get(0) else { return Ok(Vec::new()) };
        if !std::mem::replace(&mut self.started, true) {
            let message = json!({
                "id": chunk["id"], "type": "message", "role": "assistant", "model": chunk["model"],
                "content": [], "stop_reason": null, "usage": self.usage(),
            });
            self.events.push(json!({"type": "message_start", "message": message}));
        }
        if !choice["error"].is_null() {
            return Err(errors::from_event(choice));
        }

        // A server that does not stream gives the whole `message` in place of a `delta`.
        let delta = if choice["delta"].is_object() { &choice["delta"] } else { &choice["message"] };
        if let Some(piece) = non_empty(&delta["reasoning_content"]).or(non_empty(&delta["reasoning"])) {
            self.add_text("thinking", piece);
        }
        self.refused |= non_empty(&delta["refusal"]).is_some();
        if let Some(piece) = non_empty(&delta["content"]).or(non_empty(&delta["refusal"])) {
            self.add_text("text", piece);
        }
        delta["tool_calls"].as_array().into_iter().flatten().for_each(|piece| self.add_to_call(piece));
        match non_empty(&choice["finish_reason"]) {
            Some("error") => return Err(ModelError::new(ModelErrorKind::Server, "the server failed during the reply")),
            Some(reason) => self.finish_reason = Some(reason.to_owned()),
            None => {}
        }
        Ok(std::mem::take(&mut self.events))
    }

    fn end(&mut self, saw_done: bool) -> Result<Vec<Value>, ModelError> {
        if !self.started || !(saw_done || self.finish_reason.is_some()) {
            return Ok(Vec::new());
        }
        self.stop_text();
        for call in &self.calls {
            let index = call.block.ok_or_else(|| errors::broken("the reply calls a tool without naming it"))?;
            self.events.push(json!({"type": "content_block_stop", "index": index}));
        }
        let delta = json!({"stop_reason": self.stop_reason(), "stop_sequence": null});
        self.events.push(json!({"type": "message_delta", "delta": delta, "usage": self.usage()}));
        self.events.push(json!({"type": "message_stop"}));
        Ok(std::mem::take(&mut self.events))
    }
}
