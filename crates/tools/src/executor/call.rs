//! One call's way through its batch: when it may start, its run, and the hooks after it.

use std::{future::pending, pin::pin, sync::Arc, time::Duration};

use agent_core::{
    Block, CallOutcome, CancellationToken, Decision, EventKind, HookEvent, Scope, ToolContext, ToolOutput, ToolUse,
    event::EventSender,
    hook::HookPoint,
    tool::{Concurrency, TurnEffect},
};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, watch},
    time::{Instant, timeout},
};

use super::{
    Parts,
    batch::{Progress, ends_turn},
    gate::{Gate, Refusal, Valid},
    wording,
};

/// How long a tool has, once the turn is interrupted, to give its output so far.
const GRACE: Duration = Duration::from_secs(1);

pub(super) struct Call {
    pub(super) parts: Arc<Parts>,
    pub(super) progress: watch::Receiver<Progress>,
    pub(super) lanes: Arc<Semaphore>,
    /// Its index in the reply.
    pub(super) place: usize,
    /// Fires when the call before this one is under way and takes company.
    pub(super) may_go: Option<CancellationToken>,
    /// The next call's `may_go`.
    pub(super) lets_next_go: CancellationToken,
}

/// A call that may run now.
struct Cleared {
    valid: Valid,
    /// Whether its reply may still be discarded.
    early: bool,
    lane: Option<OwnedSemaphorePermit>,
}

impl Call {
    pub(super) async fn outcome(self, call: ToolUse) -> CallOutcome {
        let scope = self.progress.borrow().context.scope.clone();
        let mut outcome = CallOutcome::new(call.clone(), ToolOutput::default());
        let cleared = tokio::select! {
            biased;
            () = scope.cancel.cancelled() => Err(Refusal::plain(wording::INTERRUPTED_BEFORE)),
            cleared = self.clear(call, &mut outcome.notes) => cleared,
        };
        match cleared {
            Ok(mut cleared) => {
                if cleared.valid.takes_company() {
                    self.lets_next_go.cancel();
                }
                (outcome.output, outcome.duration) = if cleared.early {
                    self.run_early(&mut cleared, &scope).await
                } else {
                    announce(&cleared.valid.call, &scope).await;
                    run(&cleared.valid, &self.context(), cleared.lane.take()).await
                };
                outcome.may_have_written = cleared.valid.intent.may_write();
                self.follow_up(&cleared.valid, &mut outcome, &scope).await;
            }
            Err(refusal) => (outcome.output, outcome.denial) = refusal.into_parts(),
        }
        outcome
    }

    /// Waits for the call's turn, and takes it through validation, hooks and the policy.
    async fn clear(&self, mut call: ToolUse, notes: &mut Vec<String>) -> Result<Cleared, Refusal> {
        if let Some(may_go) = &self.may_go {
            tokio::select! {
                () = may_go.cancelled() => {}
                () = self.until_alone() => {}
            }
        }
        let mut valid = Valid::check(&self.parts, &call, self.context()).await;
        if let Ok(early) = &valid
            && self.may_start_early(early).await
        {
            let lane = self.take_lane().await?;
            return Ok(Cleared { valid: early.clone(), early: true, lane });
        }
        call.id = self.committed_id().await;
        if !valid.as_ref().is_ok_and(Valid::takes_company) {
            self.until_alone().await;
            if self.place > 0 {
                // The calls before it have ended since, and may have changed what it would do.
                valid = Valid::check(&self.parts, &call, self.context()).await;
            }
        }
        self.check_not_halted()?;
        let mut valid = valid?;
        valid.call.id = call.id;
        let took_company = valid.takes_company();
        let valid = Gate { parts: &self.parts, notes }.pass(valid).await.inspect_err(|refusal| {
            if took_company && !ends_turn(refusal.output()) {
                self.lets_next_go.cancel();
            }
        })?;
        if !valid.takes_company() {
            // Its input may have been replaced by one that must run alone.
            self.until_alone().await;
        }
        Ok(Cleared { valid, early: false, lane: self.take_lane().await? })
    }

    async fn may_start_early(&self, valid: &Valid) -> bool {
        let streaming = self.progress.borrow().committed.is_none();
        streaming
            && valid.intent.concurrency == Concurrency::ReadOnly
            && self.parts.hooks_at(HookPoint::PreToolUse, &valid.call.name).is_none()
            && valid.judge(&self.parts).await == Decision::Allow
    }

