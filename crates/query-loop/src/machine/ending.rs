//! How a turn ends: every result and every `TurnEnd` record is made here.
//!
//! A turn that is ending goes through `CleanUp`, `SyncJournal` and `Finish`. These steps can fail a success, and can never
//! turn a failure into one.

use std::time::Duration;

use agent_core::{CostReport, End, EndClass, Entry, EventKind, Id, ModelError, TurnEnd, turn::TreeChange};

use super::{Action, Halt, Machine, TurnStats, end_for_error};

/// Why a turn ends before the loop's first request.
#[derive(Debug)]
#[non_exhaustive]
pub enum EarlyEnd {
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

/// What the driver reports once it has cleaned up after a turn. The default reports nothing.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct TurnReport {
    /// The id of the prompt that was submitted.
    pub prompt_id: Option<Id>,
    /// How long the turn took.
    pub duration: Duration,
    /// How long the turn waited for the model.
    pub api_time: Duration,
    /// The session's cost totals.
    pub cost: CostReport,
    /// The statistics of the turn's events.
    pub stats: TurnStats,
    /// The conversation's change to files, or why it is unknown; `None` if changes are not tracked.
    pub change: Option<Result<TreeChange, String>>,
    /// Whether a scan found a file changed during the turn. It matters only if [`TurnStats::needs_disk_scan`].
    pub found_changes: bool,
    /// An end and an error message with which the caller fails the turn.
    pub review: Option<(End, String)>,
}

impl Machine {
    pub(super) fn end_early(&mut self, early: EarlyEnd) -> Action {
        self.start_turn();
        let (end, error) = match early {
            EarlyEnd::Answered(text) => {
                self.result.text = text;
                return self.run_final_checks();
            }
            EarlyEnd::Rejected(why) => (End::PromptRejected, why),
            EarlyEnd::UnknownCommand(name) => (End::UnknownCommand, format!("There is no command /{name:.128}.")),
            EarlyEnd::HookStopped(reason) => return self.stopped_by_hook(&reason),
            EarlyEnd::TrackingFailed(why) => {
                self.result.patch_error = Some(why.clone());
                (End::PatchFailed, why)
            }
            EarlyEnd::CheckFailed(why) => (End::CheckFailed, why),
            EarlyEnd::RequestFailed(error) => end_for_error(error),
            EarlyEnd::Declined(model) => (End::Refusal, format!("{model} declined the question.")),
            EarlyEnd::Unanswered => (End::EmptyReplies, "The model gave no answer.".to_owned()),
            EarlyEnd::Halted(cause) => cause.end_and_error(false),
        };
        self.fail(end, error)
    }

    pub(super) fn stopped_by_hook(&mut self, reason: &str) -> Action {
        self.fail(End::HookStopped, format!("A hook stopped the run: {reason}"))
    }

    pub(super) fn give_up(&mut self, reason: String) -> Action {
        let error = format!("The model gave up: {reason}");
        self.result.text = reason;
        match self.limit_of_last_call() {
            Some(limit) => self.fail_at(limit),
            None => self.fail(End::GaveUp, error),
        }
    }

    pub(super) fn fail(&mut self, end: End, error: impl Into<String>) -> Action {
        let (end, error) =
            if self.is_due_to_time(&end) { Halt::Timeout.end_and_error(false) } else { (end, error.into()) };
        self.end_turn(end, Some(error))
    }

    pub(super) fn end_turn(&mut self, end: End, error: Option<String>) -> Action {
        (self.result.end, self.result.error) = (end.clone(), error);
        Action::CleanUp { end, started: self.turn.started }
    }

    pub(super) fn on_cleaned_up(&mut self, mut report: TurnReport) -> Action {
        let did_work = report.found_changes || report.stats.has_visible_work();
        let result = &mut self.result;
        if result.prompt_ids.is_empty() {
            result.prompt_ids.extend(report.prompt_id);
        }
        (result.duration, result.api_time, result.cost) = (report.duration, report.api_time, report.cost);
        result.denials.append(&mut report.stats.subagent_denials);
        result.checks = report.stats.checks;

        let diff = self.apply_change(report.change);
        self.report_progress_if_silent();
        self.fail_for_denials(did_work);
        if let Some((end, fault)) = report.review.filter(|(end, _)| end.class() != EndClass::Success) {
            self.apply_review(end, fault);
        }
        if self.turn.has_called_model && !self.is_subagent {
            let mut end = TurnEnd::of(&self.result);
            (end.retries, end.diff) = (report.stats.retries, diff);
            let texts = (end.denials.iter_mut().map(|denial| &mut denial.reason))
                .chain(end.retries.iter_mut().map(|retry| &mut retry.error))
                .chain(end.checks.iter_mut().map(|run| &mut run.command))
                .chain(&mut end.error)
                .chain(&mut end.diff);
            texts.for_each(|text| self.secrets.mask_string(text));
            self.record(Entry::TurnEnd(Box::new(end)));
        }
        Action::SyncJournal
    }

    pub(super) fn on_synced(&mut self, outcome: Result<(), String>) -> Action {
        if let Err(error) = outcome {
            let (end, error) = Halt::JournalFailed(error).end_and_error(false);
            self.fail_if_successful(end, error);
        }
        let result = self.result.clone();
        self.start_turn();
        Action::Finish(Box::new(result))
    }

    /// Lists the changed files in the result, and returns the diff if changes are tracked.
    fn apply_change(&mut self, change: Option<Result<TreeChange, String>>) -> Option<String> {
        self.result.files_changed = self.history.state().files_changed.iter().cloned().collect();
        let error = match change? {
            Ok(change) => {
                self.result.files_changed = change.files;
                return Some(change.diff);
            }
            Err(error) => error,
        };
        self.result.patch_error = Some(error.clone());
        if self.result.is_success() {
            self.fail_if_successful(End::PatchFailed, error);
        } else {
            self.emit(EventKind::Notice(error));
        }
        None
    }

    /// Fails a turn whose denials left its work undone. A subagent's denials are judged by the main turn.
    fn fail_for_denials(&mut self, did_work: bool) {
        let denials = &self.result.denials;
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
        self.fail_if_successful(End::PermissionDenied, error);
    }

    fn apply_review(&mut self, end: End, fault: String) {
        let result = &mut self.result;
        result.end = end;
        result.error = Some(match result.error.take().filter(|own| !own.contains(&fault)) {
            Some(own) => format!("{fault}\nThe run itself ended so: {own}"),
            None => fault,
        });
    }

    /// Fails the turn, unless it has already failed and so keeps its first cause.
    fn fail_if_successful(&mut self, end: End, error: String) {
        if self.result.is_success() {
            (self.result.end, self.result.error) = (end, Some(error));
        }
    }
}
