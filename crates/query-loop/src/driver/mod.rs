//! Performs what the machine decides, through the parts' traits.

mod actions;
mod commands;
mod ending;
mod joining;
mod journal;
mod model_call;
mod opening;
mod parts;
mod submit;
mod tool_summary;
mod totals;
mod tracking;

use std::{
    io,
    sync::{Arc, OnceLock},
    time::Duration,
};

use agent_core::{
    CancellationToken, CostReport, Entry, EventKind, History, HookEvent, Id, ModelEvent, Record, Scope, Secrets,
    StateChange, Timestamp, TurnResult,
    event::EventSender,
    hook::{HookOutcome, SessionEndReason, SessionStartSource},
    journal::{StateRecorder, StateRequest},
    message::estimate_tokens,
    tool::ToolBatch,
    turn::NextWriter,
};
use parking_lot::Mutex;
pub(crate) use parts::Parts;
use tokio::{
    sync::{Notify, mpsc::Receiver},
    task::JoinSet,
    time::Instant,
};

use crate::{
    ContextUsage, Handle, Prompt,
    machine::{Action, Addition, Halt, Input, Machine},
    tally::Tally,
};

pub(crate) struct Driver {
    parts: Parts,
    machine: Machine,
    handle: Handle,
    events: EventSender,
    tally: Arc<Mutex<Tally>>,
    subagent_charged: Arc<Notify>,
    writes: Arc<tracking::Writes>,
    /// Who has had the tree since the last checkpoint.
    writer: NextWriter,
    recorder: StateRecorder,
    state_requests: Receiver<StateRequest>,
    default_model: String,
    /// Why the session's start hooks are still to run, if they are.
    pending_start: Option<SessionStartSource>,
    /// What they said, until it is on record.
    start_context: Vec<String>,
    /// Why they end the turn that they open, if they do.
    start_stop: Option<String>,
    just_compacted: bool,
    /// Records that history has and the journal refused. Without them, later ones would make no sense.
    unsaved: Vec<Record>,
    /// The meter's totals at the last `/clear`, which belong to the sessions before this one.
    cleared_cost: CostReport,
    background: JoinSet<()>,
    created: Instant,
}

/// What lives as long as one turn's future, and so ends with it when that is dropped.
struct Work {
    cancel: CancellationToken,
    cancelled_at: Arc<OnceLock<Instant>>,
    /// Notified whenever the turn is cancelled and none of its subagents still runs.
    subagents_ended: Arc<Notify>,
    prompt_id: Option<Id>,
    started: Instant,
    batch: Option<Box<dyn ToolBatch>>,
    changes_since_gather: Vec<StateChange>,
    batch_digest: tool_summary::BatchDigest,
    api_time: Duration,
    has_called_model: bool,
}

impl Work {
    /// A file that a prompt attaches brings its folder's rules into play, as one that a call reads does.
    fn note_changes(&mut self, additions: &[Addition]) {
        for addition in additions {
            if let Entry::User(user) = &addition.entry {
                self.changes_since_gather.extend_from_slice(&user.changes);
            }
        }
    }
}

impl Driver {
    pub(crate) fn new(
        parts: Parts,
        machine: Machine,
        handle: Handle,
        events: EventSender,
        source: SessionStartSource,
    ) -> Self {
        let (tally, subagent_charged) = (Arc::<Mutex<Tally>>::default(), Arc::<Notify>::default());
        let writes = Arc::<tracking::Writes>::default();
        let (counted, charged, written) = (tally.clone(), subagent_charged.clone(), writes.clone());
        let events = events.inspect(move |event| {
            counted.lock().count(event);
            written.see(event);
            if event.parent_call.is_some() && matches!(event.kind, EventKind::Model(ModelEvent::Charged(_))) {
                charged.notify_one();
            }
        });
        let (recorder, state_requests) = StateRecorder::channel();
        let driver = Self {
            tally,
            subagent_charged,
            writes,
            writer: NextWriter::Nobody,
            recorder,
            state_requests,
            default_model: machine.settings.model.clone(),
            cleared_cost: CostReport::default(),
            pending_start: Some(source),
            start_context: Vec::new(),
            start_stop: None,
            just_compacted: false,
            unsaved: Vec::new(),
            background: JoinSet::new(),
            created: Instant::now(),
            parts,
            machine,
            handle,
            events,
        };
        driver.publish_usage();
        driver
    }

