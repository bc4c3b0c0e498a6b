//! When history shrinks, and what follows.

use agent_core::{
    CompactionReport, End, Entry, EventKind, ItemKind, ShrinkError,
    compaction::CompactionTrigger,
    compaction::{CompactedHistory, CompactionDecision, CompactionJob, ContextPressure, usable_window},
    event::RoundReason,
};

use super::{Action, Machine, explain_failure};

const MAX_COMPACTIONS_WITHOUT_PROGRESS: u32 = 3;

#[derive(Default)]
pub(super) struct Shrinking {
    trigger: Option<CompactionTrigger>,
    /// The size below which the compactor is not asked again, after it declined.
    declined_until: u64,
    /// Compactions since the model last made a call that it had not made before.
    pub without_progress: u32,
    /// Whether attachments are being gathered after a rewrite. If they fit, the request needs no new checks.
    pub just_rewritten: bool,
    /// Whether the caller asked for the compaction, so that the turn ends once its attachments are on record.
    pub is_whole_turn: bool,
    /// The API's last "too long", withheld while recovery is under way.
    withheld_error: String,
    /// The window to aim at for that recovery.
    recovery_window: u64,
}

impl Machine {
    /// The window of the model that is asked next.
    pub(crate) fn context_window(&self) -> u64 {
        let reported = self.reported_windows.get(self.model()).copied();
        reported.unwrap_or_else(|| self.catalog.facts(self.model()).context_window)
    }

    pub(super) fn fits_window(&self) -> bool {
        self.history.size().total() <= usable_window(self.context_window())
    }

    fn due_at(&self, tokens: u64) -> CompactionDecision {
        let facts = self.catalog.facts(self.model());
        let window = usable_window(self.context_window());
        let gauge = ContextPressure::new(tokens, window, &facts, self.history.items());
        self.compactor.as_ref().map_or(CompactionDecision::NotNeeded, |compactor| compactor.due(&gauge))
    }

    pub(super) fn shrink_if_due(&mut self) -> Option<Action> {
        let tokens = self.history.size().total();
        match self.due_at(tokens) {
            CompactionDecision::WindowFull => Some(self.window_full()),
            // A paused reply must go back as the last message.
            CompactionDecision::Compact(_) if self.turn.reason == Some(RoundReason::PauseTurn) => None,
            CompactionDecision::Compact(_) if tokens < self.turn.shrinking.declined_until => None,
            CompactionDecision::Compact(CompactionTrigger::Economy) if self.is_thrashing() => None,
            CompactionDecision::Compact(trigger) => {
                Some(self.compact(trigger, None, usable_window(self.context_window())))
            }
            CompactionDecision::NotNeeded => None,
        }
    }

    pub(super) fn compact_on_request(&mut self, focus: Option<String>) -> Action {
        if self.compactor.is_none() || !self.history.items().iter().any(|item| item.kind == ItemKind::Reply) {
            self.turn.result.text = "There is nothing to compact.".to_owned();
            return self.finish_without_task();
        }
        self.compact(CompactionTrigger::Manual, focus, usable_window(self.context_window()))
    }

    pub(super) fn on_too_long(&mut self, tokens: Option<u64>, limit: Option<u64>, error: String) -> Action {
        if let Some(limit) = limit {
            self.reported_windows.insert(self.model().to_owned(), limit);
        }
        if self.due_at(self.context_window()) == CompactionDecision::WindowFull {
            return self.window_full();
        }
        // Plans are made in our own estimates: what was rejected is too large, by the server's ratio if it gave one.
        let ours = self.history.size().total();
        let fitting = match tokens.zip(limit) {
            Some((theirs, limit)) if theirs > limit => ours.saturating_mul(limit) / theirs,
            _ => ours,
        };
        self.turn.shrinking.recovery_window = usable_window(fitting.min(self.context_window()));
        self.turn.shrinking.withheld_error = error;
        self.next_too_long_step()
    }

