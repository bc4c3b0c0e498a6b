//! Writes the tools, the system prompt and the messages, with cache markers.
//!
//! History is copied from the encoding that each message keeps, and a marker is spliced into the copy.

use std::borrow::Cow;

use agent_core::{Block, Message, Prefix, Request, Role};
use serde_json::{Value, json};

use super::{is_fallback, without_brackets};
use crate::Caching;

const MARKER: &str = "cache_control";

/// Appends the fields, each after a comma.
pub(super) fn write(body: &mut String, request: &Request, caching: Caching, knows_fallback_blocks: bool) {
    let marker = caching.marker();
    write_prefix(body, &request.prefix, marker.as_ref());
    write_messages(body, &without_foreign_content(&request.messages, knows_fallback_blocks), marker.as_ref());
}

/// Removes what the server would reject: other providers' data and thinking, and blocks of a beta that it is not sent.
fn without_foreign_content(messages: &[Message], knows_fallback_blocks: bool) -> Cow<'_, [Message]> {
    let is_foreign = |block: &Block| block.provider_data().is_some() || (!knows_fallback_blocks && is_fallback(block));
    let has_foreign = |message: &Message| message.content().iter().any(is_foreign);
    if !messages.iter().any(has_foreign) {
        return Cow::Borrowed(messages);
    }
    let cleaned = |message: &Message| {
        let mut blocks = message.content().to_vec();
        blocks.retain(|block| !is_foreign(block) || !(block.is_thinking() || is_fallback(block)));
        blocks.iter_mut().for_each(|block| block.set_provider_data(None));
        Message::new(message.role(), blocks)
    };
    messages.iter().map(|message| if has_foreign(message) { cleaned(message) } else { message.clone() }).collect()
}

fn write_prefix(body: &mut String, prefix: &Prefix, marker: Option<&Value>) {
    let system = prefix.system();
    let part = |text: &str| Some(Block::text(text)).filter(|block| !block.is_blank()).map(|block| json!(block));
    let mut fixed = part(&system.fixed);

    if !prefix.tools().is_empty() {
        body.push_str(r#","tools":"#);
        let last_loaded = prefix.tools().iter().rposition(|tool| tool.extra.get("defer_loading") != Some(&json!(true)));
        if let (None, Some(marker), Some(at)) = (&fixed, marker, last_loaded) {
            let mut tools = json!(prefix.tools());
            tools[at][MARKER] = marker.clone();
            body.push_str(&tools.to_string());
        } else {
            body.push_str(prefix.tools_json());
        }
    }

    if let (Some(fixed), Some(marker)) = (&mut fixed, marker) {
        fixed[MARKER] = marker.clone();
    }
    let parts: Vec<Value> = [fixed, part(&system.appended), part(&system.snapshot)].into_iter().flatten().collect();
    if !parts.is_empty() {
        body.push_str(r#","system":"#);
        body.push_str(&Value::Array(parts).to_string());
    }
}

fn write_messages(body: &mut String, messages: &[Message], marker: Option<&Value>) {
    // The server looks only 20 blocks back from a marker, so the end of the previous request gets one of its own.
    let last_reply = messages.iter().rposition(|message| message.role() == Role::Assistant).unwrap_or(0);
    let marked = [last_markable(&messages[..last_reply]), last_markable(messages)];

    const FRAMING: usize = 128;
    body.reserve(messages.iter().map(|message| message.content_json().len() + FRAMING).sum());
    body.push_str(r#","messages":["#);
    let mut open = None;
    for (at, message) in messages.iter().enumerate().filter(|(_, message)| !message.content().is_empty()) {
        if open == Some(message.role()) {
            body.push(',');
        } else {
            body.push_str(if open.is_some() { "]}," } else { "" });
            body.push_str(match message.role() {
                Role::User => r#"{"role":"user","content":["#,
                Role::Assistant => r#"{"role":"assistant","content":["#,
            });
            open = Some(message.role());
        }
        let block = marked.iter().flatten().find(|(message, _)| *message == at).map(|(_, block)| *block);
        write_blocks(body, message, block.zip(marker));
    }
    body.push_str(if open.is_some() { "]}]" } else { "]" });
}

/// The message and block index of the last block that may carry a cache marker. Thinking and unknown blocks may not.
fn last_markable(messages: &[Message]) -> Option<(usize, usize)> {
    let markable = |block: &Block| !block.is_thinking() && !matches!(block, Block::Other(_));
    let mut newest_first = messages.iter().enumerate().rev();
    newest_first.find_map(|(at, message)| Some((at, message.content().iter().rposition(markable)?)))
}

fn write_blocks(body: &mut String, message: &Message, marked: Option<(usize, &Value)>) {
    let blocks = message.content();
    if blocks.iter().any(has_own_marker) || marked.is_some_and(|(at, _)| at + 1 < blocks.len()) {
        let mut encoded = json!(blocks);
        remove_markers(&mut encoded);
        if let Some((at, marker)) = marked {
            encoded[at][MARKER] = marker.clone();
        }
        body.push_str(without_brackets(&encoded.to_string()));
        return;
    }
    body.push_str(without_brackets(message.content_json()));
    if let Some((_, marker)) = marked {
        body.pop();
        body.push_str(&format!(r#","{MARKER}":{marker}}}"#));
    }
}

/// Callers pass blocks in with markers of their own, which would soon add up to more than the four allowed.
fn has_own_marker(block: &Block) -> bool {
    match block {
        Block::Text(text) => text.extra.contains_key(MARKER),
        Block::Image(media) | Block::Document(media) => media.extra.contains_key(MARKER),
        Block::ToolUse(call) => call.extra.contains_key(MARKER),
        Block::ToolResult(result) => result.content.iter().any(has_own_marker),
        Block::Other(value) => value.get(MARKER).is_some(),
        _ => false,
    }
}

fn remove_markers(blocks: &mut Value) {
    for block in blocks.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
        block.shift_remove(MARKER);
        if let Some(nested) = block.get_mut("content") {
            remove_markers(nested);
        }
    }
}
