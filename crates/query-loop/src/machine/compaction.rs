//! Decides when history is compacted, and what follows a compaction.

use agent_core::{
    CompactionReport, End, Entry, EventKind, ItemKind, ShrinkError,
    compaction::{CompactedHistory, CompactionDecision, CompactionJob, CompactionTrigger, ContextPressure},
    event::RoundReason,
};

use super::{Action, Limit, Machine, end_for_error};

const MAX_COMPACTIONS_WITHOUT_PROGRESS: u32 = 3;

#[derive(Default)]
pub(super) struct CompactionState {
    trigger: Option<CompactionTrigger>,
    /// After the compactor declined, the size that history must reach before it is asked again.
    declined_until: u64,
    /// The compactions since the model last made a tool call that it had not made before.
    pub without_progress: u32,
    /// Whether attachments are being collected after a compaction. If they fit, the request is sent at once.
    pub just_compacted: bool,
    /// Whether the caller asked for the compaction, so that the turn ends once its attachments are recorded.
    pub is_manual: bool,
    /// The API's last "prompt too long" error, which is reported only if recovery fails.
    withheld_error: String,
    /// The usable window that the recovery from that error aims at.
    recovery_window: u64,
}

impl Machine {
    /// The context window of the model that gets the next request, as the API reported it or the catalog lists it.
    pub fn context_window(&self) -> u64 {
        let reported = self.reported_windows.get(self.model()).copied();
        reported.unwrap_or_else(|| self.catalog.facts(self.model()).context_window)
    }

    pub(super) fn usable_window(&self) -> u64 {
        usable_part(self.context_window())
    }

    pub(super) fn fits_window(&self) -> bool {
        self.history.size().total() <= self.usable_window()
    }

    pub(super) fn compaction_decision(&self, tokens: u64) -> CompactionDecision {
        let facts = self.catalog.facts(self.model());
        let pressure = ContextPressure::new(tokens, self.usable_window(), &facts, self.history.items());
        self.compactor.as_ref().map_or(CompactionDecision::NotNeeded, |compactor| compactor.should_compact(&pressure))
    }

    pub(super) fn compact_if_due(&mut self) -> Option<Action> {
        let tokens = self.history.size().total();
        match self.compaction_decision(tokens) {
            CompactionDecision::WindowFull => Some(self.fail_window_full()),
            // A paused reply must be sent back as the last message, which a compaction would prevent.
            CompactionDecision::Compact(_) if self.turn.reason == Some(RoundReason::PauseTurn) => None,
            // A summary would take the time that is kept for the report.
            CompactionDecision::Compact(_) if self.exhausted_limit() == Some(Limit::Time) && self.fits_window() => None,
            CompactionDecision::Compact(_) if tokens < self.turn.compaction.declined_until => None,
            CompactionDecision::Compact(CompactionTrigger::Economy) if self.is_thrashing() => None,
            CompactionDecision::Compact(trigger) => Some(self.compact(trigger, None, self.usable_window())),
            CompactionDecision::NotNeeded => None,
        }
    }

    pub(super) fn compact_on_request(&mut self, focus: Option<String>) -> Action {
        if self.compactor.is_none() || !self.history.items().iter().any(|item| item.kind == ItemKind::Reply) {
            self.result.text = "There is nothing to compact.".to_owned();
            return self.run_final_checks();
        }
        self.compact(CompactionTrigger::Manual, focus, self.usable_window())
    }

    pub(super) fn on_too_long(&mut self, tokens: Option<u64>, limit: Option<u64>, error: String) -> Action {
        if let Some(limit) = limit {
            self.reported_windows.insert(self.model().to_owned(), limit);
        }
        if self.compaction_decision(self.context_window()) == CompactionDecision::WindowFull {
            return self.fail_window_full();
        }
        // The compactor plans with our token estimates, so scale the target by the server's ratio if it gave one.
        let ours = self.history.size().total();
        let fitting = match tokens.zip(limit) {
            Some((theirs, limit)) if theirs > limit => ours.saturating_mul(limit) / theirs,
            _ => ours,
        };
        self.turn.compaction.recovery_window = usable_part(fitting.min(self.context_window()));
        self.turn.compaction.withheld_error = error;
        self.next_too_long_step()
    }

