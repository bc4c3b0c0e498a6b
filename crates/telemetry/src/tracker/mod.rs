//! Joins the events that start and end a piece of work into a span.

mod model_call;
mod open;
mod output;
mod turn;

use std::time::SystemTime;

use agent_core::{
    Event, EventKind, Id, ModelEvent,
    event::{HookReport, HookRun, TaskStatus},
};
use model_call::ModelCall;
use open::Open;
use opentelemetry::{KeyValue, trace::SpanId};
pub(crate) use output::Output;
use output::UNFINISHED;
use turn::Turn;

use crate::span::{Span, Work, time_of};

pub(crate) struct Tracker {
    output: Output,
    /// Holds the turns, and the hooks before the first and after the last.
    run: Span,
    /// How the last turn failed.
    failure: Option<&'static str>,
    main: Option<Turn>,
    /// By the call that started each.
    subagents: Open<String, Turn>,
    hooks: Open<Id, Span>,
}

impl Tracker {
    pub(crate) fn new(output: Output) -> Self {
        let parent = output.traces.as_ref().map_or(SpanId::INVALID, |(_, trace)| trace.parent);
        let run = Span::new(Work::Run, "agent run".to_owned(), parent, SystemTime::now(), Vec::new());
        Self { output, run, failure: None, main: None, subagents: Open::default(), hooks: Open::default() }
    }

    pub(crate) fn see(&mut self, event: &Event) {
        let (at, caller) = (time_of(event), event.parent_call.as_deref());
        if let Some(log) = &mut self.output.log {
            log.see(event);
        }
        if let (EventKind::Model(ModelEvent::Charged(charge)), Some(metrics)) = (&event.kind, &self.output.metrics) {
            metrics.charged(charge, &self.output.model_labels(&charge.model));
        }
        self.start_and_end(&event.kind, caller, at);
        let turn = match caller {
            Some(call) => self.subagents.get_mut(call),
            None => self.main.as_mut(),
        };
        match (turn, &event.kind) {
            (Some(turn), kind) => turn.see(kind, at, &self.output),
            (None, EventKind::Model(ModelEvent::Charged(charge))) => {
                ModelCall::start(&charge.model, self.run.id, at, &self.output).pay(charge, None, at, &self.output);
            }
            (None, _) => {}
        }
    }

    /// Ends every span, and with that lets go of the queues.
    pub(crate) fn close(mut self) {
        let at = SystemTime::now();
        let failure = if self.main.is_some() { Some(UNFINISHED) } else { self.failure };
        for span in self.hooks.drain() {
            self.output.end(span, at, Some(UNFINISHED));
        }
        for turn in self.subagents.drain().chain(self.main) {
            turn.close(at, Some(UNFINISHED), &self.output);
        }
        self.output.end(self.run, at, failure);
    }

    /// Starts and ends turns and hooks. A hook may outlive its turn, and a subagent its call.
    fn start_and_end(&mut self, event: &EventKind, caller: Option<&str>, at: SystemTime) {
        match (event, caller) {
            (EventKind::TurnStarted(info), None) => {
                self.run.set("gen_ai.conversation.id", info.session_id.to_string());
                if let Some(dropped) = self.main.replace(Turn::start("main", self.run.id, at, &self.output)) {
                    dropped.close(at, Some(UNFINISHED), &self.output);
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
                if let Some(turn) = caller.map_or_else(|| self.main.take(), |call| self.subagents.remove(call)) {
                    turn.finish(result, at, &self.output);
                }
            }
            // A subagent that could not start, or was cut off, has no result.
            (EventKind::TaskFinished(task, report), _) if task.subagent.is_some() => {
                if let Some(turn) = self.subagents.remove(task.call_id.as_str()) {
                    turn.close(at, (report.status != TaskStatus::Completed).then_some(UNFINISHED), &self.output);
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
        let turn = Turn::start(kind, parent.unwrap_or_else(|| self.innermost(caller)), at, &self.output);
        if let Some(displaced) = self.subagents.insert(call.to_owned(), turn) {
            displaced.close(at, Some(UNFINISHED), &self.output);
        }
    }

    fn start_hook(&mut self, run: &HookRun, caller: Option<&str>, at: SystemTime) {
        let name = format!("hook {}", self.output.text.name(&run.name));
        let labels = vec![KeyValue::new("agent.hook.event", format!("{:?}", run.point))];
        let span = Span::new(Work::Hook, name, self.innermost(caller), at, labels);
        if let Some(displaced) = self.hooks.insert(run.id, span) {
            self.output.end(displaced, at, Some(UNFINISHED));
        }
    }

    fn end_hook(&mut self, run: &HookRun, report: &HookReport, at: SystemTime) {
        let Some(mut span) = self.hooks.remove(&run.id) else { return };
        if let Some(code) = report.exit_code {
            span.set("process.exit.code", i64::from(code));
        }
        self.output.end(span, at, report.failure.is_some().then_some("hook_error"));
    }
}
