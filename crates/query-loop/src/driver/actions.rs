//! One function for each thing that the machine can ask for.

use std::sync::Arc;

use agent_core::{
    Attachment, CallOutcome, HookEvent, HookedCompaction, HookedStop, Round, Scope, Secrets, ShrinkJob, StartSource,
    StopCheck, StopVerdict, ToolContext, ToolOutput, TurnVerdict,
};
use futures_util::future::join_all;

use super::{Driver, Work, model_call::CostsOnly};
use crate::machine::{Action, Addition, Input};

impl Driver {
    pub(super) async fn perform(&mut self, action: Action, scope: &Scope, work: &mut Work) -> Input {
        // A cancelled batch winds itself down and keeps the output so far; anything else is simply dropped.
        let answer = match action {
            Action::RunTools(calls) => {
                let begin = || self.parts.executor.begin(self.tool_context(scope));
                work.batch.get_or_insert_with(begin).commit(calls);
                Some(self.next_result(work).await)
            }
            Action::NextToolResult => Some(self.next_result(work).await),
            _ if scope.cancel.is_cancelled() => None,
            Action::Gather => scope.cancel.run_until_cancelled(self.gather(scope, work)).await,
            Action::Shrink(job) => scope.cancel.run_until_cancelled(self.shrink(*job, scope)).await,
            Action::CallModel(request) => self.call_model(request, scope, work).await,
            Action::CheckStop { last_message, after_objection } => {
                let event = HookEvent::Stop(HookedStop::new(&last_message, after_objection));
                let verdict = scope.cancel.run_until_cancelled(self.check_stop(event, scope)).await;
                // A check that was cut short has not passed, whatever it says.
                verdict.filter(|_| !scope.cancel.is_cancelled()).map(Input::StopChecked)
            }
            Action::Finish(_) => None,
        };
        let suspended = self.handle.steering().suspended;
        answer.filter(|_| !suspended).unwrap_or_else(|| Input::Halt(self.halt_cause()))
    }

    pub(super) fn tool_context(&self, scope: &Scope) -> ToolContext {
        ToolContext::new(scope.clone(), self.machine.history().state().clone())
    }

    async fn next_result(&mut self, work: &mut Work) -> Input {
        let open = self.machine.history().open_calls();
        let outcome = match &mut work.batch {
            Some(batch) => batch.next().await,
            None => None,
        };
        let unanswered = || CallOutcome::new(open[0].clone(), ToolOutput::error("The executor gave no result."));
        let mut outcome = outcome.filter(|outcome| outcome.call.id == open[0].id).unwrap_or_else(unanswered);
        if open.len() == 1 {
            // With the batch gone, history is the work state's only owner and can change it in place.
            work.batch = None;
        }
        // Masked before it is cut or saved, so that no part of a secret survives either.
        mask_outcome(&mut outcome, &self.parts.secrets);
        if let Some(compactor) = &self.parts.compactor {
            outcome.output = compactor.admit(&outcome.call, outcome.output, self.machine.room_for_result()).await;
            // Tidying can join a secret that terminal codes had split, as `grep --color` does.
            self.parts.secrets.mask_blocks(&mut outcome.output.content);
        }
        if let Some(Err(error)) = outcome.output.overrides.as_ref().map(|overrides| self.add_turn_rules(overrides)) {
            outcome.output = ToolOutput::error(error);
        }
        work.changes_since_gather.extend_from_slice(&outcome.output.changes);
        if self.parts.summary_model.is_some() {
            work.batch_digest.add(&outcome);
        }
        Input::ToolFinished(Box::new(outcome))
    }

