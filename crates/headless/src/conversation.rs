//! The `assistant` and `user` messages.

use agent_core::{Block, CallOutcome, Message, Reply, Role, ToolResult};

use crate::{
    line::{MAX_LINE, cut, to_line},
    protocol::{ApiMessage, ApiUsage, AssistantMessage, UserMessage},
};

/// Escaping makes text six times as long at worst, so this much always fits on a line.
const TEXT_THAT_FITS: usize = MAX_LINE / 8;
pub(crate) const MEDIA_LEFT_OUT: &str = "[An image or document is too large for this output. The model has it.]";

/// The message for one block of a reply.
pub(crate) fn assistant(reply: &Reply, block: Block) -> AssistantMessage {
    let message = ApiMessage {
        id: reply.id.clone(),
        role: Role::Assistant,
        model: reply.model.clone(),
        content: vec![block],
        stop_reason: None,
        stop_sequence: None,
        usage: ApiUsage(reply.usage.tokens),
    };
    let request_id = reply.request_id.clone();
    AssistantMessage { message, parent_tool_use_id: None, request_id, user_message_uuid: None, error: None }
}

pub(crate) fn user(message: Message) -> UserMessage {
    UserMessage { message, parent_tool_use_id: None, tool_use_result: None, is_replay: false, is_synthetic: false }
}

/// A tool call's result. To fit on a line it loses its data, then its media, then the middle of its text.
pub(crate) fn tool_result(CallOutcome { call, output, .. }: &CallOutcome) -> UserMessage {
    let with = |content| {
        user(Message::new(Role::User, vec![Block::ToolResult(ToolResult::new(&call.id, content, output.is_error))]))
    };
    let fits = |message: &UserMessage| to_line(message).len() <= MAX_LINE;

    let mut message = with(output.content.clone());
    message.tool_use_result = Some(output.details.clone()).filter(|details| !details.is_null());
    if fits(&message) || (message.tool_use_result.take().is_some() && fits(&message)) {
        return message;
    }
    let texts: Vec<_> = output.content.iter().map(|block| block.as_text().unwrap_or(MEDIA_LEFT_OUT)).collect();
    with(vec![Block::text(cut(&texts.join("\n"), TEXT_THAT_FITS))])
}
