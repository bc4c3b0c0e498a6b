//! Detects a model that repeats the same tool calls with the same results.

use std::{
    collections::{HashSet, VecDeque},
    hash::{DefaultHasher, Hash, Hasher},
};

use agent_core::{Block, CallOutcome};

const WARN_AT: usize = 3;
pub(super) const STOP_AT: usize = 10;
/// The most batches in a cycle that is detected.
const LONGEST_CYCLE: usize = 16;
pub(super) const WARNING: &str = "You have now made the same calls three times with the same results. Repeating them \
    will not change that, and the run is stopped if you go on. Try another way, or say what blocks you and finish.";

/// Hashes of a batch's tool calls and of their results.
#[derive(Default)]
pub(super) struct Fingerprint {
    calls: DefaultHasher,
    results: DefaultHasher,
}

impl Fingerprint {
    pub(super) fn add(&mut self, outcome: &CallOutcome) {
        let CallOutcome { call, output, .. } = outcome;
        call.name.hash(&mut self.calls);
        // A model may reword the description of a command or prompt that it repeats.
        let is_label =
            |name: &str| name == "description" && call.input.get("command").or(call.input.get("prompt")).is_some();
        let arguments = call.input.as_object().into_iter().flatten().filter(|(name, _)| !is_label(name));
        arguments.for_each(|argument| argument.hash(&mut self.calls));
        // Each call's output is saved under another name, which says nothing of the result.
        let saved_at = output.saved_at.as_ref().map_or(call.id.as_str().into(), |path| path.to_string_lossy());
        for block in &output.content {
            match block {
                Block::Text(block) => block.text.split(&*saved_at).for_each(|piece| piece.hash(&mut self.results)),
                Block::Image(media) | Block::Document(media) => media.source.hash(&mut self.results),
                _ => {}
            }
        }
    }
}

pub(super) enum Repetition {
    Fine,
    Warn,
    Stop,
}

#[derive(Default)]
pub(super) struct LoopDetector {
    /// The latest batches, newest first.
    recent: VecDeque<(u64, u64)>,
    /// At `n`: how many batches in a row have equalled the one `n + 1` before them.
    streaks: [usize; LONGEST_CYCLE],
    calls_seen: HashSet<u64>,
}

impl LoopDetector {
    /// Adds a batch. Also returns whether its calls are new in this turn.
    pub(super) fn observe(&mut self, fingerprint: &Fingerprint) -> (Repetition, bool) {
        let batch = (fingerprint.calls.finish(), fingerprint.results.finish());
        let before = self.cycle_count();
        for (distance, streak) in self.streaks.iter_mut().enumerate() {
            *streak = if self.recent.get(distance) == Some(&batch) { *streak + 1 } else { 0 };
        }
        self.recent.push_front(batch);
        self.recent.truncate(LONGEST_CYCLE);
        let repetition = match self.cycle_count() {
            STOP_AT.. => Repetition::Stop,
            WARN_AT if before < WARN_AT => Repetition::Warn,
            _ => Repetition::Fine,
        };
        (repetition, self.calls_seen.insert(batch.0))
    }

    fn cycle_count(&self) -> usize {
        self.streaks.iter().zip(1..).map(|(streak, length)| streak / length + 1).max().unwrap_or(1)
    }
}
