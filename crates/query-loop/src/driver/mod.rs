//! Performs the machine's actions, through the traits of `agent-core`.

mod actions;
mod attempts;
mod commands;
mod components;
mod deadline;
mod ending;
mod initial_context;
mod journal;
mod model_call;
mod partial_reply;
mod prompt_cache;
mod queue;
mod rewind;
mod submit;
mod tool_summary;
mod tracking;

use std::{
    io,
    sync::{Arc, OnceLock},
    time::Duration,
};

use agent_core::{
    CancellationToken, CostReport, Entry, EventKind, History, HookEvent, Id, Model, ModelEvent, Record, Scope, Secrets,
    StateChange, Timestamp, Tokens, TurnResult,
    event::EventSender,
    hook::{HookOutcome, SessionEndReason, SessionStartSource},
    journal::{StateRecorder, StateRequest},
    message::estimate_tokens,
    tool::ToolBatch,
    turn::NextWriter,
};
pub(crate) use attempts::AttemptPlan;
pub(crate) use components::Components;
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, mpsc::Receiver},
    task::JoinSet,
    time::Instant,
};
use tracing::{Instrument, Span, debug_span};

use crate::{
    ContextUsage, Handle, Prompt,
    machine::{Action, Allowances, Halt, Input, Machine, NewEntry, TurnStats},
};

pub(crate) struct Driver {
    model: Arc<dyn Model>,
    components: Components,
    pub machine: Machine,
    pub handle: Handle,
    events: EventSender,
    stats: Arc<Mutex<TurnStats>>,
    subagent_charged: Arc<Notify>,
    writes: Arc<tracking::WriteWatcher>,
    /// Who may have written to the working tree since the last checkpoint.
    writer: NextWriter,
    recorder: StateRecorder,
    state_requests: Receiver<StateRequest>,
    default_model: String,
    /// The source for the `SessionStart` hooks, while they have yet to run.
    pending_start: Option<SessionStartSource>,
    /// The context that the `SessionStart` hooks returned, until it is recorded.
    start_hook_context: Vec<String>,
    /// The reason that a `SessionStart` hook gave for stopping the run, until the next turn reports it.
    start_hook_stop: Option<String>,
    just_compacted: bool,
    /// Records that history has but the journal failed to store. They are retried before any later record.
    unsaved: Vec<Record>,
    /// The meter's totals at the last `/clear`, which belong to the sessions before this one.
    cleared_cost: CostReport,
    background: JoinSet<()>,
    created: Instant,
    attempt: attempts::AttemptProgress,
}

/// The driver's state for the running turn. The turn's future owns it, so dropping the turn ends its tool calls.
struct ActiveTurn {
    cancel: CancellationToken,
    /// The token of tool calls. It follows `cancel`, and is also cancelled to leave time for a report.
    work: CancellationToken,
    /// When the running batch is stopped for that reason.
    end_of_batch: Option<Instant>,
    cancelled_at: Arc<OnceLock<Instant>>,
    /// Notified whenever the turn is cancelled and none of its subagents still runs.
    subagents_ended: Arc<Notify>,
    prompt_id: Option<Id>,
    started: Instant,
    batch: Option<Box<dyn ToolBatch>>,
    /// The changes to the work state since attachments were last collected.
    new_changes: Vec<StateChange>,
    batch_excerpts: tool_summary::BatchExcerpts,
    api_time: Duration,
    cached_prompt: Option<prompt_cache::CachedPrompt>,
    has_called_model: bool,
}

impl ActiveTurn {
    /// Passes prompts' changes on to attachment sources, so that an `@file` loads its folder's rules as a Read does.
    fn note_changes(&mut self, entries: &[NewEntry]) {
        for new in entries {
            if let Entry::User(user) = &new.entry {
                self.new_changes.extend_from_slice(&user.changes);
            }
        }
    }
}

