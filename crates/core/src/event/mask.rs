//! Masks events. Every kind is named here, so a new kind does not compile until its masking is decided.

use crate::{End, Event, EventKind, ModelEvent, Secrets, TurnResult};

impl Event {
    /// Masks the text from outside that reaches the caller without passing through history.
    #[must_use]
    pub fn masked(mut self, secrets: &Secrets) -> Self {
        let texts: Vec<&mut String> = match &mut self.kind {
            EventKind::Notice(text) => vec![text],
            EventKind::HookProgress(_, report) | EventKind::HookFinished(_, report) => {
                [&mut report.stdout, &mut report.stderr].into_iter().chain(&mut report.failure).collect()
            }
            EventKind::Checked(run) => vec![&mut run.command],
            EventKind::TaskFinished(_, report) => vec![&mut report.summary],
            EventKind::Model(ModelEvent::Retrying(retry)) => vec![&mut retry.error.message],
            EventKind::Model(ModelEvent::Notice(text)) => vec![text],
            EventKind::Model(ModelEvent::FellBack(fallback)) => vec![&mut fallback.error.message],
            EventKind::Finished(result) => {
                let TurnResult { end, error, text, checks, patch_error, .. } = &mut **result;
                let cause = if let End::ApiError(cause) = end { Some(&mut cause.message) } else { None };
                let commands = checks.iter_mut().map(|run| &mut run.command);
                [text].into_iter().chain(error).chain(patch_error).chain(cause).chain(commands).collect()
            }
            // These were masked when they entered history.
            EventKind::Message(_) | EventKind::ToolFinished(_) => Vec::new(),
            // These hold what a model wrote, and it has seen only masked text.
            EventKind::Reply(_)
            | EventKind::ToolStarted(_)
            | EventKind::ToolSummary(_)
            | EventKind::TaskStarted(_)
            | EventKind::PromptSuggested(_)
            | EventKind::Model(ModelEvent::Partial(_) | ModelEvent::Block(_)) => Vec::new(),
            // These hold only names and numbers.
            EventKind::TurnStarted(_)
            | EventKind::RequestStarted(_)
            | EventKind::CompactionStarted(_)
            | EventKind::CompactionEnded(_)
            | EventKind::Cleared(_)
            | EventKind::HookStarted(_)
            | EventKind::Model(ModelEvent::Usage(_) | ModelEvent::Received(_) | ModelEvent::Charged(_)) => Vec::new(),
        };
        texts.into_iter().for_each(|text| secrets.mask_string(text));
        self
    }
}
