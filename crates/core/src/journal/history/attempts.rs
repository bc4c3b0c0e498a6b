//! Gives each later attempt the history that the first one began with.

use std::sync::Arc;

use super::{History, Item};
use crate::{End, ItemKind, TurnEnd, WorkState, attempts::AttemptState};

/// History at the start of the first attempt, with its prompt.
#[derive(Clone, Debug)]
pub(super) struct Opening {
    items: Arc<Vec<Item>>,
    state: Arc<WorkState>,
}

impl History {
    pub(super) fn start_attempt(&mut self, number: usize) {
        let Some(opening) = self.opening.clone() else {
            self.opening = Some(Opening { items: self.items.clone(), state: self.state.clone() });
            return;
        };
        if number <= self.state.attempts.number() {
            return;
        }
        // What the user has said since, as on a resume, still holds.
        let mut items = opening.items.to_vec();
        for prompt in self.items.iter().filter(|item| item.kind == ItemKind::Prompt) {
            if !items.iter().any(|item| item.id == prompt.id || item.message == prompt.message) {
                items.push(prompt.clone());
            }
        }
        self.start_epoch(items);
        let WorkState { work, attempts, .. } = Arc::unwrap_or_clone(std::mem::take(&mut self.state));
        self.state =
            Arc::new(WorkState { work, attempts, awaiting_approval: None, ..WorkState::clone(&opening.state) });
    }

    /// After a success, no later attempt may take the work back.
    pub(super) fn end_attempts(&mut self, end: &TurnEnd) {
        if end.reason == End::Completed.name() && self.opening.take().is_some() {
            Arc::make_mut(&mut self.state).attempts = AttemptState::default();
        }
    }
}
