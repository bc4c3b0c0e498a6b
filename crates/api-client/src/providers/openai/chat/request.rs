//! A request in the form of Chat Completions.

use agent_core::{Block, Message, Role, ToolUse, message::Media};
use serde_json::{Value, json};

use crate::providers::openai::{
    Draft,
    content::{functions, media_url, result_text, system_parts},
};
use crate::{provider_data::stable_hash, quirks::Quirk};

/// `skip_thought_signature_validator` in base64, which Gemini takes on a call that it did not make itself.
const NO_SIGNATURE: &str = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I=";

pub(crate) fn body(draft: &Draft<'_>) -> Value {
    let mut body = json!({"model": draft.model.wire_id, "stream": true});
    if !draft.quirks.has(Quirk::NoStreamOptions) {
        body["stream_options"] = json!({"include_usage": true});
    }
    // OpenAI's reasoning models take only the newer name, and some other servers only the older.
    let takes_newer_name = draft.is_first_party != draft.quirks.has(Quirk::OtherMaxTokensName);
    body[if takes_newer_name { "max_completion_tokens" } else { "max_tokens" }] = json!(draft.max_tokens);
    if let Some(effort) = draft.effort() {
        body["reasoning_effort"] = effort;
    }
    body["messages"] = Value::Array(messages(draft));
    let tools = functions(draft);
    if !tools.is_empty() {
        body["tools"] = tools.into_iter().map(|function| json!({"type": "function", "function": function})).collect();
    }
    body
}

fn messages(draft: &Draft<'_>) -> Vec<Value> {
    // Other models cache by themselves, and Claude only up to a marker.
    let name = draft.model.wire_id.to_ascii_lowercase();
    let marker = draft.caching.marker().filter(|_| name.contains("claude") || name.starts_with("anthropic/"));
    let (system, mut messages) = (system_parts(draft), Vec::new());
    match &marker {
        _ if system.is_empty() => {}
        None => messages.push(json!({"role": "system", "content": system.join("\n\n")})),
        Some(marker) => {
            let mut parts: Vec<_> = system.into_iter().map(text_part).collect();
            parts[0]["cache_control"] = marker.clone();
            messages.push(json!({"role": "system", "content": parts}));
        }
    }
    // Many chat templates insist that roles alternate.
    for turn in draft.request.messages.chunk_by(|a, b| a.role() == b.role()) {
        match turn[0].role() {
            Role::User => add_user_turn(&mut messages, turn, draft),
            Role::Assistant => messages.push(assistant_turn(turn, draft)),
        }
    }
    if let Some(marker) = marker {
        // As in the Messages API, the end of the previous request gets a marker of its own.
        let last_reply = messages.iter().rposition(|message| message["role"] == "assistant");
        for end in last_reply.into_iter().chain([messages.len()]) {
            messages[..end].last_mut().into_iter().for_each(|message| mark(message, &marker));
        }
    }
    messages
}

fn mark(message: &mut Value, marker: &Value) {
    if let Some(text) = message["content"].as_str().filter(|text| !text.is_empty()) {
        message["content"] = json!([text_part(text)]);
    }
    let mut parts = message["content"].as_array_mut().into_iter().flatten();
    if let Some(part) = parts.rfind(|part| part["type"] == "text") {
        part["cache_control"] = marker.clone();
    }
}

fn assistant_turn(turn: &[Message], draft: &Draft<'_>) -> Value {
    let mut message = json!({"role": "assistant", "content": turn.iter().map(Message::text).collect::<String>()});
    let mut calls = Vec::new();
    for block in turn.iter().flat_map(Message::content) {
        match (block, draft.origin.data(block)) {
            (Block::ToolUse(call), data) => calls.push(tool_call(call, data, calls.is_empty(), draft)),
            (Block::Thinking(block), Some(data)) if !draft.quirks.has(Quirk::RejectsReasoning) => {
                add_reasoning(&mut message, &block.thinking, data);
            }
            _ => {}
        }
    }
    if draft.quirks.has(Quirk::NeedsReasoning) && message["reasoning_content"].is_null() {
        message["reasoning_content"] = json!("");
    }
    if !calls.is_empty() {
        message["tool_calls"] = Value::Array(calls);
    }
    message
}

