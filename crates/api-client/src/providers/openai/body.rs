//! A prompt in the form of chat completions.

use agent_core::{Block, Message, Request, Role, ToolResult, message::Media, text_of};
use serde_json::{Value, json};

pub(super) fn add_prompt(body: &mut Value, request: &Request) {
    let system = request.prefix.system();
    let parts = [&system.fixed, &system.appended, &system.snapshot].map(String::as_str);
    let parts: Vec<&str> = parts.into_iter().filter(|part| !part.trim().is_empty()).collect();
    let mut messages = Vec::new();
    if !parts.is_empty() {
        messages.push(json!({"role": "system", "content": parts.join("\n\n")}));
    }
    // Many chat templates insist that roles alternate.
    for turn in request.messages.chunk_by(|a, b| a.role() == b.role()) {
        match turn[0].role() {
            Role::User => add_user_turn(&mut messages, turn),
            Role::Assistant => messages.push(assistant_turn(turn)),
        }
    }
    body["messages"] = Value::Array(messages);

    // A tool without a schema is one that Anthropic's servers would have run.
    let tools = request.prefix.tools().iter().filter(|tool| !tool.input_schema.is_null()).map(|tool| {
        let function = json!({"name": tool.name, "description": tool.description, "parameters": tool.input_schema});
        json!({"type": "function", "function": function})
    });
    let tools: Vec<Value> = tools.collect();
    if !tools.is_empty() {
        body["tools"] = Value::Array(tools);
    }
}

fn assistant_turn(turn: &[Message]) -> Value {
    let mut message = json!({"role": "assistant", "content": turn.iter().map(Message::text).collect::<String>()});
    let calls = turn.iter().flat_map(Message::tool_uses).map(|call| {
        json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.input.to_string()}})
    });
    let calls: Vec<Value> = calls.collect();
    if !calls.is_empty() {
        message["tool_calls"] = Value::Array(calls);
    }
    message
}

fn add_user_turn(messages: &mut Vec<Value>, turn: &[Message]) {
    let mut parts = Vec::new();
    for block in turn.iter().flat_map(Message::content) {
        let Block::ToolResult(result) = block else {
            parts.extend(part(block));
            continue;
        };
        messages.push(json!({"role": "tool", "tool_call_id": result.tool_use_id, "content": result_text(result)}));
        parts.extend(result.content.iter().filter(|block| block.holds_media()).filter_map(part));
    }
    if parts.is_empty() {
        return;
    }
    let only_text: Option<Vec<&str>> = parts.iter().map(|part| part["text"].as_str()).collect();
    let content = only_text.map(|texts| texts.join("\n\n")).map_or_else(|| Value::Array(parts), Value::String);
    messages.push(json!({"role": "user", "content": content}));
}

/// A tool message holds text alone and has no flag for failure.
fn result_text(result: &ToolResult) -> String {
    let mut text = text_of(&result.content);
    if result.is_error {
        text.insert_str(0, "The call failed: ");
    }
    if result.content.iter().any(Block::holds_media) {
        text.push_str("\n[The attachment is in the next user message.]");
    }
    text
}

fn part(block: &Block) -> Option<Value> {
    let text = |text: &str| json!({"type": "text", "text": text});
    Some(match block {
        Block::Text(block) => text(&block.text),
        Block::Image(image) => match image_url(image) {
            Some(url) => json!({"type": "image_url", "image_url": {"url": url}}),
            None => text("[An image was left out: this model cannot fetch it.]"),
        },
        Block::Document(Media { source, .. }) if source["type"] == "text" => text(source["data"].as_str()?),
        Block::Document(_) => text("[A document was left out: this model takes only text and images.]"),
        _ => return None,
    })
}

fn image_url(Media { source, .. }: &Media) -> Option<String> {
    match source["url"].as_str() {
        Some(url) => Some(url.to_owned()),
        None => Some(format!("data:{};base64,{}", source["media_type"].as_str()?, source["data"].as_str()?)),
    }
}
