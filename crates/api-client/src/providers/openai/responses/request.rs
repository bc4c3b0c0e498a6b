//! A request in the form of the Responses API. Nothing is stored on the server, so each holds the whole history.

use agent_core::{Block, Message, Role, ToolResult, message::Media};
use serde_json::{Value, json};

use crate::providers::openai::{
    Draft,
    content::{functions, media_url, result_text, system_parts},
};
use crate::{json::non_empty, provider_data::stable_hash, quirks::Quirk};

/// The lowest `max_output_tokens` that the API takes.
const MIN_OUTPUT_TOKENS: u64 = 16;

pub(crate) fn body(draft: &Draft<'_>) -> Value {
    let mut body = prompt(draft);
    body["stream"] = json!(true);
    body["store"] = json!(false);
    body["max_output_tokens"] = json!(draft.max_tokens.max(MIN_OUTPUT_TOKENS));
    // Requests with one key go to one cache. A conversation's opening is the same in all of them, across a resume too.
    let opening = draft.request.messages.first().map_or("", Message::content_json);
    let key = stable_hash(&[&draft.request.prefix.system().snapshot, opening]);
    body["prompt_cache_key"] = json!(format!("{key:016x}"));
    if !draft.quirks.has(Quirk::NoInclude) {
        body["include"] = json!(["reasoning.encrypted_content"]);
    }
    let effort = draft.effort();
    let reasons = !draft.model.facts.effort_levels.is_empty() && effort != Some(json!("none"));
    if let Some(effort) = effort {
        body["reasoning"]["effort"] = effort;
    }
    let is_omitted = draft.request.thinking_display.as_deref() == Some("omitted");
    if reasons && !is_omitted && !draft.quirks.has(Quirk::NoReasoningSummary) {
        body["reasoning"]["summary"] = json!("auto");
    }
    body
}

/// The fields that take up tokens.
pub(crate) fn prompt(draft: &Draft<'_>) -> Value {
    let mut body = json!({"model": draft.model.wire_id});
    let (system, mut tools) = (system_parts(draft), functions(draft));
    if !system.is_empty() {
        body["instructions"] = json!(system.join("\n\n"));
    }
    for tool in &mut tools {
        // Left unsaid, `strict` would make every optional parameter required.
        (tool["type"], tool["strict"]) = (json!("function"), json!(false));
    }
    if !tools.is_empty() {
        body["tools"] = Value::Array(tools);
    }
    let mut input = Vec::new();
    for message in draft.request.messages.iter() {
        match message.role() {
            Role::User => add_user_message(&mut input, message),
            Role::Assistant => add_reply(&mut input, message, draft),
        }
    }
    body["input"] = Value::Array(input);
    body
}

fn add_reply(input: &mut Vec<Value>, reply: &Message, draft: &Draft<'_>) {
    // The API refuses an item's id without the reasoning that led to it, which a compaction drops.
    let mut has_reasoning = false;
    for block in reply.content() {
        let data = draft.origin.data(block).unwrap_or(&Value::Null);
        let id = non_empty(&data["id"]).filter(|_| has_reasoning);
        let mut item = match block {
            // With its id alone, the server would look for a stored item.
            Block::Thinking(_) if data.get("encrypted_content").or(data.get("content")).is_some() => {
                has_reasoning = true;
                data.clone()
            }
            Block::Text(block) if id.is_some() => json!({
                "type": "message", "id": id, "role": "assistant", "status": "completed",
                "content": [{"type": "output_text", "text": block.text, "annotations": []}],
            }),
            Block::Text(block) => json!({"type": "message", "role": "assistant", "content": block.text}),
            Block::ToolUse(call) => {
                let arguments = call.input.to_string();
                let mut item =
                    json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments});
                id.into_iter().for_each(|id| item["id"] = json!(id));
                item
            }
            _ => continue,
        };
        if let Some(phase) = non_empty(&data["phase"]) {
            item["phase"] = json!(phase);
        }
        input.push(item);
    }
}

fn add_user_message(input: &mut Vec<Value>, message: &Message) {
    for result in message.tool_results() {
        input.push(json!({"type": "function_call_output", "call_id": result.tool_use_id, "output": output(result)}));
    }
    let parts: Vec<_> = message.content().iter().filter_map(part).collect();
    if !parts.is_empty() {
        input.push(json!({"type": "message", "role": "user", "content": parts}));
    }
}

fn output(result: &ToolResult) -> Value {
    if result.content.iter().any(Block::holds_media) {
        result.content.iter().filter_map(part).collect()
    } else {
        result_text(result).into()
    }
}

fn part(block: &Block) -> Option<Value> {
    let text = |text: &str| json!({"type": "input_text", "text": text});
    Some(match block {
        Block::Text(block) => text(&block.text),
        Block::Document(Media { source, .. }) if source["type"] == "text" => text(source["data"].as_str()?),
        Block::Image(media) | Block::Document(media) => match (block, media_url(media)) {
            (_, None) => text("[An attachment was left out: this model cannot fetch it.]"),
            (Block::Image(_), Some(url)) => json!({"type": "input_image", "image_url": url, "detail": "auto"}),
            (_, Some(url)) if media.source["type"] == "url" => json!({"type": "input_file", "file_url": url}),
            (_, Some(url)) => json!({"type": "input_file", "filename": "document.pdf", "file_data": url}),
        },
        _ => return None,
    })
}