    fn next_too_long_step(&mut self) -> Action {
        self.turn.recovery.too_long_errors += 1;
        let (trigger, reason) = match self.turn.recovery.too_long_errors {
            1 if self.compactor.is_some() => (CompactionTrigger::TooLong, RoundReason::CollapseDrainRetry),
            2 => (CompactionTrigger::StillTooLong, RoundReason::ReactiveCompactRetry),
            _ => {
                let error =
                    format!("The conversation could not be made to fit. {}", self.turn.shrinking.withheld_error);
                return self.fail(End::PromptTooLong, error);
            }
        };
        self.turn.reason = Some(reason);
        if let Some(failure) = self.fail_if_out_of_rounds() {
            return failure;
        }
        self.compact(trigger, None, self.turn.shrinking.recovery_window)
    }

    fn is_thrashing(&self) -> bool {
        self.turn.shrinking.without_progress >= MAX_COMPACTIONS_WITHOUT_PROGRESS
    }

    fn compact(&mut self, trigger: CompactionTrigger, focus: Option<String>, window: u64) -> Action {
        if self.is_thrashing() {
            let error = format!(
                "The window filled up again after each of {MAX_COMPACTIONS_WITHOUT_PROGRESS} compactions, with no new work done."
            );
            return self.fail(End::PromptTooLong, error);
        }
        self.turn.shrinking.trigger = Some(trigger);
        self.emit(EventKind::CompactionStarted(trigger));
        let mut job =
            CompactionJob::new(trigger, &self.history, self.request(), window, self.catalog.facts(self.model()));
        job.focus = focus;
        Action::Shrink(Box::new(job))
    }

    pub(super) fn on_shrunk(&mut self, outcome: Result<Option<CompactedHistory>, ShrinkError>) -> Action {
        let trigger = self.turn.shrinking.trigger.take().unwrap_or(CompactionTrigger::Pressure);
        let pre_tokens = self.history.size().total();
        let ended = |post_tokens| EventKind::CompactionEnded(CompactionReport::new(trigger, pre_tokens, post_tokens));
        let error = match outcome {
            Ok(Some(rewrite)) => {
                let post_tokens = rewrite.post_tokens;
                self.record_and_emit(Entry::Compaction(rewrite), ended(Some(post_tokens)));
                return self.after_rewrite(trigger, pre_tokens, post_tokens);
            }
            Ok(None) => None,
            Err(error) => Some(error),
        };
        self.emit(ended(None));
        match (trigger, error) {
            (CompactionTrigger::TooLong | CompactionTrigger::StillTooLong, _) => self.next_too_long_step(),
            (CompactionTrigger::Manual, None) => {
                self.turn.result.text = "History was left as it is.".to_owned();
                self.finish_without_task()
            }
            (CompactionTrigger::Manual | CompactionTrigger::Pressure, Some(error)) => self.on_shrink_error(error),
            _ => {
                self.turn.shrinking.declined_until = pre_tokens + pre_tokens / 20;
                self.call_model()
            }
        }
    }

    fn after_rewrite(&mut self, trigger: CompactionTrigger, pre_tokens: u64, post_tokens: u64) -> Action {
        if trigger == CompactionTrigger::Manual {
            self.turn.result.text = format!("Compacted from about {pre_tokens} tokens to about {post_tokens}.");
            self.turn.shrinking.is_whole_turn = true;
            return self.gather(None);
        }
        self.turn.shrinking.declined_until = 0;
        self.turn.shrinking.without_progress += 1;
        self.turn.shrinking.just_rewritten = true;
        self.gather(self.turn.reason)
    }

    fn on_shrink_error(&mut self, error: ShrinkError) -> Action {
        let text = format!("The conversation could not be compacted: {error}.");
        let end = match error {
            ShrinkError::Summary(cause) => explain_failure(cause).0,
            _ => End::PromptTooLong,
        };
        self.fail(end, text)
    }

    fn window_full(&mut self) -> Action {
        self.fail(
            End::BlockingLimit,
            "The context window is full and automatic compaction is off. Resume with /compact.",
        )
    }
}
