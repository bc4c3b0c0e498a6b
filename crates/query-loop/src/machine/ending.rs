//! How a turn ends: every result and every `TurnEnd` record is made here.
//!
//! A turn that is ending goes through `Conclude`, `Sync` and `Finish`. These steps can fail a success, and can never
//! turn a failure into one.

use std::time::Duration;

use agent_core::{CostReport, End, EndClass, Entry, EventKind, Id, ModelError, TurnEnd, turn::TreeChange};

use super::{Action, Halt, Machine, explain_failure, turn_state::TurnState};
use crate::tally::Tally;

/// Why a turn is over before it has reached the model.
#[derive(Debug)]
pub(crate) enum Early {
    /// A built-in command gave this answer.
    Answered(String),
    /// The prompt cannot be used, for this reason.
    Rejected(String),
    /// The prompt is only this name of a command that does not exist.
    UnknownCommand(String),
    /// A start hook stopped the run, for this reason.
    HookStopped(String),
    /// Changes cannot be tracked, for this reason.
    TrackingFailed(String),
    /// A check cannot be prepared, for this reason.
    CheckFailed(String),
    /// The request of a side question failed.
    RequestFailed(ModelError),
    /// This model declined a side question.
    Declined(String),
    /// A side question got no answer.
    Unanswered,
    /// The turn was halted.
    Halted(Halt),
}

/// What the driver knows of a turn whose work has ended.
#[derive(Debug)]
pub(crate) struct TurnFacts {
    /// The id of the prompt that was submitted.
    pub prompt_id: Option<Id>,
    pub duration: Duration,
    pub api_time: Duration,
    pub cost: CostReport,
    pub tally: Tally,
    /// The conversation's change if it is tracked, or why it is unknown.
    pub change: Result<Option<TreeChange>, String>,
    /// Whether a command changed a file. Looked for only where the tally [needs to know](Tally::needs_search).
    pub found_changes: bool,
    /// A fault that the caller's own review found, with the end that it calls for.
    pub review: Option<(End, String)>,
}

impl Machine {
    pub(super) fn end_early(&mut self, early: Early) -> Action {
        self.start_turn();
        let (end, error) = match early {
            Early::Answered(text) => {
                self.turn.result.text = text;
                return self.finish_without_task();
            }
            Early::Rejected(why) => (End::PromptRejected, why),
            Early::UnknownCommand(name) => (End::UnknownCommand, format!("There is no command /{name:.128}.")),
            Early::HookStopped(reason) => return self.stopped_by_hook(&reason),
            Early::TrackingFailed(why) => {
                self.turn.result.patch_error = Some(why.clone());
                (End::PatchFailed, why)
            }
            Early::CheckFailed(why) => (End::StopUnmet, why),
            Early::RequestFailed(error) => explain_failure(error),
            Early::Declined(model) => (End::Refusal, format!("{model} declined the question.")),
            Early::Unanswered => (End::EmptyReplies, "The model gave no answer.".to_owned()),
            Early::Halted(cause) => cause.explained(false),
        };
        self.fail(end, error)
    }

    pub(super) fn stopped_by_hook(&mut self, reason: &str) -> Action {
        self.fail(End::HookStopped, format!("A hook stopped the run: {reason}"))
    }

    pub(super) fn give_up(&mut self, reason: String) -> Action {
        let error = format!("The model gave up: {reason}");
        self.turn.result.text = reason;
        self.fail(End::GaveUp, error)
    }

    pub(super) fn fail(&mut self, end: End, error: impl Into<String>) -> Action {
        self.conclude(end, Some(error.into()))
    }

    pub(super) fn conclude(&mut self, end: End, error: Option<String>) -> Action {
        (self.turn.result.end, self.turn.result.error) = (end.clone(), error);
        Action::Conclude { end, started: self.turn.started }
    }

    pub(super) fn on_concluded(&mut self, mut facts: TurnFacts) -> Action {
        let did_work = facts.found_changes || facts.tally.has_visible_work();
        let result = &mut self.turn.result;
        if result.prompt_ids.is_empty() {
            result.prompt_ids.extend(facts.prompt_id);
        }
        (result.duration, result.api_time, result.cost) = (facts.duration, facts.api_time, facts.cost);
        result.denials.append(&mut facts.tally.subagents_denials);
        result.checks = facts.tally.checks;

        let diff = self.take_in_change(facts.change);
        self.fail_for_denials(did_work);
        if let Some((end, fault)) = facts.review {
            self.take_in_review(end, fault);
        }
        if self.turn.has_called_model && !self.is_subagent {
            let mut end = TurnEnd::of(&self.turn.result);
            (end.retries, end.diff) = (facts.tally.retries, diff);
            let texts = (end.denials.iter_mut().map(|denial| &mut denial.reason))
                .chain(end.retries.iter_mut().map(|retry| &mut retry.error))
                .chain(end.checks.iter_mut().map(|run| &mut run.command))
                .chain(&mut end.error)
                .chain(&mut end.diff);
            texts.for_each(|text| self.secrets.mask_string(text));
            self.record(Entry::TurnEnd(Box::new(end)));
        }
        Action::Sync
    }

    pub(super) fn on_synced(&mut self, outcome: Result<(), String>) -> Action {
        if let Err(error) = outcome {
            let (end, error) = Halt::JournalFailed(error).explained(false);
            self.fail_a_success(end, error);
        }
        Action::Finish(Box::new(std::mem::replace(&mut self.turn, TurnState::new(self.session_id)).result))
    }

    /// Lists the changed files, and gives the diff if changes are tracked.
    fn take_in_change(&mut self, change: Result<Option<TreeChange>, String>) -> Option<String> {
        self.turn.result.files_changed = self.history.state().files_changed.iter().cloned().collect();
        if let Err(error) = &change {
            self.turn.result.patch_error = Some(error.clone());
        }
        match change {
            Ok(Some(change)) => {
                self.turn.result.files_changed = change.files;
                return Some(change.diff);
            }
            Ok(None) => {}
            Err(error) if self.turn.result.is_success() => self.fail_a_success(End::PatchFailed, error),
            Err(error) => self.emit(EventKind::Notice(error)),
        }
        None
    }

    /// A subagent's denials count in the main turn, which knows what came of them.
    fn fail_for_denials(&mut self, did_work: bool) {
        let denials = &self.turn.result.denials;
        let needed_edit = denials.iter().find(|denial| denial.is_edit);
        let error = match (denials.first(), needed_edit) {
            _ if self.is_subagent => return,
            (Some(first), _) if self.settings.fail_on_denial => {
                format!("Calls denied: {}. The first was of {}: {}", denials.len(), first.call.name, first.reason)
            }
            (_, Some(edit)) if !did_work => {
                format!("{} was denied, and the run changed no file. {}", edit.call.name, edit.reason)
            }
            _ => return,
        };
        self.fail_a_success(End::PermissionDenied, error);
    }

    fn take_in_review(&mut self, end: End, fault: String) {
        let result = &mut self.turn.result;
        if end.class() == EndClass::Success {
            return;
        }
        result.end = end;
        result.error = Some(match result.error.take().filter(|own| !own.contains(&fault)) {
            Some(own) => format!("{fault}\nThe run itself ended so: {own}"),
            None => fault,
        });
    }

    /// A turn that has already failed keeps its first cause.
    fn fail_a_success(&mut self, end: End, error: String) {
        let result = &mut self.turn.result;
        if result.is_success() {
            (result.end, result.error) = (end, Some(error));
        }
    }
}
