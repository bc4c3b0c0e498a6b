//! The part of a reply that has arrived, which is kept if the time runs out before the rest does.

use agent_core::{Block, Reply, StopReason};
use serde_json::Value;

#[derive(Default)]
pub(super) struct PartialReply {
    texts: Vec<String>,
    /// Whether the model has got past its thinking.
    pub has_output: bool,
}

impl PartialReply {
    /// Adds an event of the stream, in the Messages API's shape.
    pub(super) fn add(&mut self, event: &Value) {
        let (block, delta) = (&event["content_block"], &event["delta"]);
        self.has_output |= block["type"] == "text" || block["type"] == "tool_use";
        if block["type"] == "text" {
            self.texts.push(block["text"].as_str().unwrap_or_default().to_owned());
        } else if let Some((text, more)) = self.texts.last_mut().zip(delta["text"].as_str()) {
            text.push_str(more);
        }
    }

    pub(super) fn into_reply(self, model: String) -> Option<Reply> {
        let mut reply = Reply::new(model, self.texts.into_iter().map(Block::text).collect());
        reply.stop_reason = StopReason::Other("timeout".to_owned());
        Some(reply).filter(|reply| !reply.message.content().is_empty())
    }
}
