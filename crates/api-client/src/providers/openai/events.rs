//! Writes the Messages API's events, into which both APIs' replies are translated.

use std::collections::HashSet;

use agent_core::{Message, Money};
use serde_json::{Value, json};

use crate::stream::new_call_id;

pub(super) struct EventWriter<'a> {
    history: &'a [Message],
    events: Vec<Value>,
    has_started: bool,
    blocks: usize,
    /// Every call id of the conversation, gathered when first needed.
    used_ids: Option<HashSet<String>>,
}

impl<'a> EventWriter<'a> {
    pub(super) fn new(history: &'a [Message]) -> Self {
        Self { history, events: Vec::new(), has_started: false, blocks: 0, used_ids: None }
    }

    pub(super) fn has_started(&self) -> bool {
        self.has_started
    }

    /// Starts the message, unless it has started. `reply` has its `id` and `model`.
    pub(super) fn start(&mut self, reply: &Value, usage: &Value) {
        if !std::mem::replace(&mut self.has_started, true) {
            let message = json!({
                "id": reply["id"], "type": "message", "role": "assistant", "model": reply["model"],
                "content": [], "stop_reason": null, "usage": api_usage(usage),
            });
            self.events.push(json!({"type": "message_start", "message": message}));
        }
    }

    /// Starts a block of the type `text` or `thinking`, and returns its index.
    pub(super) fn start_text(&mut self, kind: &str) -> usize {
        self.start_block(json!({"type": kind, kind: ""}))
    }

    /// Servers leave ids out, repeat them each turn, or use characters that a fallback provider would reject.
    pub(super) fn start_call(&mut self, id: Option<&str>, name: &str) -> usize {
        let earlier = || self.history.iter().flat_map(Message::tool_uses).map(|call| call.id.clone()).collect();
        let used = self.used_ids.get_or_insert_with(earlier);
        let plain = id.filter(|id| id.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_' || b == b'-'));
        let id = plain.map(str::to_owned).filter(|id| used.insert(id.clone())).unwrap_or_else(new_call_id);
        self.start_block(json!({"type": "tool_use", "id": id, "name": name, "input": {}}))
    }

    fn start_block(&mut self, block: Value) -> usize {
        self.events.push(json!({"type": "content_block_start", "index": self.blocks, "content_block": block}));
        self.blocks += 1;
        self.blocks - 1
    }

    /// Adds to the block at `index`, whose type is `kind`.
    pub(super) fn append(&mut self, index: usize, kind: &str, piece: &str) {
        let delta = match kind {
            _ if piece.is_empty() => return,
            "tool_use" => json!({"type": "input_json_delta", "partial_json": piece}),
            _ => json!({"type": format!("{kind}_delta"), kind: piece}),
        };
        self.events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
    }

    pub(super) fn stop_block(&mut self, index: usize) {
        self.events.push(json!({"type": "content_block_stop", "index": index}));
    }

    pub(super) fn stop(&mut self, stop_reason: &str, usage: &Value) {
        let delta = json!({"stop_reason": stop_reason, "stop_sequence": null});
        self.events.push(json!({"type": "message_delta", "delta": delta, "usage": api_usage(usage)}));
        self.events.push(json!({"type": "message_stop"}));
    }

    /// The events since the last call.
    pub(super) fn take(&mut self) -> Vec<Value> {
        std::mem::take(&mut self.events)
    }
}

/// Either API's `usage` as that of the Messages API, in which each token is in one class. The meter estimates a count
/// of zero.
fn api_usage(usage: &Value) -> Value {
    let either = |names: [&str; 2]| names.into_iter().map(|name| &usage[name]).find(|value| !value.is_null());
    let count = |value: Option<&Value>| value.and_then(Value::as_u64).unwrap_or(0);
    let (prompt, details) =
        (count(either(["prompt_tokens", "input_tokens"])), either(["prompt_tokens_details", "input_tokens_details"]));
    let detail = |name: &str| details.and_then(|details| details.get(name));
    // Without the total, the cached tokens alone would pass for the whole prompt.
    let read = count(detail("cached_tokens")).min(prompt);
    let written = detail("cache_write_tokens").or(detail("cache_creation_tokens"));
    let written = count(written).min(prompt - read);
    // Gemini counts thinking only in the total.
    let beyond_prompt = if prompt == 0 { 0 } else { count(usage.get("total_tokens")).saturating_sub(prompt) };
    json!({
        "input_tokens": prompt - read - written,
        "cache_creation_input_tokens": written,
        "cache_read_input_tokens": read,
        "output_tokens": count(either(["completion_tokens", "output_tokens"])).max(beyond_prompt),
    })
}

/// What a gateway such as OpenRouter charged. On the user's own key that is only its fee, so the provider's is added.
/// Zero is not believed, since gateways also report it for a model whose price they lack.
pub(super) fn reported_cost(usage: &Value) -> Option<Money> {
    let upstream = usage["cost_details"]["upstream_inference_cost"].as_f64().filter(|_| usage["is_byok"] == true);
    Money::from_dollars(usage["cost"].as_f64()? + upstream.unwrap_or(0.0)).filter(|cost| *cost > Money::ZERO)
}
