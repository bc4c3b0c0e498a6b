//! Takes in a batch's results.

use agent_core::{
    Block, CallOutcome, End, Entry, EventKind, ToolOutput, ToolResult, ToolUse, UserEntry, compaction::usable_window,
    event::RoundReason, tool::TurnEffect,
};

use super::{
    Action, Halt, Machine,
    runaway::{Fingerprint, Repetition, STOP_AT, WARNING},
    turn_state::{Phase, Recovery},
};

/// The room that every result has, however much the ones before it took.
const SMALLEST_ROOM: u64 = 250;

#[derive(Default)]
pub(super) struct Batch {
    /// Tokens that its results may still take.
    room: u64,
    notes: Vec<String>,
    verdicts: Vec<TurnEffect>,
    fingerprint: Fingerprint,
}

impl Machine {
    /// The most tokens that the next result may take: a batch gets a quarter of the usable window.
    pub(crate) fn room_for_result(&self) -> u64 {
        let later_calls = self.history.open_calls().len().saturating_sub(1) as u64;
        self.turn.batch.room.saturating_sub(later_calls * SMALLEST_ROOM).max(SMALLEST_ROOM)
    }

    pub(super) fn run_tools(&mut self, calls: Vec<ToolUse>) -> Action {
        self.turn.phase = Phase::Tools;
        self.turn.batch = Batch { room: usable_window(self.context_window()) / 4, ..Batch::default() };
        Action::RunTools(calls)
    }

    pub(super) fn on_tool_finished(&mut self, mut outcome: CallOutcome) -> Action {
        let turn = &mut self.turn;
        turn.batch.fingerprint.add(&outcome);
        turn.batch.notes.append(&mut outcome.notes);
        // Giving the structured answer again is only another way to stop.
        if !matches!(outcome.output.verdict, Some(TurnEffect::Answer(_) | TurnEffect::WrongAnswer)) {
            turn.checking.failures_since_tool_call = 0;
        }
        turn.batch.verdicts.extend(outcome.output.verdict.clone());
        turn.batch.room =
            turn.batch.room.saturating_sub(outcome.output.content.iter().map(Block::estimated_tokens).sum());
        turn.result.denials.extend(outcome.denial.clone());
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
        let Batch { notes, verdicts, fingerprint, .. } = std::mem::take(&mut self.turn.batch);
        self.turn.recovery = Recovery::default();
        notes.into_iter().for_each(|note| self.note(note));
        self.add_deferred();

        let mut answer = None;
        for verdict in verdicts {
            match verdict {
                TurnEffect::Interrupt => return self.halt(Halt::Interrupted),
                TurnEffect::HookStop(reason) => return self.stopped_by_hook(&reason),
                TurnEffect::Answer(value) => answer = Some(value),
                TurnEffect::WrongAnswer => self.turn.wrong_answers += 1,
                TurnEffect::GiveUp(reason) => return self.give_up(reason),
            }
        }
        if let Some(value) = answer {
            return self.on_answer(value);
        }
        if let Some(failure) = self.fail_if_out_of_tries() {
            return failure;
        }

        let (repetition, is_new_work) = self.turn.repeats.observe(&fingerprint);
        if is_new_work {
            self.turn.shrinking.without_progress = 0;
        }
        match repetition {
            Repetition::Stop => {
                let error = format!("The model made the same calls {STOP_AT} times with the same results.");
                return self.fail(End::RunawayLoop, error);
            }
            Repetition::Warn => self.note(WARNING),
            Repetition::Fine => {}
        }
        self.gather(Some(RoundReason::ToolResults))
    }
}
