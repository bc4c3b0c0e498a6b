//! Records the results of a batch of tool calls, and decides what follows.

use agent_core::{
    Block, CallOutcome, End, Entry, EventKind, ToolOutput, ToolResult, ToolUse, UserEntry, event::RoundReason,
    tool::TurnEffect,
};

use super::{
    Action, Halt, Machine,
    runaway::{Fingerprint, Repetition, STOP_AT, WARNING},
    turn_state::{Phase, RecoveryState},
};

/// The tokens that every result may take, however many the earlier ones took.
const SMALLEST_ROOM: u64 = 250;

#[derive(Default)]
pub(super) struct BatchState {
    /// The tokens that the batch's results may still take.
    room: u64,
    notes: Vec<String>,
    effects: Vec<TurnEffect>,
    fingerprint: Fingerprint,
}

impl Machine {
    /// The most tokens that the next tool result should take. A whole batch gets a quarter of the usable window, and
    /// no more than the budget can send back to the model.
    pub fn room_for_result(&self) -> u64 {
        let later_calls = self.history.open_calls().len().saturating_sub(1) as u64;
        let affordable = self.forecast().map_or(u64::MAX, |forecast| forecast.results_before_report());
        self.turn.batch.room.min(affordable).saturating_sub(later_calls * SMALLEST_ROOM).max(SMALLEST_ROOM)
    }

    pub(super) fn run_tools(&mut self, calls: Vec<ToolUse>) -> Action {
        self.turn.phase = Phase::Tools;
        self.turn.batch = BatchState { room: self.usable_window() / 4, ..BatchState::default() };
        Action::RunTools(calls)
    }

    pub(super) fn on_tool_finished(&mut self, mut outcome: CallOutcome) -> Action {
        let turn = &mut self.turn;
        turn.batch.fingerprint.add(&outcome);
        turn.batch.notes.append(&mut outcome.notes);
        // A call that only gives structured output is another way to stop, and no work on a failed check.
        if !matches!(outcome.output.effect, Some(TurnEffect::Answer(_) | TurnEffect::WrongAnswer)) {
            turn.checks.failures_since_tool_call = 0;
        }
        turn.batch.effects.extend(outcome.output.effect.clone());
        turn.batch.room =
            turn.batch.room.saturating_sub(outcome.output.content.iter().map(Block::estimated_tokens).sum());
        self.result.denials.extend(outcome.denial.clone());
        if let Some(overrides) = &outcome.output.overrides {
            turn.apply(overrides);
        }
        self.store_result(outcome);
        if self.history.open_calls().is_empty() { self.after_batch() } else { Action::NextToolResult }
    }

    pub(super) fn cancel_open_calls(&mut self) {
        for call in self.history.open_calls().to_vec() {
            self.store_result(CallOutcome::new(call, ToolOutput::error("The turn ended before this call finished.")));
        }
    }

    fn store_result(&mut self, mut outcome: CallOutcome) {
        let output = &mut outcome.output;
        let result = ToolResult::new(&outcome.call.id, std::mem::take(&mut output.content), output.is_error);
        output.content.clone_from(&result.content);
        let mut entry = UserEntry::result(result);
        entry.changes.clone_from(&output.changes);
        entry.details.clone_from(&output.details);
        self.record_and_emit(Entry::User(entry), EventKind::ToolFinished(Box::new(outcome)));
    }

    fn after_batch(&mut self) -> Action {
        let BatchState { notes, effects, fingerprint, .. } = std::mem::take(&mut self.turn.batch);
        self.turn.recovery = RecoveryState::default();
        notes.into_iter().for_each(|note| self.note(note));
        self.add_deferred();

        let mut answer = None;
        for effect in effects {
            match effect {
                TurnEffect::Interrupt => return self.halt(Halt::Interrupted),
                TurnEffect::HookStop(reason) => return self.stopped_by_hook(&reason),
                TurnEffect::Answer(value) => answer = Some(value),
                TurnEffect::WrongAnswer => self.turn.invalid_outputs += 1,
                TurnEffect::GiveUp(reason) => return self.give_up(reason),
            }
        }
        if let Some(value) = answer {
            return self.on_structured_output(value);
        }
        if let Some(failure) = self.fail_if_out_of_tries() {
            return failure;
        }

        let (repetition, is_new_work) = self.turn.loops.observe(&fingerprint);
        if is_new_work {
            self.turn.compaction.without_progress = 0;
        }
        match repetition {
            Repetition::Stop => {
                let error = format!("The model made the same calls {STOP_AT} times with the same results.");
                return self.fail(End::RunawayLoop, error);
            }
            Repetition::Warn => self.note(WARNING),
            Repetition::Fine => {}
        }
        self.collect_attachments(Some(RoundReason::ToolResults))
    }
}
