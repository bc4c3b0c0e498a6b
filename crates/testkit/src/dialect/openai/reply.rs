//! A Messages API reply as a chat completion.

use serde_json::{Value, json};

use super::{ChatServer, thought_signature};
use crate::{
    Framing,
    dialect::{Encoder, sse::Sse},
    prompt::{block_type, blocks, string},
};

pub(super) struct Chunks {
    server: ChatServer,
    sse: Sse,
    with_usage: bool,
    /// What `message_start` said.
    message: Value,
    /// The block index of each call so far.
    calls: Vec<Value>,
}

impl Chunks {
    pub(super) fn new(server: ChatServer, framing: &[Framing], with_usage: bool) -> Self {
        Self { server, sse: Sse::new(framing), with_usage, message: Value::Null, calls: Vec::new() }
    }

    fn chunk(&mut self, choices: Value, usage: Value) -> Vec<u8> {
        let (id, model) = (&self.message["id"], &self.message["model"]);
        let chunk = json!({
            "id": id, "object": "chat.completion.chunk", "created": 0, "model": model, "choices": choices, "usage": usage,
        });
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
                let mut call = tool_call(block, "", self.server == ChatServer::Gemini && self.calls.is_empty());
                call["index"] = self.calls.len().into();
                self.calls.push(event["index"].clone());
                json!({"tool_calls": [call]})
            }
            (_, "text_delta") => json!({"content": piece["text"]}),
            (_, "thinking_delta") => reasoning(string(&piece["thinking"]), "", self.server),
            (_, "signature_delta") if self.server == ChatServer::OpenRouter => {
                reasoning("", string(&piece["signature"]), self.server)
            }
            (_, "input_json_delta") => {
                let index = self.calls.iter().position(|block| *block == event["index"]);
                json!({"tool_calls": [{"index": index, "function": {"arguments": piece["partial_json"]}}]})
            }
            ("message_delta", _) => {
                let mut bytes = self.delta(json!({}), Some(finish_reason(piece)));
                if self.with_usage {
                    bytes.extend(self.chunk(json!([]), usage(&self.message["usage"], &event["usage"], self.server)));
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

/// The fields of a message or a delta that hold this reasoning.
fn reasoning(text: &str, signature: &str, server: ChatServer) -> Value {
    match server {
        ChatServer::Local | ChatServer::DeepSeek => json!({"reasoning_content": text}),
        ChatServer::Groq | ChatServer::Vllm => json!({"reasoning": text}),
        ChatServer::OpenAi | ChatServer::Gemini => json!({}),
        ChatServer::Mistral => json!({"content": [{"type": "thinking", "thinking": [{"type": "text", "text": text}]}]}),
        ChatServer::OpenRouter => {
            let signature = Some(signature).filter(|signature| !signature.is_empty());
            let detail = json!({"type": "reasoning.text", "index": 0, "text": text, "signature": signature});
            json!({"reasoning": text, "reasoning_details": [detail]})
        }
    }
}

pub(super) fn whole(message: &Value, server: ChatServer) -> Value {
    let of_type = |kind| blocks(&message["content"]).iter().filter(move |block| block_type(block) == kind);
    let mut reply = of_type("thinking")
        .next()
        .map_or(json!({}), |block| reasoning(string(&block["thinking"]), string(&block["signature"]), server));
    let text: String = of_type("text").map(|block| string(&block["text"])).collect();
    match &mut reply["content"] {
        Value::Array(chunks) => chunks.push(json!({"type": "text", "text": text})),
        content => *content = text.into(),
    }
    let call = |(at, block): (usize, &Value)| {
        tool_call(block, &block["input"].to_string(), server == ChatServer::Gemini && at == 0)
    };
    (reply["role"], reply["tool_calls"]) = ("assistant".into(), of_type("tool_use").enumerate().map(call).collect());
    json!({
        "id": message["id"],
        "object": "chat.completion",
        "created": 0,
        "model": message["model"],
        "choices": [{"index": 0, "message": reply, "finish_reason": finish_reason(message)}],
        "usage": usage(&message["usage"], &message["usage"], server),
    })
}

fn tool_call(block: &Value, arguments: &str, is_signed: bool) -> Value {
    let mut call =
        json!({"id": block["id"], "type": "function", "function": {"name": block["name"], "arguments": arguments}});
    if is_signed {
        call["extra_content"] = json!({"google": {"thought_signature": thought_signature(string(&block["id"]))}});
    }
    call
}

fn finish_reason(ending: &Value) -> &'static str {
    match string(&ending["stop_reason"]) {
        "tool_use" => "tool_calls",
        "max_tokens" | "model_context_window_exceeded" => "length",
        "refusal" => "content_filter",
        _ => "stop",
    }
}

fn usage(first: &Value, last: &Value, server: ChatServer) -> Value {
    let count = |usage: &Value, name| usage[name].as_u64().unwrap_or(0);
    let (read, written) = (count(first, "cache_read_input_tokens"), count(first, "cache_creation_input_tokens"));
    let (prompt, output) = (count(first, "input_tokens") + written + read, count(last, "output_tokens"));
    let mut usage = json!({
        "prompt_tokens": prompt,
        "completion_tokens": if server == ChatServer::Gemini { output / 2 } else { output },
        "total_tokens": prompt + output,
        "prompt_tokens_details": {"cached_tokens": read, "cache_write_tokens": written},
    });
    if let Some(cost) = last.get("cost") {
        usage["cost"] = cost.clone();
    }
    usage
}