    fn next_too_long_step(&mut self) -> Action {
        self.turn.recovery.too_long_errors += 1;
        let (trigger, reason) = match self.turn.recovery.too_long_errors {
            1 if self.compactor.is_some() => (CompactionTrigger::TooLong, RoundReason::CollapseDrainRetry),
            2 => (CompactionTrigger::StillTooLong, RoundReason::ReactiveCompactRetry),
            _ => {
                let error =
                    format!("The conversation could not be made to fit. {}", self.turn.compaction.withheld_error);
                return self.fail(End::PromptTooLong, error);
            }
        };
        self.turn.reason = Some(reason);
        if let Some(failure) = self.fail_if_out_of_rounds() {
            return failure;
        }
        self.compact(trigger, None, self.turn.compaction.recovery_window)
    }

    pub(super) fn is_thrashing(&self) -> bool {
        self.turn.compaction.without_progress >= MAX_COMPACTIONS_WITHOUT_PROGRESS
    }

    pub(super) fn compact(&mut self, trigger: CompactionTrigger, focus: Option<String>, window: u64) -> Action {
        if self.is_thrashing() {
            let error = format!(
                "The window filled up again after each of {MAX_COMPACTIONS_WITHOUT_PROGRESS} compactions, with no new work done."
            );
            return self.fail(End::PromptTooLong, error);
        }
        self.turn.compaction.trigger = Some(trigger);
        self.emit(EventKind::CompactionStarted(trigger));
        let mut job =
            CompactionJob::new(trigger, &self.history, self.request(), window, self.catalog.facts(self.model()));
        job.focus = focus;
        Action::Compact(Box::new(job))
    }

    pub(super) fn on_compacted(&mut self, outcome: Result<Option<CompactedHistory>, ShrinkError>) -> Action {
        let trigger = self.turn.compaction.trigger.take().unwrap_or(CompactionTrigger::Pressure);
        let pre_tokens = self.history.size().total();
        let ended = |post_tokens| EventKind::CompactionEnded(CompactionReport::new(trigger, pre_tokens, post_tokens));
        let error = match outcome {
            Ok(Some(compacted)) => {
                let post_tokens = compacted.post_tokens;
                self.record_and_emit(Entry::Compaction(compacted), ended(Some(post_tokens)));
                return self.after_compaction(trigger, pre_tokens, post_tokens);
            }
            Ok(None) => None,
            Err(error) => Some(error),
        };
        self.emit(ended(None));
        match (trigger, error) {
            (CompactionTrigger::TooLong | CompactionTrigger::StillTooLong, _) => self.next_too_long_step(),
            (CompactionTrigger::Budget, _) => self.on_budget_compaction_declined(),
            (CompactionTrigger::Manual, None) => {
                self.result.text = "History was left as it is.".to_owned();
                self.run_final_checks()
            }
            (CompactionTrigger::Manual | CompactionTrigger::Pressure, Some(error)) => self.on_compaction_error(error),
            _ => {
                self.turn.compaction.declined_until = pre_tokens + pre_tokens / 20;
                self.call_model()
            }
        }
    }

    fn after_compaction(&mut self, trigger: CompactionTrigger, pre_tokens: u64, post_tokens: u64) -> Action {
        if trigger == CompactionTrigger::Manual {
            self.result.text = format!("Compacted from about {pre_tokens} tokens to about {post_tokens}.");
            self.turn.compaction.is_manual = true;
            return self.collect_attachments(None);
        }
        self.turn.limits.stated = false;
        self.reset_budget_state();
        self.turn.compaction.declined_until = 0;
        self.turn.compaction.without_progress += 1;
        self.turn.compaction.just_compacted = true;
        self.collect_attachments(self.turn.reason)
    }

    fn on_compaction_error(&mut self, error: ShrinkError) -> Action {
        let text = format!("The conversation could not be compacted: {error}.");
        let end = match error {
            ShrinkError::Summary(cause) => end_for_error(cause).0,
            _ => End::PromptTooLong,
        };
        self.fail(end, text)
    }

    fn fail_window_full(&mut self) -> Action {
        self.fail(
            End::BlockingLimit,
            "The context window is full and automatic compaction is off. Resume with /compact.",
        )
    }
}

/// The part of a context window that a conversation may fill: all but a tenth.
fn usable_part(window: u64) -> u64 {
    window - window / 10
}
