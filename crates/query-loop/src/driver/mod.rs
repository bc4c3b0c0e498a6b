//! Performs what the machine decides, through the parts' traits.

mod actions;
mod commands;
mod ending;
mod joining;
mod model_call;
mod opening;
mod parts;
mod submit;
mod tool_summary;
mod totals;

use std::{io, sync::Arc, time::Duration};

use agent_core::{
    CancellationToken, CostReport, End, EndReason, Entry, Events, History, HookEvent, HookVerdict, PermissionUpdate,
    Record, Scope, Secrets, StartSource, StateChange, Timestamp, ToolBatch, TurnResult, estimate_tokens,
};
pub(crate) use parts::Parts;
use tokio::{sync::Notify, task::JoinSet, time::Instant};

use crate::{
    ContextUsage, Handle, Prompt,
    machine::{Action, Addition, Halt, Input, Machine},
};

const SUBAGENTS_END_WITHIN: Duration = Duration::from_secs(3);

pub(crate) struct Driver {
    parts: Parts,
    machine: Machine,
    handle: Handle,
    events: Events,
    default_model: String,
    /// Why the session's start hooks are still to run, if they are.
    pending_start: Option<StartSource>,
    /// What they said, until it is on record.
    start_context: Vec<String>,
    /// Why they end the turn that they open, if they do.
    start_stop: Option<String>,
    just_compacted: bool,
    /// Records that history has and the journal refused. Without them, later ones would make no sense.
    unsaved: Vec<Record>,
    recorded_cost: CostReport,
    /// The meter's totals at the last `/clear`, which belong to the sessions before this one.
    cleared_cost: CostReport,
    background: JoinSet<()>,
    created: Instant,
}

/// What lives as long as one turn's future, and so ends with it when that is dropped.
#[derive(Default)]
struct Work {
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
    pub(crate) fn new(parts: Parts, machine: Machine, handle: Handle, events: Events, source: StartSource) -> Self {
        let driver = Self {
            default_model: machine.settings.model.clone(),
            recorded_cost: machine.history().cost().clone(),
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
        scope.session_id = self.machine.session_id();
        scope.transcript_path = self.parts.journal.as_ref().and_then(|journal| journal.path());
        scope.permission_mode = self.handle.permission_mode();
        scope.subagent.clone_from(&self.parts.subagent);
        scope.events = self.events.clone();
        scope.cancel = cancel;
        scope
    }

    /// `quiet` is notified whenever the turn is cancelled and no subagent of its own still runs.
    pub(crate) async fn run_turn(
        &mut self,
        prompt: Prompt,
        cancel: CancellationToken,
        quiet: Arc<Notify>,
    ) -> TurnResult {
        let (started, deadline) = (Instant::now(), self.parts.deadline);
        let mut work = Work::default();
        let cancel_at_deadline = async {
            if let Some(deadline) = deadline {
                tokio::time::sleep_until(deadline.into()).await;
                cancel.cancel();
            }
            std::future::pending().await
        };
        let result = tokio::select! {
            biased;
            never = cancel_at_deadline => never,
            result = self.submit(prompt, &cancel, &mut work) => result,
        };
        // Only a turn that succeeds has waited for its subagents. What they have spent belongs in this result.
        if !result.is_success() {
            cancel.cancel();
            let _ = tokio::time::timeout(SUBAGENTS_END_WITHIN, quiet.notified()).await;
        }
        // A policy that cannot be changed has no rules to drop.
        let _ = self.handle.update_policy(&PermissionUpdate::EndTurn);
        self.end_turn(result, started, work).await
    }

    async fn run_machine(&mut self, mut input: Input, cancel: &CancellationToken, work: &mut Work) -> TurnResult {
        loop {
            self.take_steering();
            let step = self.machine.step(input, Timestamp::now());
            self.publish_usage();
            let stored = self.store(step.records).await;
            for event in step.events {
                self.events.send(event).await;
            }
            input = match (step.action, stored) {
                (Action::Finish(result), stored) if stored.is_ok() || !result.is_success() => return *result,
                (_, Err(error)) => Input::Halt(Halt::JournalFailed(error.to_string())),
                (action, Ok(())) => self.perform(action, &self.scope(cancel.clone()), work).await,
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

    fn result_of(&self, end: End, error: impl Into<String>) -> TurnResult {
        let mut result = TurnResult::new(self.machine.session_id(), end);
        result.error = Some(error.into());
        result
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

    /// Appends the records, and the totals if they have changed.
    async fn store(&mut self, mut records: Vec<Record>) -> io::Result<()> {
        let Some(journal) = &self.parts.journal else { return Ok(()) };
        // A subagent's spending is on its parent's record.
        let cost = self.cost();
        if self.parts.subagent.is_none() && self.parts.meter.is_some() && cost != self.recorded_cost {
            records.push(Record::now(Entry::Cost(cost.clone())));
            self.recorded_cost = cost;
        }
        let records = [std::mem::take(&mut self.unsaved), records].into_iter().flatten().collect::<Vec<_>>();
        if records.is_empty() {
            return Ok(());
        }
        journal.append(&records).await.inspect_err(|_| self.unsaved = records)
    }

    async fn save(&mut self, records: Vec<Record>) -> io::Result<()> {
        self.store(records).await?;
        match &self.parts.journal {
            Some(journal) => journal.sync().await,
            None => Ok(()),
        }
    }

    pub(crate) async fn close(&mut self) -> io::Result<()> {
        self.background.shutdown().await;
        self.end_session(EndReason::Other, &self.scope(CancellationToken::new())).await;
        self.store(Vec::new()).await
    }

    async fn end_session(&mut self, reason: EndReason, scope: &Scope) {
        if self.pending_start.replace(StartSource::Resume).is_none() && self.parts.subagent.is_none() {
            self.hook(HookEvent::SessionEnd(reason), scope).await;
        }
    }

    async fn hook(&self, event: HookEvent<'_>, scope: &Scope) -> HookVerdict {
        let (point, subject) = event.place(scope);
        match self.parts.hooks.as_ref().filter(|hooks| hooks.watches(point, subject)) {
            Some(hooks) => hooks.run(event, scope).await,
            None => HookVerdict::default(),
        }
    }
}