    pub(crate) fn machine(&self) -> &Machine {
        &self.machine
    }

    pub(crate) fn handle(&self) -> &Handle {
        &self.handle
    }

    pub(crate) fn secrets(&self) -> &Secrets {
        &self.parts.secrets
    }

    pub(crate) fn scope(&self, cancel: CancellationToken) -> Scope {
        let mut scope = Scope::new(&self.parts.root);
        scope.secrets = self.secrets().clone();
        scope.session_id = self.machine.session_id();
        scope.transcript_path = self.parts.journal.as_ref().and_then(|journal| journal.path());
        scope.permission_mode = self.handle.permission_mode();
        scope.subagent.clone_from(&self.parts.subagent);
        scope.events = self.events.clone();
        scope.recorder = self.recorder.clone();
        scope.cancel = cancel;
        scope
    }

    pub(crate) async fn run_turn(
        &mut self,
        prompt: Prompt,
        cancel: CancellationToken,
        subagents_ended: Arc<Notify>,
    ) -> TurnResult {
        *self.tally.lock() = Tally::default();
        let (deadline, cancelled_at) = (self.parts.deadline, Arc::<OnceLock<Instant>>::default());
        let mut work = Work {
            cancel: cancel.clone(),
            cancelled_at: cancelled_at.clone(),
            subagents_ended,
            prompt_id: prompt.id,
            started: Instant::now(),
            batch: None,
            changes_since_gather: Vec::new(),
            batch_digest: tool_summary::BatchDigest::default(),
            api_time: Duration::ZERO,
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
        let running = async {
            let input = self.submit(prompt, &mut work).await;
            self.run_machine(input, &mut work).await
        };
        tokio::select! {
            biased;
            never = cancel_at_deadline => never,
            result = running => result,
        }
    }

    async fn run_machine(&mut self, mut input: Input, work: &mut Work) -> TurnResult {
        loop {
            self.take_steering();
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
            input = match stored {
                Err(error) if step.action.can_be_halted() => Input::Halt(Halt::JournalFailed(error.to_string())),
                // A turn that is ending tries the refused records once more when it syncs.
                Ok(()) | Err(_) => self.perform(step.action, work).await,
            };
        }
    }

    /// Why the turn's token fired.
    fn halt_cause(&self) -> Halt {
        let late = self.parts.deadline.is_some_and(|deadline| Instant::now() >= deadline.into());
        match (late, self.handle.steering().suspended) {
            (true, _) => Halt::Timeout,
            (false, true) => Halt::Suspended,
            (false, false) => Halt::Interrupted,
        }
    }

    fn take_steering(&mut self) {
        let mut steering = self.handle.steering();
        if let Some(model) = steering.model.take() {
            self.machine.settings.model = model.unwrap_or_else(|| self.default_model.clone());
        }
        if let Some(thinking) = steering.thinking.take() {
            self.machine.settings.thinking = thinking;
        }
    }

    fn publish_usage(&self) {
        self.publish_usage_of(self.machine.history());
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
        self.parts.meter.as_ref().map(|meter| meter.report()).unwrap_or_default()
    }

    fn cost(&self) -> CostReport {
        totals::since(self.metered(), &self.cleared_cost)
    }

    pub(crate) async fn close(&mut self) -> io::Result<()> {
        self.background.shutdown().await;
        self.end_session(SessionEndReason::Other, &self.scope(CancellationToken::new())).await;
        self.commit(Vec::new()).await
    }

    async fn end_session(&mut self, reason: SessionEndReason, scope: &Scope) {
        if self.pending_start.replace(SessionStartSource::Resume).is_none() && self.parts.subagent.is_none() {
            self.hook(HookEvent::SessionEnd(reason), scope).await;
        }
    }

    async fn hook(&self, event: HookEvent<'_>, scope: &Scope) -> HookOutcome {
        let (point, subject) = event.place(scope);
        match self.parts.hooks.as_ref().filter(|hooks| hooks.watches(point, subject)) {
            Some(hooks) => hooks.run(event, scope).await,
            None => HookOutcome::default(),
        }
    }
}
