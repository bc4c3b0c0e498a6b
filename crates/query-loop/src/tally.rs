use agent_core::{CheckRun, Denial, Event, EventKind, FailedAttempt, FallbackNotice, ModelEvent};

/// The most failed attempts that a turn's record lists.
const MAX_RETRIES: usize = 1_000;

/// What the end of a turn reports, and only its events tell.
#[derive(Default)]
pub(crate) struct Tally {
    pub subagents_denials: Vec<Denial>,
    pub retries: Vec<FailedAttempt>,
    pub checks: Vec<CheckRun>,
}

impl Tally {
    pub(crate) fn count(&mut self, event: &Event) {
        let (error, fell_back_to) = match &event.kind {
            EventKind::ToolFinished(outcome) if event.parent_call.is_some() => {
                return self.subagents_denials.extend(outcome.denial.clone());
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
}
