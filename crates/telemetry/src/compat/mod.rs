//! The `claude_code.*` counters and events, for dashboards that were built on them.

mod commands;
mod counters;
mod log;

use agent_core::{CallOutcome, Event, EventKind, Id};
pub(crate) use counters::Counters;
pub(crate) use log::Log;
use opentelemetry::KeyValue;

/// The session that this event of the main conversation names as the current one.
fn session_of(event: &Event) -> Option<Id> {
    match (&event.kind, &event.parent_call) {
        (EventKind::TurnStarted(info), None) => Some(info.session_id),
        (EventKind::Cleared(session), None) => Some(*session),
        _ => None,
    }
}

/// Events do not say who decided on a call, so the source is always the same.
fn decision(outcome: &CallOutcome) -> [KeyValue; 2] {
    let decision = if outcome.denial.is_some() { "reject" } else { "accept" };
    [KeyValue::new("decision", decision), KeyValue::new("source", "config")]
}