    async fn gather(&mut self, scope: &Scope, work: &mut Work) -> Input {
        self.describe_batch(std::mem::take(&mut work.batch_digest));
        let round = Round::new(
            scope.clone(),
            Arc::clone(self.machine.history().state()),
            std::mem::take(&mut work.changes_since_gather),
        );
        let collected = join_all(self.parts.attachments.iter().map(|source| source.collect(&round))).await;
        let mut additions: Vec<Addition> = collected.into_iter().flatten().map(Addition::from).collect();
        additions.extend(self.after_compaction(scope).await.into_iter().map(Addition::from));
        if work.has_called_model {
            let tools = self.changed_tools().await;
            additions.extend(self.admit_queued(scope, work).await);
            additions.extend(tools);
        }
        Input::Gathered(additions)
    }

    async fn shrink(&mut self, mut job: ShrinkJob, scope: &Scope) -> Input {
        let event = HookEvent::PreCompact(HookedCompaction::new(job.trigger, job.focus.as_deref()));
        let verdict = self.hook(event, scope).await;
        if let Some(objection) = verdict.objection.or(verdict.stop) {
            self.events.notice(format!("A hook blocked the compaction: {objection}")).await;
            return Input::Shrunk(Ok(None));
        }
        if !verdict.context.is_empty() {
            job.focus = Some(job.focus.into_iter().chain(verdict.context).collect::<Vec<_>>().join("\n"));
        }
        let Some(compactor) = &self.parts.compactor else { return Input::Shrunk(Ok(None)) };
        let outcome = compactor.shrink(job, &*self.parts.model, &CostsOnly(&self.events)).await;
        self.just_compacted |= matches!(outcome, Ok(Some(_)));
        Input::Shrunk(outcome)
    }

    /// What the start hooks want the model to know again once history has shrunk.
    async fn after_compaction(&mut self, scope: &Scope) -> Vec<Attachment> {
        if !std::mem::take(&mut self.just_compacted) || self.parts.subagent.is_some() {
            return Vec::new();
        }
        let verdict = self.hook(HookEvent::SessionStart(StartSource::Compact), scope).await;
        verdict.context.into_iter().map(Attachment::note).collect()
    }

    async fn check_stop(&mut self, event: HookEvent<'_>, scope: &Scope) -> StopVerdict {
        if let Some(verdict) = first_against(&self.parts.stop_checks, scope).await {
            return verdict;
        }
        let verdict = self.hook(event, scope).await;
        if let (None, Some(objection)) = (&verdict.stop, verdict.objection) {
            return StopVerdict::Object(objection);
        }
        if let Some(reason) = &verdict.stop {
            self.events.notice(format!("A hook ended the turn: {reason}")).await;
        }
        match (first_against(&self.parts.final_checks, scope).await, verdict.stop) {
            (Some(StopVerdict::Object(objection)), Some(_)) => StopVerdict::Fail(objection),
            (last, stop) => last.or(stop.map(StopVerdict::End)).unwrap_or(StopVerdict::Pass),
        }
    }
}

/// A hook has the secrets in its environment, and may have put one in its reason or in the arguments.
fn mask_outcome(CallOutcome { output, denial, notes, .. }: &mut CallOutcome, secrets: &Secrets) {
    secrets.mask_blocks(&mut output.content);
    secrets.mask_json(&mut output.details);
    notes.iter_mut().for_each(|note| secrets.mask_string(note));
    if let Some(TurnVerdict::HookStop(reason)) = &mut output.verdict {
        secrets.mask_string(reason);
    }
    if let Some(denial) = denial {
        secrets.mask_json(&mut denial.call.input);
        denial.allow_rules.iter_mut().chain([&mut denial.reason]).for_each(|text| secrets.mask_string(text));
    }
}

async fn first_against(checks: &[Arc<dyn StopCheck>], scope: &Scope) -> Option<StopVerdict> {
    for check in checks {
        match check.check(scope).await {
            StopVerdict::Pass => {}
            verdict => {
                if let StopVerdict::End(reason) = &verdict {
                    scope.events.notice(format!("A check ended the turn: {reason}")).await;
                }
                return Some(verdict);
            }
        }
    }
    None
}
