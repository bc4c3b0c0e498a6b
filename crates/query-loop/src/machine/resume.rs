//! Handles the tool calls that had no result when the session last ended.

use agent_core::{Entry, History, StateChange, ToolUse, UserEntry, context::TurnOverrides};

use super::{Action, Machine, NewEntry};

impl Machine {
    /// The tool call whose permission prompt was still open, and which therefore never started.
    pub fn open_question(&self) -> Option<&ToolUse> {
        let asking =
            self.history.state().awaiting_approval.as_ref().filter(|_| self.settings.resume_permission_prompts)?;
        self.history.open_calls().iter().find(|call| call.id == *asking)
    }

    /// Runs the call of [`open_question`](Self::open_question) and those after it, which cannot have started either.
    pub(super) fn resume_open_call(&mut self, entries: Vec<NewEntry>, overrides: &TurnOverrides) -> Action {
        self.start_turn();
        self.turn.apply(overrides);
        self.close_calls_before(self.history.state().awaiting_approval.clone());
        // From here on the call may start, so a later resume must not run it again.
        self.record(Entry::State(vec![StateChange::AwaitingApproval(None)]));
        // The API allows no message between a tool call and its result, so messages wait.
        let (states, messages) = entries.into_iter().partition(|new| matches!(new.entry, Entry::State(_)));
        self.add(states);
        self.turn.deferred = messages;
        self.run_tools(self.history.open_calls().to_vec())
    }

    pub(super) fn add_deferred(&mut self) {
        let deferred = std::mem::take(&mut self.turn.deferred);
        self.add(deferred);
    }

    /// Records an unknown outcome for each open call before `first_kept`, or for all of them.
    pub(super) fn close_calls_before(&mut self, first_kept: Option<String>) {
        let open = self.history.open_calls().to_vec();
        for call in open.iter().take_while(|call| Some(&call.id) != first_kept.as_ref()) {
            self.record(Entry::User(UserEntry::result(History::unknown_outcome(call))));
        }
    }
}
