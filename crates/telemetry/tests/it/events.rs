//! Short ways to write events.

use agent_core::{
    Block, CallOutcome, Charge, End, EventKind, Id, ModelEvent, Money, Reply, RequestInfo, Tokens, ToolOutput, ToolUse,
    TurnResult, UserEntry,
    event::{BackgroundTask, HookRun, TurnInfo},
    hook::HookPoint,
};
use serde_json::Value;

pub(crate) const SESSION: Id = Id::from_bits(7);
pub(crate) const TOKENS: Tokens = Tokens::new(1, 20).with_cache_read(300).with_cache_writes(4_000, 50_000);

pub(crate) fn started() -> EventKind {
    EventKind::TurnStarted(TurnInfo::new(SESSION, "/project", "big"))
}

pub(crate) fn finished(end: End) -> EventKind {
    EventKind::Finished(Box::new(TurnResult::new(SESSION, end)))
}

pub(crate) fn prompt(text: &str) -> EventKind {
    EventKind::Message(UserEntry::prompt(vec![Block::text(text)]))
}

pub(crate) fn request() -> EventKind {
    EventKind::RequestStarted(RequestInfo::new("big", None))
}

pub(crate) fn charged(model: &str) -> EventKind {
    let cost = Money::from_dollars(0.25);
    EventKind::Model(ModelEvent::Charged(Charge::new(model, TOKENS, cost)))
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
    HookRun::new(Id::from_bits(id), HookPoint::Stop, "Stop")
}

pub(crate) fn subagent(call: &str) -> BackgroundTask {
    BackgroundTask::new("task", call, "Look", Some("scout".into()))
}
