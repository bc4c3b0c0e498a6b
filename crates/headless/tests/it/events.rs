//! Events to feed in.

use agent_core::{
    Block, CallOutcome, End, Event, EventKind, Id, PermissionMode, Reply, ToolOutput, ToolUse, TurnResult,
    event::TurnInfo,
};
use agent_headless::{Encoder, Options};
use serde_json::{Value, json};

pub(crate) const SESSION: Id = Id::from_bits(1);

pub(crate) fn encoder() -> Encoder {
    Encoder::new(SESSION, Options::default())
}

pub(crate) fn started() -> Event {
    let mut turn = TurnInfo::new(SESSION, "/repo", "m");
    turn.permission_mode = PermissionMode::AcceptEdits;
    turn.tools = vec!["Agent".to_owned(), "Bash".to_owned()];
    turn.commands = vec!["compact".to_owned()];
    Event::now(EventKind::TurnStarted(turn))
}

pub(crate) fn call() -> ToolUse {
    ToolUse::new("call_1", "Bash", json!({"command": "make"}))
}

pub(crate) fn reply() -> Event {
    let blocks = vec![Block::thinking("Hm.", "sig"), Block::text("Building."), Block::ToolUse(call())];
    let mut reply = Reply::new("m", blocks);
    reply.id = "msg_1".to_owned();
    Event::now(EventKind::Reply(reply))
}

pub(crate) fn tool_finished(output: ToolOutput) -> Event {
    Event::now(EventKind::ToolFinished(Box::new(CallOutcome::new(call(), output))))
}

pub(crate) fn finished(end: End, text: &str) -> Event {
    let mut result = TurnResult::new(SESSION, end);
    result.text = text.to_owned();
    Event::now(EventKind::Finished(Box::new(result)))
}

pub(crate) fn notice() -> Event {
    Event::now(EventKind::Notice("Mind this.".to_owned()))
}

pub(crate) fn in_subagent(mut event: Event) -> Event {
    event.parent_call = Some("spawn_1".into());
    event
}

/// Each message's subtype, or its type if it has none.
pub(crate) fn kinds(messages: &[Value]) -> Vec<&str> {
    messages.iter().map(|message| message.get("subtype").unwrap_or(&message["type"]).as_str().unwrap()).collect()
}

/// The JSON of these events' messages.
pub(crate) fn encode(encoder: &mut Encoder, events: &[Event]) -> Vec<Value> {
    events.iter().flat_map(|event| encoder.encode(event)).map(|message| json!(message)).collect()
}
