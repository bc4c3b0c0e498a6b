//! One function for each thing that the machine can ask for.

use std::sync::Arc;

use agent_core::{
    Attachment, CallOutcome, CheckOutcome, HookEvent, HookedStop, RoundContext, Scope, Secrets, StateChange,
    ToolContext, ToolOutput,
    compaction::CompactionJob,
    hook::{HookedCompaction, SessionStartSource},
    tool::TurnEffect,
    turn::NextWriter,
};
use futures_util::future::join_all;

use super::{ActiveTurn, Driver, deadline, model_call::SideRequestObserver};
use crate::machine::{Action, Check, Input, NewEntry};

impl Driver {
    pub(super) async fn perform(&mut self, action: Action, turn: &mut ActiveTurn) -> Input {
        let scope = &self.scope(turn.cancel.clone());
        // On cancellation a tool batch ends its own calls and keeps their output. Any other action is dropped.
        let answer = match action {
            Action::CleanUp { end, started } => {
                return Input::CleanedUp(Box::new(self.clean_up(&end, started, turn).await));
            }
            Action::SyncJournal => return Input::JournalSynced(self.sync().await.map_err(|error| error.to_string())),
            Action::Finish(_) => unreachable!("the result has been returned"),
            Action::RunTools(calls) => {
                turn.end_of_batch = self.end_of_work();
                let begin = || self.components.executor().begin(self.tool_context(&self.scope(turn.work.clone())));
                turn.batch.get_or_insert_with(begin).commit(calls);
                Some(self.next_result(turn).await)
            }
            Action::NextToolResult => Some(self.next_result(turn).await),
            _ if scope.cancel.is_cancelled() => None,
            Action::CollectAttachments => {
                self.checkpoint(NextWriter::Session, scope).await;
                scope.cancel.run_until_cancelled(self.collect_attachments(scope, turn)).await
            }
            Action::Compact(job) => scope.cancel.run_until_cancelled(self.compact(*job, scope)).await,
            Action::CallModel(request) => self.call_model(request, scope, turn).await,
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
                let hooks = unless_cancelled(scope, self.hook(event, scope)).await;
                self.writes.mark();
                hooks.map(|hooks| Input::StopHooksRan { objection: hooks.objection, stop: hooks.stop })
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

    async fn next_result(&mut self, turn: &mut ActiveTurn) -> Input {
        let outcome = match &mut turn.batch {
            Some(batch) => {
                let stopping = async {
                    deadline::reach(turn.end_of_batch).await;
                    turn.work.cancel();
                    std::future::pending().await
                };
                let next = async {
                    tokio::select! {
                        biased;
                        outcome = batch.next() => outcome,
                        never = stopping => never,
                    }
                };
                self.journal_during(next).await
            }
            None => None,
        };
        if turn.work.is_cancelled() && !turn.cancel.is_cancelled() {
            self.machine.stop_work();
        }
        self.update_allowances();
        let open = self.machine.history().open_calls();
        let unanswered = || CallOutcome::new(open[0].clone(), ToolOutput::error("The executor gave no result."));
        let mut outcome = outcome.filter(|outcome| outcome.call.id == open[0].id).unwrap_or_else(unanswered);
        if open.len() == 1 {
            // With the batch gone, history is the work state's only owner and can change it in place.
            turn.batch = None;
        }
        // Masked before it is cut or saved, so that neither leaves a part of a secret.
        mask_outcome(&mut outcome, &self.components.secrets);
        if let Some(compactor) = &self.components.compactor {
            outcome.output = compactor.cap_output(&outcome.call, outcome.output, self.machine.room_for_result()).await;
            // Tidying can join a secret that terminal codes had split, as `grep --color` does.
            self.components.secrets.mask_blocks(&mut outcome.output.content);
        }
        if let Some(Err(error)) = outcome.output.overrides.as_ref().map(|overrides| self.add_turn_rules(overrides)) {
            outcome.output = ToolOutput::error(error);
        }
        if let Some(scratch) = &self.components.scratch_folder {
            let is_scratch = |change: &StateChange| matches!(change, StateChange::FileChanged { path, .. } if path.starts_with(scratch));
            outcome.output.changes.retain(|change| !is_scratch(change));
        }
        turn.new_changes.extend_from_slice(&outcome.output.changes);
        if self.components.summary_model.is_some() {
            turn.batch_excerpts.add(&outcome);
        }
        Input::ToolFinished(Box::new(outcome))
    }

    async fn collect_attachments(&mut self, scope: &Scope, turn: &mut ActiveTurn) -> Input {
        self.summarize_batch(std::mem::take(&mut turn.batch_excerpts));
        let round = RoundContext::new(
            scope.clone(),
            Arc::clone(self.machine.history().state()),
            std::mem::take(&mut turn.new_changes),
        );
        let collected = join_all(self.components.attachments.iter().map(|source| source.collect(&round))).await;
        let mut entries: Vec<NewEntry> = collected.into_iter().flatten().map(NewEntry::from).collect();
        entries.extend(self.after_compaction(scope).await.into_iter().map(NewEntry::from));
        if turn.has_called_model {
            let tools = self.changed_tools().await;
            entries.extend(self.prepare_queued(scope, turn).await);
            entries.extend(tools);
        }
        Input::Attachments(entries)
    }

    async fn compact(&mut self, mut job: CompactionJob, scope: &Scope) -> Input {
        let event = HookEvent::PreCompact(HookedCompaction::new(job.trigger, job.focus.as_deref()));
        let hooks = self.hook(event, scope).await;
        if let Some(objection) = hooks.objection.or(hooks.stop) {
            self.events.notice(format!("A hook blocked the compaction: {objection}")).await;
            return Input::Compacted(Ok(None));
        }
        if !hooks.context.is_empty() {
            job.focus = Some(job.focus.into_iter().chain(hooks.context).collect::<Vec<_>>().join("\n"));
        }
        let Some(compactor) = self.components.compactor.clone() else { return Input::Compacted(Ok(None)) };
        let (model, events) = (self.model.clone(), self.events.clone());
        let outcome = self.journal_during(compactor.compact(job, &*model, &SideRequestObserver(&events))).await;
        self.just_compacted |= matches!(outcome, Ok(Some(_)));
        Input::Compacted(outcome)
    }

    /// Runs the `SessionStart` hooks after a compaction, and returns their context.
    async fn after_compaction(&mut self, scope: &Scope) -> Vec<Attachment> {
        if !std::mem::take(&mut self.just_compacted) || self.components.subagent.is_some() {
            return Vec::new();
        }
        let hooks = self.hook(HookEvent::SessionStart(SessionStartSource::Compact), scope).await;
        hooks.context.into_iter().map(Attachment::note).collect()
    }

    async fn run_check(&mut self, check: Check, scope: &Scope) -> CheckOutcome {
        let check = match check {
            Check::BeforeHooks(index) => self.components.stop_checks[index].clone(),
            Check::Final(index) => self.components.final_checks[index].clone(),
        };
        self.journal_during(check.check(scope)).await
    }
}

/// Returns `None` after a cancellation even if `work` finished, since a check that was cut short has not passed.
async fn unless_cancelled<T>(scope: &Scope, work: impl Future<Output = T>) -> Option<T> {
    scope.cancel.run_until_cancelled(work).await.filter(|_| !scope.cancel.is_cancelled())
}

/// Masks hooks' text too: they have the secrets in their environment, and may put one in a reason or an argument.
fn mask_outcome(CallOutcome { output, denial, notes, .. }: &mut CallOutcome, secrets: &Secrets) {
    secrets.mask_blocks(&mut output.content);
    secrets.mask_json(&mut output.details);
    notes.iter_mut().for_each(|note| secrets.mask_string(note));
    if let Some(TurnEffect::HookStop(reason)) = &mut output.effect {
        secrets.mask_string(reason);
    }
    if let Some(denial) = denial {
        secrets.mask_json(&mut denial.call.input);
        denial.allow_rules.iter_mut().chain([&mut denial.reason]).for_each(|text| secrets.mask_string(text));
    }
}