impl Driver {
    pub(crate) fn new(
        model: Arc<dyn Model>,
        components: Components,
        machine: Machine,
        handle: Handle,
        events: EventSender,
        source: SessionStartSource,
    ) -> Self {
        let (stats, subagent_charged) = (Arc::<Mutex<TurnStats>>::default(), Arc::<Notify>::default());
        let writes = Arc::<tracking::WriteWatcher>::default();
        let (counted, charged, written) = (stats.clone(), subagent_charged.clone(), writes.clone());
        let events = events.inspect(move |event| {
            counted.lock().count(event);
            written.observe(event);
            if event.parent_call.is_some() && matches!(event.kind, EventKind::Model(ModelEvent::Charged(_))) {
                charged.notify_one();
            }
        });
        let (recorder, state_requests) = StateRecorder::channel();
        let driver = Self {
            stats,
            subagent_charged,
            writes,
            writer: NextWriter::Nobody,
            recorder,
            state_requests,
            default_model: machine.settings.model.clone(),
            cleared_cost: CostReport::default(),
            pending_start: Some(source),
            start_hook_context: Vec::new(),
            start_hook_stop: None,
            just_compacted: false,
            unsaved: Vec::new(),
            background: JoinSet::new(),
            created: Instant::now(),
            attempt: attempts::AttemptProgress::default(),
            model,
            components,
            machine,
            handle,
            events,
        };
        driver.publish_usage();
        driver
    }

    pub(crate) fn secrets(&self) -> &Secrets {
        &self.components.secrets
    }

    pub(crate) fn scope(&self, cancel: CancellationToken) -> Scope {
        let mut scope = Scope::new(&self.components.root);
        scope.secrets = self.secrets().clone();
        scope.session_id = self.machine.session_id();
        scope.transcript_path = self.components.journal.as_ref().and_then(|journal| journal.path());
        scope.permission_mode = self.handle.permission_mode();
        scope.subagent.clone_from(&self.components.subagent);
        scope.events = self.events.clone();
        scope.recorder = self.recorder.clone();
        scope.cancel = cancel;
        scope.trace.clone_from(&self.components.trace);
        scope
    }

    pub(crate) async fn run_turn(
        &mut self,
        prompt: Prompt,
        cancel: CancellationToken,
        subagents_ended: Arc<Notify>,
    ) -> TurnResult {
        *self.stats.lock() = TurnStats::default();
        self.machine.allowances = Allowances::default();
        let (deadline, cancelled_at) = (self.components.deadline, Arc::<OnceLock<Instant>>::default());
        let mut turn = ActiveTurn {
            cancel: cancel.clone(),
            work: cancel.child_token(),
            end_of_batch: None,
            cancelled_at: cancelled_at.clone(),
            subagents_ended,
            prompt_id: prompt.id,
            started: Instant::now(),
            batch: None,
            new_changes: Vec::new(),
            batch_excerpts: tool_summary::BatchExcerpts::default(),
            api_time: Duration::ZERO,
            cached_prompt: None,
            has_called_model: false,
        };
        let cancel_at_deadline = async {
            match deadline {
                Some(deadline) => drop(tokio::time::timeout_at(deadline.into(), cancel.cancelled()).await),
                None => cancel.cancelled().await,
            }
            cancel.cancel();
            cancelled_at.get_or_init(Instant::now);
            std::future::pending().await
        };
        let span = debug_span!("turn", session = %self.machine.session_id());
        let running = async {
            let input = self.submit_attempt(prompt, &mut turn).await;
            self.run_machine(input, &mut turn).await
        };
        tokio::select! {
            biased;
            never = cancel_at_deadline => never,
            result = running.instrument(span) => result,
        }
    }

    async fn run_machine(&mut self, mut input: Input, turn: &mut ActiveTurn) -> TurnResult {
        loop {
            self.apply_steering();
            self.update_allowances();
            let step = self.machine.step(input, Timestamp::now());
            if let Action::Finish(result) = step.action {
                return *result;
            }
            if step.action.can_be_halted() || !step.records.is_empty() {
                self.publish_usage();
            }
            let stored = self.commit(step.records).await;
            for event in step.events {
                self.events.send(event).await;
            }
            let span = span_of(&step.action);
            input = match stored {
                Err(error) if step.action.can_be_halted() => Input::Halt(Halt::JournalFailed(error.to_string())),
                // A turn that is ending carries on, and retries the unsaved records when it syncs.
                Ok(()) | Err(_) => self.perform_keeping_cache(step.action, turn).instrument(span).await,
            };
        }
    }

