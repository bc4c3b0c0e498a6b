//! Calls that had no result when the session last ended.

use agent_core::{Entry, History, StateChange, ToolUse, UserEntry, context::TurnOverrides};

use super::{Action, Addition, Machine};

impl Machine {
    /// The open call that surely never started, because somebody was still being asked about it.
    pub(crate) fn open_question(&self) -> Option<&ToolUse> {
        let asking = self.history.state().asking.as_ref().filter(|_| self.settings.reopen_questions)?;
        self.history.open_calls().iter().find(|call| call.id == *asking)
    }

    /// Runs that call, and those after it, which cannot have started either.
    pub(super) fn reopen(&mut self, additions: Vec<Addition>, overrides: &TurnOverrides) -> Action {
        self.start_turn();
        self.turn.apply(overrides);
        self.close_calls_before(self.history.state().asking.clone());
        // From here on it may start, so it must not be taken up a second time.
        self.record(Entry::State(vec![StateChange::Asking(None)]));
        // Nothing may come between a call and its result.
        let (states, messages) = additions.into_iter().partition(|addition| matches!(addition.entry, Entry::State(_)));
        self.add(states);
        self.turn.deferred = messages;
        self.run_tools(self.history.open_calls().to_vec())
    }

    pub(super) fn add_deferred(&mut self) {
        let deferred = std::mem::take(&mut self.turn.deferred);
        self.add(deferred);
    }

    /// Records that their outcome is unknown.
    pub(super) fn close_calls_before(&mut self, first_kept: Option<String>) {
        let open = self.history.open_calls().to_vec();
        for call in open.iter().take_while(|call| Some(&call.id) != first_kept.as_ref()) {
            self.record(Entry::User(UserEntry::result(History::unknown_outcome(call))));
        }
    }
}
