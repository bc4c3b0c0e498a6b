//! One function for each thing that the machine can ask for.

use std::sync::Arc;

use agent_core::{
    Attachment, CallOutcome, CheckOutcome, HookEvent, HookedStop, RoundContext, Scope, Secrets, ToolContext,
    ToolOutput,
    compaction::CompactionJob,
    hook::{HookedCompaction, SessionStartSource},
    tool::TurnEffect,
    turn::NextWriter,
};
use futures_util::future::join_all;

use super::{Driver, Work, model_call::CostsOnly};
use crate::machine::{Action, Addition, Check, Input};

impl Driver {
    pub(super) async fn perform(&mut self, action: Action, work: &mut Work) -> Input {
        let scope = &self.scope(work.cancel.clone());
        // A cancelled batch winds itself down and keeps the output so far; anything else is simply dropped.
        let answer = match action {
            Action::Conclude { end, started } => {
                return Input::Concluded(Box::new(self.conclude(&end, started, work).await));
            }
            Action::Sync => return Input::Synced(self.sync().await.map_err(|error| error.to_string())),
            Action::Finish(_) => unreachable!("the result has been returned"),
            Action::RunTools(calls) => {
                let begin = || self.parts.executor.begin(self.tool_context(scope));
                work.batch.get_or_insert_with(begin).commit(calls);
                Some(self.next_result(work).await)
            }
            Action::NextToolResult => Some(self.next_result(work).await),
            _ if scope.cancel.is_cancelled() => None,
            Action::Gather => {
                self.checkpoint(NextWriter::Session, scope).await;
                scope.cancel.run_until_cancelled(self.gather(scope, work)).await
            }
            Action::Shrink(job) => scope.cancel.run_until_cancelled(self.compact(*job, scope)).await,
            Action::CallModel(request) => self.call_model(request, scope, work).await,
            Action::RunCheck(check) => {
                if matches!(check, Check::Final(_)) {
                    self.checkpoint(NextWriter::Checks, scope).await;
                    // Records that the journal refuses are kept, and the next step reports the error.
                    let _ = self.commit(Vec::new()).await;
                }
                unless_cancelled(scope, self.run_check(check, scope)).await.map(Input::Checked)
            }
            Action::RunStopHooks { last_message, after_objection } => {
                let event = HookEvent::Stop(HookedStop::new(&last_message, after_objection));
                let verdict = unless_cancelled(scope, self.hook(event, scope)).await;
                self.writes.note();
                verdict.map(|verdict| Input::StopHooksRan { objection: verdict.objection, stop: verdict.stop })
            }
            Action::StopProcesses => {
                unless_cancelled(scope, self.stop_processes()).await.map(|()| Input::ProcessesStopped)
            }
        };
        let suspended = self.handle.steering().suspended;
        answer.filter(|_| !suspended).unwrap_or_else(|| Input::Halt(self.halt_cause()))
    }

    pub(super) fn tool_context(&self, scope: &Scope) -> ToolContext {
        ToolContext::new(scope.clone(), self.machine.history().state().clone())
    }

    async fn next_result(&mut self, work: &mut Work) -> Input {
        let outcome = match &mut work.batch {
            Some(batch) => self.recording_during(batch.next()).await,
            None => None,
        };
        let open = self.machine.history().open_calls();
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
        let round = RoundContext::new(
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

    async fn compact(&mut self, mut job: CompactionJob, scope: &Scope) -> Input {
        let event = HookEvent::PreCompact(HookedCompaction::new(job.trigger, job.focus.as_deref()));
        let verdict = self.hook(event, scope).await;
        if let Some(objection) = verdict.objection.or(verdict.stop) {
            self.events.notice(format!("A hook blocked the compaction: {objection}")).await;
            return Input::Shrunk(Ok(None));
        }
        if !verdict.context.is_empty() {
            job.focus = Some(job.focus.into_iter().chain(verdict.context).collect::<Vec<_>>().join("\n"));
        }
        let Some(compactor) = self.parts.compactor.clone() else { return Input::Shrunk(Ok(None)) };
        let (model, events) = (self.parts.model.clone(), self.events.clone());
        let outcome = self.recording_during(compactor.compact(job, &*model, &CostsOnly(&events))).await;
        self.just_compacted |= matches!(outcome, Ok(Some(_)));
        Input::Shrunk(outcome)
    }

    /// What the start hooks want the model to know again once history has shrunk.
    async fn after_compaction(&mut self, scope: &Scope) -> Vec<Attachment> {
        if !std::mem::take(&mut self.just_compacted) || self.parts.subagent.is_some() {
            return Vec::new();
        }
        let verdict = self.hook(HookEvent::SessionStart(SessionStartSource::Compact), scope).await;
        verdict.context.into_iter().map(Attachment::note).collect()
    }

    async fn run_check(&mut self, check: Check, scope: &Scope) -> CheckOutcome {
        let check = match check {
            Check::BeforeHooks(index) => self.parts.stop_checks[index].clone(),
            Check::Final(index) => self.parts.final_checks[index].clone(),
        };
        self.recording_during(check.check(scope)).await
    }
}

/// A check that was cut short has not passed, whatever it says.
async fn unless_cancelled<T>(scope: &Scope, work: impl Future<Output = T>) -> Option<T> {
    scope.cancel.run_until_cancelled(work).await.filter(|_| !scope.cancel.is_cancelled())
}

/// A hook has the secrets in its environment, and may have put one in its reason or in the arguments.
fn mask_outcome(CallOutcome { output, denial, notes, .. }: &mut CallOutcome, secrets: &Secrets) {
    secrets.mask_blocks(&mut output.content);
    secrets.mask_json(&mut output.details);
    notes.iter_mut().for_each(|note| secrets.mask_string(note));
    if let Some(TurnEffect::HookStop(reason)) = &mut output.verdict {
        secrets.mask_string(reason);
    }
    if let Some(denial) = denial {
        secrets.mask_json(&mut denial.call.input);
        denial.allow_rules.iter_mut().chain([&mut denial.reason]).for_each(|text| secrets.mask_string(text));
    }
}
