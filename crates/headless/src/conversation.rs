//! The `assistant` and `user` messages.

use agent_core::{Block, CallOutcome, Id, Reply, Tokens, ToolResult, text_of};
use serde_json::{Value, json};

use crate::line::{MAX_LINE, shortened, to_line};

/// Escaping makes text six times as long at worst, so this much always fits on a line.
const TEXT_THAT_FITS: usize = MAX_LINE / 8;
pub(crate) const MEDIA_LEFT_OUT: &str = "[An image or document is too large for this output. The model has it.]";

/// One block of a reply. The protocol reports why the model stopped in the result alone.
pub(crate) fn assistant(reply: &Reply, block: &Block, prompt: Option<Id>) -> Value {
    let mut message = assistant_message(&reply.id, &reply.model, block, &reply.usage.tokens);
    if let Some(request) = &reply.request_id {
        message["request_id"] = json!(request);
    }
    if let Some(prompt) = prompt {
        message["user_message_uuid"] = json!(prompt);
    }
    message
}

/// Hosts learn the kind of an API failure from a reply that no model wrote.
pub(crate) fn failed_reply(id: Id, kind: &str, text: &str) -> Value {
    let mut message = assistant_message(&id.to_string(), "<synthetic>", &Block::text(text), &Tokens::default());
    message["error"] = json!(kind);
    message
}

fn assistant_message(id: &str, model: &str, block: &Block, tokens: &Tokens) -> Value {
    json!({
        "type": "assistant",
        "message": {
            "id": id,
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": [block],
            "stop_reason": null,
            "stop_sequence": null,
            "usage": tokens.to_api(),
        },
        "parent_tool_use_id": null,
    })
}

pub(crate) fn user(content: &[Block]) -> Value {
    json!({"type": "user", "message": {"role": "user", "content": content}, "parent_tool_use_id": null})
}

/// A call's result. To fit on a line it gives up its data, then its media, then the middle of its text.
pub(crate) fn tool_result(outcome: &CallOutcome) -> Value {
    let output = &outcome.output;
    let with = |content| user(&[Block::ToolResult(ToolResult::new(&outcome.call.id, content, output.is_error))]);
    let fits = |message: &Value| to_line(message).len() <= MAX_LINE;

    let mut message = with(output.content.clone());
    if !output.details.is_null() {
        message["tool_use_result"] = output.details.clone();
        if fits(&message) {
            return message;
        }
        message = with(output.content.clone());
    }
    if fits(&message) {
        return message;
    }
    let as_text = |block: &Block| Block::text(block.as_text().unwrap_or(MEDIA_LEFT_OUT));
    let text = text_of(&output.content.iter().map(as_text).collect::<Vec<_>>());
    with(vec![Block::text(shortened(&text, TEXT_THAT_FITS))])
}
