//! A Messages API reply as a response.

use serde_json::{Value, json};

use super::AFTER_REASONING;
use crate::{
    Framing,
    dialect::{Encoder, sse::Sse},
    prompt::{block_type, blocks, string},
};

pub(super) struct Events {
    sse: Sse,
    sequence: u64,
    /// The message so far. A call's `input` is the text of its arguments.
    message: Value,
}

impl Events {
    pub(super) fn new(framing: &[Framing]) -> Self {
        Self { sse: Sse::new(framing), sequence: 0, message: Value::Null }
    }

    fn frame(&mut self, kind: &str, mut event: Value) -> Vec<u8> {
        (event["type"], event["sequence_number"]) = (kind.into(), self.sequence.into());
        self.sequence += 1;
        self.sse.frame(Some(kind), &event.to_string())
    }

    /// An event about the first part of the item at `index`, whose place is given in the field `place`.
    fn part_frame(&mut self, kind: &str, index: usize, place: Option<&str>, mut event: Value) -> Vec<u8> {
        (event["item_id"], event["output_index"]) = (item_id(&self.message, index).into(), index.into());
        place.into_iter().for_each(|place| event[place] = 0.into());
        self.frame(kind, event)
    }

    fn start_item(&mut self, index: usize) -> Vec<u8> {
        let mut added = item(&self.message, index, "in_progress");
        let is_text = added["type"] == "message";
        if is_text {
            added["content"] = json!([]);
        }
        let mut bytes = self.frame("response.output_item.added", json!({"output_index": index, "item": added}));
        if is_text {
            let part = json!({"part": output_text("")});
            bytes.extend(self.part_frame("response.content_part.added", index, Some("content_index"), part));
        }
        bytes
    }

    fn add_delta(&mut self, index: usize, delta: &Value) -> Vec<u8> {
        let (source, field, kind, place) = match block_type(delta) {
            "text_delta" => ("text", "text", "response.output_text.delta", Some("content_index")),
            "thinking_delta" => {
                ("thinking", "thinking", "response.reasoning_summary_text.delta", Some("summary_index"))
            }
            "input_json_delta" => ("partial_json", "input", "response.function_call_arguments.delta", None),
            "signature_delta" => {
                self.message["content"][index]["signature"] = delta["signature"].clone();
                return Vec::new();
            }
            _ => return Vec::new(),
        };
        let so_far = &mut self.message["content"][index][field];
        *so_far = format!("{}{}", string(so_far), string(&delta[source])).into();
        let mut event = json!({"delta": delta[source]});
        if field == "text" {
            event["logprobs"] = json!([]);
        }
        self.part_frame(kind, index, place, event)
    }

    /// A failure of the server ends the response, and any other is an event of its own.
    fn fail(&mut self, error: &Value) -> Vec<u8> {
        let code = match block_type(error) {
            "rate_limit_error" => "rate_limit_exceeded",
            "overloaded_error" => "server_is_overloaded",
            "invalid_request_error" => "invalid_value",
            _ => {
                let mut failed = response(&self.message, "failed");
                failed["error"] = json!({"code": "server_error", "message": error["message"]});
                return self.frame("response.failed", json!({"response": failed}));
            }
        };
        self.frame("error", json!({"code": code, "message": error["message"], "param": null}))
    }
}

