//! The life of one tool call: waiting for earlier calls, authorization, the run, and the hooks after it.

use std::{future::pending, pin::pin, sync::Arc, time::Duration};

use agent_core::{
    Block, CallOutcome, CancellationToken, Decision, Event, EventKind, HookEvent, Id, Scope, Timestamp, ToolContext,
    ToolOutput, ToolUse,
    event::EventSender,
    hook::HookPoint,
    tool::{Concurrency, TurnEffect},
};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, watch},
    time::{Instant, timeout},
};

use super::{
    ExecutorInner,
    authorize::{Authorizer, Refusal, ValidatedCall},
    batch::{BatchProgress, ends_turn},
    messages,
};

/// How long a tool has, once the turn is interrupted, to give its output so far.
const GRACE: Duration = Duration::from_secs(1);

pub(super) struct CallTask {
    pub(super) executor: Arc<ExecutorInner>,
    pub(super) progress: watch::Receiver<BatchProgress>,
    pub(super) permits: Arc<Semaphore>,
    /// The call's index in the reply.
    pub(super) index: usize,
    /// Cancelled once the previous call has started, if it is concurrency-safe, so that this one can run beside it.
    pub(super) may_start: Option<CancellationToken>,
    /// The `may_start` token of the next call.
    pub(super) next_may_start: CancellationToken,
    /// Cancelled once the caller asks for this call's outcome. Each call has its own, so that one outcome wakes one task.
    pub(super) is_requested: CancellationToken,
}

/// A call that may run now.
struct AuthorizedCall {
    valid: ValidatedCall,
    /// Whether the call starts while its reply still streams, and so may be discarded with it.
    is_speculative: bool,
    permit: Option<OwnedSemaphorePermit>,
}

impl CallTask {
    pub(super) async fn outcome(self, call: ToolUse) -> CallOutcome {
        let scope = self.progress.borrow().context.scope.clone();
        let mut outcome = CallOutcome::new(call.clone(), ToolOutput::default());
        let authorized = tokio::select! {
            biased;
            () = scope.cancel.cancelled() => Err(Refusal::error(messages::INTERRUPTED_BEFORE)),
            authorized = self.authorize(call, &mut outcome.notes) => authorized,
        };
        match authorized {
            Ok(mut authorized) => {
                if authorized.valid.is_concurrency_safe() {
                    self.next_may_start.cancel();
                }
                (outcome.output, outcome.duration) = if authorized.is_speculative {
                    self.run_speculatively(&mut authorized, &scope).await
                } else {
                    let (started, context) = self.traced_context();
                    emit_started(started, &authorized.valid.call, &scope).await;
                    run(&authorized.valid, &context, authorized.permit.take()).await
                };
                outcome.may_have_written = authorized.valid.effects.may_write();
                self.run_post_hooks(&authorized.valid, &mut outcome, &scope).await;
            }
            Err(refusal) => (outcome.output, outcome.denial) = (*refusal.output, refusal.denial.map(|denial| *denial)),
        }
        outcome
    }

    /// Waits until the call may start, and takes it through validation, hooks and the policy.
    async fn authorize(&self, mut call: ToolUse, notes: &mut Vec<String>) -> Result<AuthorizedCall, Refusal> {
        if let Some(may_start) = &self.may_start {
            tokio::select! {
                () = may_start.cancelled() => {}
                () = self.wait_for_earlier_calls() => {}
            }
        }
        let mut valid = ValidatedCall::check(&self.executor, &call, self.context()).await;
        if let Ok(valid) = &valid
            && self.may_speculate(valid).await
        {
            let permit = self.acquire_permit().await?;
            return Ok(AuthorizedCall { valid: valid.clone(), is_speculative: true, permit });
        }
        call.id = self.committed_id().await;
        if !valid.as_ref().is_ok_and(ValidatedCall::is_concurrency_safe) {
            self.wait_for_earlier_calls().await;
            if self.index > 0 {
                // The earlier calls have finished in the meantime, and may have changed what this one would do.
                valid = ValidatedCall::check(&self.executor, &call, self.context()).await;
            }
        }
        self.check_not_halted()?;
        let mut valid = valid?;
        valid.call.id = call.id;
        let was_concurrency_safe = valid.is_concurrency_safe();
        let valid = Authorizer { executor: &self.executor, notes }.authorize(valid).await.inspect_err(|refusal| {
            if was_concurrency_safe && !ends_turn(&refusal.output) {
                self.next_may_start.cancel();
            }
        })?;
        if !valid.is_concurrency_safe() {
            // A hook or the approver may have replaced the arguments by ones that must run alone.
            self.wait_for_earlier_calls().await;
        }
        Ok(AuthorizedCall { valid, is_speculative: false, permit: self.acquire_permit().await? })
    }