/// Puts reasoning back in the field that it came in.
fn add_reasoning(message: &mut Value, text: &str, data: &Value) {
    match (data["details"].as_array(), data["field"].as_str()) {
        (Some(details), _) => {
            let earlier = message["reasoning_details"].as_array().into_iter().flatten();
            message["reasoning_details"] = earlier.chain(details).cloned().collect();
        }
        (None, Some("content")) => {
            let mut chunks = match message["content"].take() {
                Value::Array(chunks) => chunks,
                answer => answer.as_str().filter(|text| !text.is_empty()).map(text_part).into_iter().collect(),
            };
            let at = chunks.iter().take_while(|chunk| chunk["type"] == "thinking").count();
            chunks.insert(at, json!({"type": "thinking", "thinking": [text_part(text)]}));
            message["content"] = Value::Array(chunks);
        }
        (None, Some(field)) => message[field] = json!(message[field].as_str().unwrap_or_default().to_owned() + text),
        (None, None) => {}
    }
}

fn tool_call(call: &ToolUse, data: Option<&Value>, is_first: bool, draft: &Draft<'_>) -> Value {
    let function = json!({"name": call.name, "arguments": call.input.to_string()});
    let mut written = json!({"id": call_id(&call.id, draft), "type": "function", "function": function});
    let is_rejected = draft.quirks.has(Quirk::RejectsSignatures);
    if let Some(data) = data.filter(|_| !is_rejected) {
        written["extra_content"] = data["extra_content"].clone();
    } else if is_first && (is_rejected || draft.quirks.has(Quirk::NeedsSignatures)) {
        written["extra_content"] = json!({"google": {"thought_signature": NO_SIGNATURE}});
    }
    written
}

fn call_id(id: &str, draft: &Draft<'_>) -> String {
    let is_short = id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
    if is_short || !draft.quirks.has(Quirk::ShortCallIds) {
        return id.to_owned();
    }
    format!("{:09x}", stable_hash(&[id]) & 0xf_ffff_ffff)
}

fn add_user_turn(messages: &mut Vec<Value>, turn: &[Message], draft: &Draft<'_>) {
    let mut parts = Vec::new();
    for block in turn.iter().flat_map(Message::content) {
        let Block::ToolResult(result) = block else {
            parts.extend(part(block));
            continue;
        };
        // A tool message holds text alone.
        let note = if block.holds_media() { "\n[The attachment is in the next user message.]" } else { "" };
        let (id, text) = (call_id(&result.tool_use_id, draft), result_text(result) + note);
        messages.push(json!({"role": "tool", "tool_call_id": id, "content": text}));
        parts.extend(result.content.iter().filter(|block| block.holds_media()).filter_map(part));
    }
    if parts.is_empty() {
        return;
    }
    if draft.quirks.has(Quirk::NoUserAfterTool) && messages.last().is_some_and(|last| last["role"] == "tool") {
        messages.push(json!({"role": "assistant", "content": "I have the results."}));
    }
    let only_text: Option<Vec<&str>> = parts.iter().map(|part| part["text"].as_str()).collect();
    let content = only_text.map(|texts| texts.join("\n\n")).map_or_else(|| Value::Array(parts), Value::String);
    messages.push(json!({"role": "user", "content": content}));
}

fn part(block: &Block) -> Option<Value> {
    Some(match block {
        Block::Text(block) => text_part(&block.text),
        Block::Image(image) => match media_url(image) {
            Some(url) => json!({"type": "image_url", "image_url": {"url": url}}),
            None => text_part("[An image was left out: this model cannot fetch it.]"),
        },
        Block::Document(Media { source, .. }) if source["type"] == "text" => text_part(source["data"].as_str()?),
        Block::Document(_) => text_part("[A document was left out: this model takes only text and images.]"),
        _ => return None,
    })
}

fn text_part(text: &str) -> Value {
    json!({"type": "text", "text": text})
}