impl Encoder for Events {
    fn content_type(&self) -> &'static str {
        self.sse.content_type()
    }

    fn event(&mut self, event: &Value) -> Vec<u8> {
        let index = event["index"].as_u64().unwrap_or(0) as usize;
        match string(&event["type"]) {
            "message_start" => {
                self.message = event["message"].clone();
                self.frame("response.created", json!({"response": response(&self.message, "in_progress")}))
            }
            "content_block_start" => {
                let mut block = event["content_block"].clone();
                block["input"] = "".into();
                self.message["content"].as_array_mut().into_iter().for_each(|content| content.push(block.clone()));
                self.start_item(index)
            }
            "content_block_delta" => self.add_delta(index, &event["delta"]),
            "content_block_stop" => {
                let done = item(&self.message, index, "completed");
                self.frame("response.output_item.done", json!({"output_index": index, "item": done}))
            }
            "message_delta" => {
                self.message["stop_reason"] = event["delta"]["stop_reason"].clone();
                self.message["usage"]["output_tokens"] = event["usage"]["output_tokens"].clone();
                Vec::new()
            }
            "message_stop" => {
                let response = whole(&self.message);
                self.frame(&format!("response.{}", string(&response["status"])), json!({"response": response}))
            }
            "error" => self.fail(&event["error"]),
            _ => Vec::new(),
        }
    }

    fn garbage(&mut self) -> Vec<u8> {
        self.sse.frame(Some("response.output_text.delta"), r#"{"type":"response.output_text.delta","ite"#)
    }
}

pub(super) fn whole(message: &Value) -> Value {
    let reason = match string(&message["stop_reason"]) {
        "max_tokens" | "model_context_window_exceeded" => Some("max_output_tokens"),
        "refusal" => Some("content_filter"),
        _ => None,
    };
    let mut response = response(message, if reason.is_some() { "incomplete" } else { "completed" });
    response["incomplete_details"] = json!(reason.map(|reason| json!({"reason": reason})));
    response["output"] =
        (0..blocks(&message["content"]).len()).map(|index| item(message, index, "completed")).collect();
    let count = |name: &str| message["usage"][name].as_u64().unwrap_or(0);
    let (read, written) = (count("cache_read_input_tokens"), count("cache_creation_input_tokens"));
    let (input, output) = (count("input_tokens") + read + written, count("output_tokens"));
    response["usage"] = json!({
        "input_tokens": input,
        "input_tokens_details": {"cached_tokens": read, "cache_write_tokens": written},
        "output_tokens": output,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": input + output,
    });
    response
}

/// A response without output or usage.
fn response(message: &Value, status: &str) -> Value {
    json!({
        "id": string(&message["id"]).replace("msg_", "resp_"), "object": "response", "created_at": 0,
        "model": message["model"], "status": status, "error": null, "output": [], "usage": null,
        "parallel_tool_calls": true, "tool_choice": "auto", "tools": [],
    })
}

fn item_id(message: &Value, index: usize) -> String {
    let content = blocks(&message["content"]);
    let prefix = match content.get(index).map(block_type) {
        Some("thinking") => "rs",
        Some("tool_use") => "fc",
        _ => "msg",
    };
    let follows_reasoning = content.iter().take(index).any(|block| block_type(block) == "thinking");
    let (unique, suffix) =
        (string(&message["id"]).trim_start_matches("msg_"), if follows_reasoning { AFTER_REASONING } else { "" });
    format!("{prefix}_{unique}{index}{suffix}")
}

fn item(message: &Value, index: usize, status: &str) -> Value {
    let (block, id) = (&message["content"][index], item_id(message, index));
    match block_type(block) {
        "thinking" => {
            let text = Some(string(&block["thinking"])).filter(|text| !text.is_empty());
            let summary: Vec<_> = text.map(|text| json!({"type": "summary_text", "text": text})).into_iter().collect();
            json!({"type": "reasoning", "id": id, "summary": summary, "encrypted_content": block["signature"]})
        }
        "tool_use" => json!({
            "type": "function_call", "id": id, "call_id": block["id"], "name": block["name"], "status": status,
            "arguments": block["input"].as_str().map_or_else(|| block["input"].to_string(), str::to_owned),
        }),
        _ => {
            // A script has no phases, so text that leads up to something is commentary.
            let phase = if string(&block["text"]).ends_with(':') { "commentary" } else { "final_answer" };
            let content = [output_text(string(&block["text"]))];
            json!({"type": "message", "id": id, "role": "assistant", "status": status, "phase": phase, "content": content})
        }
    }
}

fn output_text(text: &str) -> Value {
    json!({"type": "output_text", "text": text, "annotations": []})
}
