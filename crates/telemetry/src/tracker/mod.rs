//! Joins the events that start and end a piece of work into a span.

mod model_call;
mod sinks;
mod turn;

use std::{hash::Hash, time::SystemTime};

use agent_core::{
    Event, EventKind, Id, ModelEvent, TraceContext,
    event::{HookReport, HookRun, TaskStatus},
};
use indexmap::IndexMap;
use model_call::ModelCall;
use opentelemetry::{KeyValue, trace::SpanId};
pub(crate) use sinks::Sinks;
use sinks::UNFINISHED;
use turn::Turn;

use crate::{
    names,
    span::{Operation, Span, time_of},
};

/// Far more than ever run at once.
const MAX_OPEN: usize = 256;

/// Adds work that has begun. Its end may never be reported, so a full map evicts its oldest entry, which is returned.
#[must_use]
fn insert_bounded<K: Hash + Eq, V>(open: &mut IndexMap<K, V>, key: K, value: V) -> Option<V> {
    let evicted = open.get_index_of(&key).or((open.len() >= MAX_OPEN).then_some(0));
    let evicted = evicted.and_then(|index| open.shift_remove_index(index));
    open.insert(key, value);
    evicted.map(|(_, value)| value)
}

pub(crate) struct Tracker {
    sinks: Sinks,
    /// The root span. It holds the turns, and the hooks before the first and after the last.
    run: Span,
    /// How the last turn failed.
    failure: Option<&'static str>,
    main: Option<Turn>,
    /// The running subagents, by the id of the tool call that started each.
    subagents: IndexMap<String, Turn>,
    hooks: IndexMap<Id, Span>,
}

impl Tracker {
    pub(crate) fn new(sinks: Sinks) -> Self {
        let parent = sinks.traces.as_ref().map_or(SpanId::INVALID, |(_, trace)| trace.parent);
        let run = Span::new(Operation::Run, "agent run".to_owned(), parent, SystemTime::now(), Vec::new());
        Self { sinks, run, failure: None, main: None, subagents: IndexMap::default(), hooks: IndexMap::default() }
    }

    pub(crate) fn trace(&self) -> Option<TraceContext> {
        self.sinks.traces.as_ref().map(|(_, trace)| trace.propagated(self.run.id))
    }

    pub(crate) fn observe(&mut self, event: &Event) {
        let (at, caller) = (time_of(event), event.parent_call.as_deref());
        if let Some(log) = &mut self.sinks.log {
            log.observe(event);
        }
        if let (EventKind::Model(ModelEvent::Charged(charge)), Some(metrics)) = (&event.kind, &self.sinks.metrics) {
            let mut labels = self.sinks.model_labels(&charge.model);
            labels.push(KeyValue::new(names::RESPONSE_MODEL, self.sinks.redactor.name(&charge.model)));
            metrics.record_charge(charge, &labels);
        }
        self.start_and_end(&event.kind, caller, at);
        let turn = match caller {
            Some(call) => self.subagents.get_mut(call),
            None => self.main.as_mut(),
        };
        match (turn, &event.kind) {
            (Some(turn), _) => turn.observe(event, at, &self.sinks),
            (None, EventKind::Model(ModelEvent::Charged(charge))) => {
                ModelCall::start(&charge.model, self.run.id, at, &self.sinks).end_with_charge(
                    charge,
                    None,
                    at,
                    &self.sinks,
                );
            }
            (None, _) => {}
        }
    }

    /// Ends every span, and with that lets go of the queues.
    pub(crate) fn close(self) {
        let at = SystemTime::now();
        let failure = if self.main.is_some() { Some(UNFINISHED) } else { self.failure };
        for span in self.hooks.into_values() {
            self.sinks.end(span, at, Some(UNFINISHED));
        }
        for turn in self.subagents.into_values().chain(self.main) {
            turn.close(at, Some(UNFINISHED), &self.sinks);
        }
        self.sinks.end(self.run, at, failure);
    }

    /// Starts and ends turns and hooks. A hook may outlive its turn, and a subagent its call.
    fn start_and_end(&mut self, event: &EventKind, caller: Option<&str>, at: SystemTime) {
        match (event, caller) {
            (EventKind::TurnStarted(info), None) => {
                self.run.set(names::CONVERSATION, info.session_id.to_string());
                if let Some(dropped) = self.main.replace(Turn::start("main", self.run.id, at, &self.sinks)) {
                    dropped.close(at, Some(UNFINISHED), &self.sinks);
                }
            }
            (EventKind::TurnStarted(_), Some(call)) if self.subagents.get(call).is_none() => {
                self.start_subagent("subagent", call, None, at);
            }
            (EventKind::TaskStarted(task), _) => {
                if let Some(kind) = &task.subagent {
                    self.start_subagent(kind, &task.call_id, caller, at);
                }
            }
            (EventKind::Finished(result), _) => {
                if caller.is_none() {
                    self.failure = (!result.is_success()).then(|| result.end.name());
                }
                if let Some(turn) = caller.map_or_else(|| self.main.take(), |call| self.subagents.shift_remove(call)) {
                    turn.finish(result, at, &self.sinks);
                }
            }
            // A subagent that could not start, or was cut off, has no result.
            (EventKind::TaskFinished(task, report), _) if task.subagent.is_some() => {
                if let Some(turn) = self.subagents.shift_remove(task.call_id.as_str()) {
                    turn.close(at, (report.status != TaskStatus::Completed).then_some(UNFINISHED), &self.sinks);
                }
            }
            (EventKind::HookStarted(run), _) => self.start_hook(run, caller, at),
            (EventKind::HookFinished(run, report), _) => self.end_hook(run, report, at),
            _ => {}
        }
    }

    fn turn(&self, caller: Option<&str>) -> Option<&Turn> {
        caller.map_or(self.main.as_ref(), |call| self.subagents.get(call))
    }

    fn innermost(&self, caller: Option<&str>) -> SpanId {
        self.turn(caller).map_or(self.run.id, Turn::innermost)
    }

    fn start_subagent(&mut self, kind: &str, call: &str, caller: Option<&str>, at: SystemTime) {
        let parent = self.turn(caller).and_then(|turn| turn.span_of_call(call));
        let turn = Turn::start(kind, parent.unwrap_or_else(|| self.innermost(caller)), at, &self.sinks);
        if let Some(evicted) = insert_bounded(&mut self.subagents, call.to_owned(), turn) {
            evicted.close(at, Some(UNFINISHED), &self.sinks);
        }
    }

    fn start_hook(&mut self, run: &HookRun, caller: Option<&str>, at: SystemTime) {
        let name = format!("hook {}", self.sinks.redactor.name(&run.name));
        let labels = vec![KeyValue::new("agent.hook.event", format!("{:?}", run.point))];
        let span = Span::new(Operation::Hook, name, self.innermost(caller), at, labels).known_as(run.id);
        if let Some(evicted) = insert_bounded(&mut self.hooks, run.id, span) {
            self.sinks.end(evicted, at, Some(UNFINISHED));
        }
    }

    fn end_hook(&mut self, run: &HookRun, report: &HookReport, at: SystemTime) {
        let Some(mut span) = self.hooks.shift_remove(&run.id) else { return };
        if let Some(code) = report.exit_code {
            span.set("process.exit.code", i64::from(code));
        }
        self.sinks.end(span, at, report.failure.is_some().then_some("hook_error"));
    }
}
