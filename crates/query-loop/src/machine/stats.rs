use agent_core::{
    Event, EventKind, FallbackNotice, ModelEvent, StateChange,
    permission::Denial,
    turn::{CheckRun, FailedAttempt},
};

/// The most failed attempts that a turn's record lists.
const MAX_RETRIES: usize = 1_000;

/// The denials, retries, checks and edits that a turn's events show, including those of its subagents.
#[derive(Debug, Default)]
pub struct TurnStats {
    pub(super) subagent_denials: Vec<Denial>,
    pub(super) retries: Vec<FailedAttempt>,
    pub(super) checks: Vec<CheckRun>,
    edit_was_denied: bool,
    edited_a_file: bool,
    may_have_written: bool,
}

impl TurnStats {
    /// Counts one event of the turn.
    pub fn count(&mut self, event: &Event) {
        let (error, fell_back_to) = match &event.kind {
            EventKind::ToolFinished(outcome) => {
                let is_edit = |change: &StateChange| matches!(change, StateChange::FileChanged { .. });
                self.edited_a_file |= outcome.output.changes.iter().any(is_edit);
                self.may_have_written |= outcome.may_have_written;
                self.edit_was_denied |= outcome.denial.as_ref().is_some_and(|denial| denial.is_edit);
                let denial = outcome.denial.as_ref().filter(|_| event.parent_call.is_some());
                return self.subagent_denials.extend(denial.cloned());
            }
            EventKind::Checked(run) => return self.checks.push(run.clone()),
            EventKind::Model(ModelEvent::Retrying(retry)) => (&retry.error, None),
            EventKind::Model(ModelEvent::FellBack(FallbackNotice { to, error, .. })) => (error, Some(to.clone())),
            _ => return,
        };
        if self.retries.len() < MAX_RETRIES {
            self.retries.push(FailedAttempt::new(event.at, error.to_string(), fell_back_to));
        }
    }

    /// Whether a file tool changed a file, or a check passed.
    pub(super) fn has_visible_work(&self) -> bool {
        self.edited_a_file || self.checks.iter().any(CheckRun::passed)
    }

    /// Whether an edit was denied, and only a scan of the disk can tell if a command did the work anyway.
    pub fn needs_disk_scan(&self) -> bool {
        self.edit_was_denied && self.may_have_written && !self.has_visible_work()
    }
}
