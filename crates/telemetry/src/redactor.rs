//! The one way by which text from users, models and tools gets into telemetry.

use agent_core::{Block, Reply, Secrets, ToolOutput, ToolUse, UserEntry};
use serde_json::{Value, json};

const MAX_NAME_BYTES: usize = 256;
const MAX_CONTENT_BYTES: usize = 8 * 1024;
const MAX_PARTS: usize = 16;

/// Masks and cuts text, and withholds the content that the user has not opted in to send.
#[derive(Clone)]
pub(crate) struct Redactor {
    pub prompts: bool,
    pub arguments: bool,
    pub replies: bool,
    pub results: bool,
    pub secrets: Secrets,
}

impl Redactor {
    /// Redacts a name or an id, which a model or a server may have chosen.
    pub(crate) fn name(&self, name: &str) -> String {
        self.mask_and_cut(name, MAX_NAME_BYTES)
    }

    pub(crate) fn prompt(&self, prompt: &UserEntry) -> Option<String> {
        self.prompts.then(|| self.mask_and_cut(&prompt.message.text(), MAX_CONTENT_BYTES))
    }

    /// The prompt as `gen_ai.input.messages`.
    pub(crate) fn input_messages(&self, prompt: &UserEntry) -> Option<String> {
        Some(json!([{"role": "user", "parts": [{"type": "text", "content": self.prompt(prompt)?}]}]).to_string())
    }

    /// The reply's text and tool calls as `gen_ai.output.messages`. Each part is cut, so that the whole stays JSON.
    pub(crate) fn output_messages(&self, reply: &Reply) -> Option<String> {
        let part = |block: &Block| match block {
            Block::Text(text) => {
                Some(json!({"type": "text", "content": self.mask_and_cut(&text.text, MAX_CONTENT_BYTES)}))
            }
            Block::ToolUse(call) => {
                let arguments =
                    self.arguments(call).map(|text| serde_json::from_str(&text).unwrap_or(Value::String(text)));
                let (id, name) = (self.name(&call.id), self.name(&call.name));
                Some(json!({"type": "tool_call", "id": id, "name": name, "arguments": arguments}))
            }
            _ => None,
        };
        self.replies.then(|| {
            let parts: Vec<_> = reply.message.content().iter().filter_map(part).take(MAX_PARTS).collect();
            json!([{"role": "assistant", "parts": parts, "finish_reason": self.stop_reason(reply)}]).to_string()
        })
    }

    pub(crate) fn stop_reason(&self, reply: &Reply) -> Option<String> {
        json!(reply.stop_reason).as_str().map(|reason| self.name(reason))
    }

    pub(crate) fn arguments(&self, call: &ToolUse) -> Option<String> {
        self.arguments.then(|| {
            // JSON's escapes would hide a secret that holds a quote or a line break.
            let mut input = call.input.clone();
            self.secrets.mask_json(&mut input);
            self.mask_and_cut(&input.to_string(), MAX_CONTENT_BYTES)
        })
    }

    pub(crate) fn result(&self, output: &ToolOutput) -> Option<String> {
        self.results.then(|| self.mask_and_cut(&output.to_text(), MAX_CONTENT_BYTES))
    }

    /// Masks before it cuts, so that no cut leaves half of a secret.
    fn mask_and_cut(&self, text: &str, limit: usize) -> String {
        let masked = self.secrets.mask(text);
        masked[..masked.floor_char_boundary(limit)].to_owned()
    }
}