    async fn take_lane(&self) -> Result<Option<OwnedSemaphorePermit>, Refusal> {
        let lane = self.lanes.clone().acquire_owned().await.ok();
        self.check_not_halted().map(|()| lane)
    }

    /// Runs a call whose reply may yet be discarded. Its events are held back until the reply is on record.
    async fn run_early(&self, cleared: &mut Cleared, scope: &Scope) -> (ToolOutput, Duration) {
        let (events, mut held) = EventSender::channel();
        let mut context = self.context();
        context.scope.events = events;
        let mut call = cleared.valid.call.clone();
        let finished = CancellationToken::new();
        let running = async {
            let _finished = finished.drop_guard_ref();
            run(&cleared.valid, &context, cleared.lane.take()).await
        };
        let relaying = async {
            call.id = self.committed_id().await;
            announce(&call, scope).await;
            loop {
                tokio::select! {
                    biased;
                    () = scope.cancel.cancelled() => break,
                    Some(event) = held.recv() => scope.events.send(event).await,
                    () = finished.cancelled() => break,
                }
            }
        };
        let (ran, ()) = tokio::join!(running, relaying);
        cleared.valid.call = call;
        ran
    }

    async fn follow_up(&self, valid: &Valid, outcome: &mut CallOutcome, scope: &Scope) {
        let point = if outcome.output.is_error { HookPoint::PostToolUseFailure } else { HookPoint::PostToolUse };
        let Some(hooks) = self.parts.hooks_at(point, &valid.call.name) else { return };
        let verdict = tokio::select! {
            biased;
            () = scope.cancel.cancelled() => return,
            verdict = hooks.run(HookEvent::PostToolUse(valid.for_hooks(), &outcome.output), scope) => verdict,
        };
        if let Some(text) = verdict.updated_output {
            outcome.output.content = vec![Block::text(text)];
            // The saved file holds what the hook has just replaced.
            outcome.output.saved_at = None;
        }
        let name = &valid.call.name;
        outcome.notes.extend(verdict.objection.map(|words| format!("A hook that ran after {name} says: {words}")));
        outcome.notes.extend(verdict.context);
        if let Some(reason) = verdict.stop {
            outcome.output.verdict = Some(TurnEffect::HookStop(reason));
        }
    }

    fn context(&self) -> ToolContext {
        self.progress.borrow().context.clone()
    }

    fn check_not_halted(&self) -> Result<(), Refusal> {
        if self.progress.borrow().halted { Err(Refusal::plain(wording::TURN_ENDED)) } else { Ok(()) }
    }

    /// Waits until the reply is on record with this call in it.
    async fn committed_id(&self) -> String {
        self.until(|progress| Some(progress.committed.as_ref()?.get(self.place)?.id.clone())).await
    }

    /// Waits until the caller has had every outcome before this one, and asks for this one.
    async fn until_alone(&self) {
        self.until(|progress| (progress.asked > self.place).then_some(())).await;
    }

    async fn until<T>(&self, found: impl Fn(&Progress) -> Option<T>) -> T {
        let mut progress = self.progress.clone();
        loop {
            if let Some(value) = found(&progress.borrow_and_update()) {
                return value;
            }
            if progress.changed().await.is_err() {
                // The batch is gone, and this task is being aborted.
                return pending().await;
            }
        }
    }
}

async fn announce(call: &ToolUse, scope: &Scope) {
    tokio::select! {
        biased;
        () = scope.events.emit(EventKind::ToolStarted(call.clone())) => {}
        () = scope.cancel.cancelled() => {}
    }
}

async fn run(valid: &Valid, context: &ToolContext, _lane: Option<OwnedSemaphorePermit>) -> (ToolOutput, Duration) {
    let cancel = &context.scope.cancel;
    if cancel.is_cancelled() {
        return (ToolOutput::error(wording::INTERRUPTED_BEFORE), Duration::ZERO);
    }
    let began = Instant::now();
    let mut running = pin!(valid.tool.run(&valid.call, context));
    let output = tokio::select! {
        biased;
        output = &mut running => output,
        () = cancel.cancelled() => {
            timeout(GRACE, running).await.unwrap_or_else(|_| ToolOutput::error(wording::INTERRUPTED_DURING))
        }
    };
    (output, began.elapsed())
}