    async fn may_speculate(&self, valid: &ValidatedCall) -> bool {
        let streaming = self.progress.borrow().committed.is_none();
        streaming
            && valid.effects.concurrency == Concurrency::ReadOnly
            && self.executor.hooks_at(HookPoint::PreToolUse, &valid.call.name).is_none()
            && valid.judge(&self.executor).await == Decision::Allow
    }

    async fn acquire_permit(&self) -> Result<Option<OwnedSemaphorePermit>, Refusal> {
        let permit = self.permits.clone().acquire_owned().await.ok();
        self.check_not_halted().map(|()| permit)
    }

    /// Runs a call whose reply may yet be discarded. Its events are held back until the reply is in the journal.
    async fn run_speculatively(&self, authorized: &mut AuthorizedCall, scope: &Scope) -> (ToolOutput, Duration) {
        let (events, mut held) = EventSender::channel();
        let (started, mut context) = self.traced_context();
        context.scope.events = events;
        let mut call = authorized.valid.call.clone();
        let finished = CancellationToken::new();
        let running = async {
            let _finished = finished.drop_guard_ref();
            run(&authorized.valid, &context, authorized.permit.take()).await
        };
        let relaying = async {
            call.id = self.committed_id().await;
            emit_started(started, &call, scope).await;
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
        authorized.valid.call = call;
        if ran.0.changes.iter().any(|change| matches!(change, agent_core::StateChange::TaskStarted { .. })) {
            // The task that the call left behind still sends its events here.
            let events = scope.events.clone();
            tokio::spawn(async move {
                while let Some(event) = held.recv().await {
                    events.send(event).await;
                }
            });
        }
        ran
    }

    async fn run_post_hooks(&self, valid: &ValidatedCall, outcome: &mut CallOutcome, scope: &Scope) {
        let point = if outcome.output.is_error { HookPoint::PostToolUseFailure } else { HookPoint::PostToolUse };
        let Some(hooks) = self.executor.hooks_at(point, &valid.call.name) else { return };
        let post = tokio::select! {
            biased;
            () = scope.cancel.cancelled() => return,
            post = hooks.run(HookEvent::PostToolUse(valid.for_hooks(), &outcome.output), scope) => post,
        };
        if let Some(text) = post.updated_output {
            outcome.output.content = vec![Block::text(text)];
            // The saved file holds what the hook has just replaced.
            outcome.output.saved_at = None;
        }
        let name = &valid.call.name;
        outcome.notes.extend(post.objection.map(|words| format!("A hook that ran after {name} says: {words}")));
        outcome.notes.extend(post.context);
        if let Some(reason) = post.stop {
            outcome.output.effect = Some(TurnEffect::HookStop(reason));
        }
    }

    /// The id for the call's `ToolStarted` event, and a context whose trace lies in the span that the event begins.
    fn traced_context(&self) -> (Id, ToolContext) {
        let (id, mut context) = (Id::random(), self.context());
        context.scope.enter_span(id);
        (id, context)
    }

    fn context(&self) -> ToolContext {
        self.progress.borrow().context.clone()
    }

    fn check_not_halted(&self) -> Result<(), Refusal> {
        if self.progress.borrow().halted { Err(Refusal::error(messages::TURN_ENDED)) } else { Ok(()) }
    }

    /// Waits until the reply is in the journal, and returns this call's final id.
    async fn committed_id(&self) -> String {
        self.wait_for(|progress| Some(progress.committed.as_ref()?.get(self.index)?.id.clone())).await
    }

    /// Waits until every earlier outcome is delivered and the caller asks for this one.
    async fn wait_for_earlier_calls(&self) {
        self.is_requested.cancelled().await;
    }

    async fn wait_for<T>(&self, found: impl Fn(&BatchProgress) -> Option<T>) -> T {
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

async fn emit_started(id: Id, call: &ToolUse, scope: &Scope) {
    tokio::select! {
        biased;
        () = scope.events.send(Event::new(id, Timestamp::now(), EventKind::ToolStarted(call.clone()))) => {}
        () = scope.cancel.cancelled() => {}
    }
}

async fn run(
    valid: &ValidatedCall,
    context: &ToolContext,
    _permit: Option<OwnedSemaphorePermit>,
) -> (ToolOutput, Duration) {
    let cancel = &context.scope.cancel;
    if cancel.is_cancelled() {
        return (ToolOutput::error(messages::INTERRUPTED_BEFORE), Duration::ZERO);
    }
    let began = Instant::now();
    let mut running = pin!(valid.tool.run(&valid.call, context));
    let output = tokio::select! {
        biased;
        output = &mut running => output,
        () = cancel.cancelled() => {
            timeout(GRACE, running).await.unwrap_or_else(|_| ToolOutput::error(messages::INTERRUPTED_DURING))
        }
    };
    (output, began.elapsed())
}
