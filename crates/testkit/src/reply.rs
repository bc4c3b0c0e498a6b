//! Makes a scripted reply fit its request: ids, signatures, `max_tokens` and usage.

use agent_core::{StopReason, Tokens};
use serde_json::{Value, json};

use crate::{
    Answer,
    answer::{Draft, Piece},
    prompt::{Prompt, block_type, count_tokens, string},
    signature::Binding,
};

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) id: String,
    model: String,
    pub(crate) pieces: Vec<Piece>,
    pub(crate) stop_reason: StopReason,
    pub(crate) stop_details: Value,
    pub(crate) tokens: Tokens,
    usage_fields: Vec<(String, Value)>,
    pub(crate) overlapping: bool,
}

impl Draft {
    /// The field that deltas build up, and its text.
    pub(crate) fn streamed(&self) -> Option<(&'static str, String)> {
        match block_type(&self.block) {
            "text" => Some(("text", string(&self.block["text"]).to_owned())),
            "thinking" => Some(("thinking", string(&self.block["thinking"]).to_owned())),
            "tool_use" | "server_tool_use" | "mcp_tool_use" => {
                Some(("input", self.raw_input.clone().unwrap_or_else(|| self.block["input"].to_string())))
            }
            _ => None,
        }
    }

    fn cut(&mut self, share: f64) {
        let Some((field, mut text)) = self.streamed() else { return };
        text.truncate(text.floor_char_boundary((text.len() as f64 * share) as usize));
        if field == "input" {
            self.block["input"] = json!({});
            self.raw_input = Some(text);
        } else {
            self.block[field] = text.into();
        }
    }
}

impl Reply {
    pub(crate) fn new(answer: Answer, prompt: &Prompt<'_>, input: Tokens, number: usize, bytes_per_token: f64) -> Self {
        let Answer { mut pieces, mut stop_reason, .. } = answer;
        let breaks = |piece: &Piece| matches!(piece, Piece::Fault(_) | Piece::Block(Draft { fault: Some(_), .. }));
        pieces.truncate(pieces.iter().position(breaks).map_or(usize::MAX, |index| index + 1));

        let size = |piece: &Piece| match piece {
            Piece::Block(draft) => count_tokens(&draft.block, bytes_per_token),
            _ => 0,
        };
        let sizes: Vec<u64> = pieces.iter().map(size).collect();
        let wanted = answer.output_tokens.unwrap_or(sizes.iter().sum()).max(1);
        let output = wanted.min(prompt.body["max_tokens"].as_u64().unwrap_or(0));
        if output < wanted && answer.usage.is_none() {
            cut(&mut pieces, &sizes, output as f64 / wanted as f64);
            stop_reason = Some(StopReason::MaxTokens);
        }

        // Ids depend on the prompt, so that a conversation that moves to a new server meets none twice.
        let mut binding = Binding::after(prompt);
        let unique = binding.content().number(number as u64);
        let mut has_calls = false;
        for (index, piece) in pieces.iter_mut().enumerate() {
            let Piece::Block(Draft { block, .. }) = piece else { continue };
            has_calls |= block_type(block) == "tool_use";
            if block_type(block).ends_with("tool_use") && block["id"].is_null() {
                block["id"] = format!("toolu_{:016x}{index:02}", unique.0).into();
            }
            if answer.overlapping && block_type(block) == "thinking" {
                block["signature"] = "".into();
            }
            binding.sign(block);
        }
        let mut billed = input;
        billed.output = output;
        Self {
            id: format!("msg_{:016x}", unique.0),
            model: string(&prompt.body["model"]).to_owned(),
            pieces,
            stop_reason: stop_reason.unwrap_or(if has_calls { StopReason::ToolUse } else { StopReason::EndTurn }),
            stop_details: answer.stop_details,
            tokens: answer.usage.unwrap_or(billed),
            usage_fields: answer.usage_fields,
            overlapping: answer.overlapping,
        }
    }

    pub(crate) fn drafts(&self) -> impl Iterator<Item = &Draft> {
        self.pieces.iter().filter_map(|piece| match piece {
            Piece::Block(draft) => Some(draft),
            _ => None,
        })
    }

    pub(crate) fn usage(&self) -> Value {
        let mut usage = self.tokens.to_api();
        usage["server_tool_use"]["web_fetch_requests"] = 0.into();
        usage["service_tier"] = "standard".into();
        for (name, value) in &self.usage_fields {
            usage[name] = value.clone();
        }
        usage
    }

    /// The whole reply, as a request without `stream` gets it.
    pub(crate) fn message(&self) -> Value {
        json!({
            "id": self.id,
            "type": "message",
            "role": "assistant",
            "model": self.model,
            "content": self.drafts().map(|draft| &draft.block).collect::<Vec<_>>(),
            "stop_reason": self.stop_reason,
            "stop_sequence": null,
            "stop_details": self.stop_details,
            "usage": self.usage(),
        })
    }
}

/// Keeps this share of the reply, ending inside a block.
fn cut(pieces: &mut Vec<Piece>, sizes: &[u64], share: f64) {
    let mut left = sizes.iter().sum::<u64>() as f64 * share;
    for (index, &size) in sizes.iter().enumerate() {
        if let (Piece::Block(draft), true) = (&mut pieces[index], left < size as f64) {
            draft.cut(left / size as f64);
            return pieces.truncate(index + 1);
        }
        left -= size as f64;
    }
}