    /// Why the turn was cancelled.
    fn halt_cause(&self) -> Halt {
        let late = self.components.deadline.is_some_and(|deadline| Instant::now() >= deadline.into());
        match (late, self.handle.steering().suspended) {
            (true, _) => Halt::Timeout,
            (false, true) => Halt::Suspended,
            (false, false) => Halt::Interrupted,
        }
    }

    fn apply_steering(&mut self) {
        let mut steering = self.handle.steering();
        if let Some(model) = steering.model.take() {
            self.machine.settings.model = model.unwrap_or_else(|| self.default_model.clone());
        }
        if let Some(effort) = steering.effort.take() {
            self.machine.settings.effort = effort;
        }
        if let Some(thinking) = steering.thinking.take() {
            self.machine.settings.thinking = thinking;
        }
    }

    fn publish_usage(&self) {
        self.publish_usage_of(self.machine.history());
        self.handle.steering().money_for_report = self.machine.money_for_report();
    }

    fn publish_usage_of(&self, history: &History) {
        let tools = history.prefix().map_or(0, |prefix| estimate_tokens(prefix.tools_json().len()));
        self.handle.steering().usage = ContextUsage {
            model: self.machine.model().to_owned(),
            window: self.machine.context_window(),
            total: history.size().total(),
            system_prompt: history.prefix().map_or(0, |prefix| prefix.estimated_tokens().saturating_sub(tools)),
            tools,
        };
    }

    fn metered(&self) -> CostReport {
        self.components.meter.as_ref().map(|meter| meter.report()).unwrap_or_default()
    }

    /// This session's cost: the meter's totals, less those at the last `/clear`.
    fn cost(&self) -> CostReport {
        let mut cost = self.metered();
        cost.api_time = cost.api_time.saturating_sub(self.cleared_cost.api_time);
        cost.models.retain(|model, totals| {
            let Some(before) = self.cleared_cost.models.get(model) else { return true };
            totals.tokens = totals.tokens.saturating_sub(before.tokens);
            totals.cost = totals.cost.zip(before.cost).map(|(total, before)| total - before);
            totals.tokens != Tokens::default()
        });
        cost
    }

    pub(crate) async fn close(&mut self) -> io::Result<()> {
        self.background.shutdown().await;
        self.end_session(SessionEndReason::Other, &self.scope(CancellationToken::new())).await;
        self.commit(Vec::new()).await
    }

    async fn end_session(&mut self, reason: SessionEndReason, scope: &Scope) {
        if self.pending_start.replace(SessionStartSource::Resume).is_none() && self.components.subagent.is_none() {
            self.hook(HookEvent::SessionEnd(reason), scope).await;
        }
    }

    async fn hook(&self, event: HookEvent<'_>, scope: &Scope) -> HookOutcome {
        let (point, subject) = event.point_and_subject(scope);
        match self.components.hooks.as_ref().filter(|hooks| hooks.watches(point, subject)) {
            Some(hooks) => hooks.run(event, scope).await,
            None => HookOutcome::default(),
        }
    }
}

/// The span for an action that can take long. It holds no content, so logs need no masking.
fn span_of(action: &Action) -> Span {
    match action {
        Action::CallModel(request) => debug_span!("model_call", model = request.model),
        Action::RunTools(_) | Action::NextToolResult => debug_span!("tool_batch"),
        Action::Compact(job) => debug_span!("compact", trigger = ?job.trigger),
        Action::RunCheck(check) => debug_span!("check", ?check),
        Action::RunStopHooks { .. } => debug_span!("stop_hooks"),
        _ => Span::none(),
    }
}
