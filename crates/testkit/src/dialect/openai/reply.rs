//! A Messages API reply as a chat completion.

use serde_json::{Value, json};

use crate::{
    Framing,
    dialect::{Encoder, sse::Sse},
    prompt::{block_type, blocks, string},
};

pub(super) struct Chunks {
    sse: Sse,
    with_usage: bool,
    /// What `message_start` said.
    message: Value,
    /// The block index of each call so far.
    calls: Vec<Value>,
}

impl Chunks {
    pub(super) fn new(framing: &[Framing], with_usage: bool) -> Self {
        Self { sse: Sse::new(framing), with_usage, message: Value::Null, calls: Vec::new() }
    }

    fn chunk(&mut self, choices: Value, usage: Value) -> Vec<u8> {
        let (id, model) = (&self.message["id"], &self.message["model"]);
        let chunk =
            json!({"id": id, "object": "chat.completion.chunk", "model": model, "choices": choices, "usage": usage});
        self.sse.frame(None, &chunk.to_string())
    }

    fn delta(&mut self, delta: Value, finish_reason: Option<&str>) -> Vec<u8> {
        self.chunk(json!([{"index": 0, "delta": delta, "finish_reason": finish_reason}]), Value::Null)
    }
}

impl Encoder for Chunks {
    fn content_type(&self) -> &'static str {
        self.sse.content_type()
    }

    fn event(&mut self, event: &Value) -> Vec<u8> {
        let (block, piece) = (&event["content_block"], &event["delta"]);
        let delta = match (string(&event["type"]), block_type(piece)) {
            ("message_start", _) => {
                self.message = event["message"].clone();
                json!({"role": "assistant", "content": ""})
            }
            ("content_block_start", _) if block_type(block) == "tool_use" => {
                let mut call = tool_call(block, "");
                call["index"] = self.calls.len().into();
                self.calls.push(event["index"].clone());
                json!({"tool_calls": [call]})
            }
            (_, "text_delta") => json!({"content": piece["text"]}),
            (_, "thinking_delta") => json!({"reasoning_content": piece["thinking"]}),
            (_, "input_json_delta") => {
                let index = self.calls.iter().position(|block| *block == event["index"]);
                json!({"tool_calls": [{"index": index, "function": {"arguments": piece["partial_json"]}}]})
            }
            ("message_delta", _) => {
                let mut bytes = self.delta(json!({}), Some(finish_reason(piece)));
                if self.with_usage {
                    bytes.extend(self.chunk(json!([]), usage(&self.message["usage"], &event["usage"])));
                }
                return bytes;
            }
            ("message_stop", _) => return self.sse.frame(None, "[DONE]"),
            ("error", _) => return self.sse.frame(None, &json!({"error": event["error"]}).to_string()),
            _ => return Vec::new(),
        };
        self.delta(delta, None)
    }

    fn garbage(&mut self) -> Vec<u8> {
        self.sse.frame(None, r#"{"object":"chat.completion.chunk","choi"#)
    }
}

pub(super) fn whole(message: &Value) -> Value {
    let of_type = |kind| blocks(&message["content"]).iter().filter(move |block| block_type(block) == kind);
    let joined = |kind| of_type(kind).map(|block| string(&block[kind])).collect::<String>();
    let calls: Vec<_> = of_type("tool_use").map(|block| tool_call(block, &block["input"].to_string())).collect();
    let reply = json!({
        "role": "assistant", "content": joined("text"), "reasoning_content": joined("thinking"), "tool_calls": calls,
    });
    json!({
        "id": message["id"],
        "object": "chat.completion",
        "model": message["model"],
        "choices": [{"index": 0, "message": reply, "finish_reason": finish_reason(message)}],
        "usage": usage(&message["usage"], &message["usage"]),
    })
}

fn tool_call(block: &Value, arguments: &str) -> Value {
    json!({"id": block["id"], "type": "function", "function": {"name": block["name"], "arguments": arguments}})
}

fn finish_reason(ending: &Value) -> &'static str {
    match string(&ending["stop_reason"]) {
        "tool_use" => "tool_calls",
        "max_tokens" | "model_context_window_exceeded" => "length",
        "refusal" => "content_filter",
        _ => "stop",
    }
}

fn usage(first: &Value, last: &Value) -> Value {
    let count = |usage: &Value, name| usage[name].as_u64().unwrap_or(0);
    let (cached, output) = (count(first, "cache_read_input_tokens"), count(last, "output_tokens"));
    let prompt = count(first, "input_tokens") + count(first, "cache_creation_input_tokens") + cached;
    json!({
        "prompt_tokens": prompt,
        "completion_tokens": output,
        "total_tokens": prompt + output,
        "prompt_tokens_details": {"cached_tokens": cached},
    })
}
