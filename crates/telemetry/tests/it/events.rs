//! Short ways to write events.

use agent_core::{
    Block, CallOutcome, Charge, End, EventKind, HookPoint, HookRun, Id, ModelEvent, Money, PermissionMode, Reply, Task,
    Tokens, ToolOutput, ToolUse, TurnInfo, TurnResult, UserEntry,
};
use serde_json::Value;

pub(crate) const SESSION: Id = Id::from_bits(7);
pub(crate) const TOKENS: Tokens =
    Tokens { input: 1, output: 20, cache_read: 300, cache_write_5m: 4_000, cache_write_1h: 50_000, web_searches: 0 };

pub(crate) fn started() -> EventKind {
    EventKind::TurnStarted(TurnInfo {
        session_id: SESSION,
        root: "/project".into(),
        model: "big".into(),
        permission_mode: PermissionMode::Default,
        tools: Vec::new(),
        commands: Vec::new(),
    })
}

pub(crate) fn finished(end: End) -> EventKind {
    EventKind::Finished(Box::new(TurnResult::new(SESSION, end)))
}

pub(crate) fn prompt(text: &str) -> EventKind {
    EventKind::Message(UserEntry::prompt(vec![Block::text(text)]))
}

pub(crate) fn request() -> EventKind {
    EventKind::RequestStarted { model: "big".into(), reason: None }
}

pub(crate) fn charged(model: &str) -> EventKind {
    let cost = Money::from_dollars(0.25);
    EventKind::Model(ModelEvent::Charged(Charge { model: model.into(), tokens: TOKENS, cost, estimated: false }))
}

pub(crate) fn replied() -> EventKind {
    let mut reply = Reply::new("big", vec![Block::text("Done.")]);
    reply.usage = TOKENS.into();
    EventKind::Reply(reply)
}

pub(crate) fn called(tool: &str, input: Value) -> EventKind {
    EventKind::ToolFinished(Box::new(CallOutcome::new(ToolUse::new("call", tool, input), ToolOutput::text("ok"))))
}

pub(crate) fn hook(id: u128) -> HookRun {
    HookRun { id: Id::from_bits(id), point: HookPoint::Stop, name: "Stop".into() }
}

pub(crate) fn subagent(call: &str) -> Task {
    Task { id: "task".into(), call_id: call.into(), description: "Look".into(), subagent: Some("scout".into()) }
}
