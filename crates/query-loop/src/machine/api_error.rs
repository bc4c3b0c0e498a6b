//! Recovery from a rejected request. The error reaches the caller only when nothing is left to try.

use agent_core::{
    Block, End, Entry, EventKind, Item, ItemKind, ModelError, ModelErrorKind, event::RoundReason, journal::Repair,
};

use super::{Action, Machine};

impl Machine {
    pub(super) fn on_api_error(&mut self, error: ModelError) -> Action {
        let recovered = match error.kind {
            ModelErrorKind::PromptTooLong { tokens, limit } => Some(self.on_too_long(tokens, limit, error.to_string())),
            ModelErrorKind::ThinkingRejected => self.drop_thinking(),
            ModelErrorKind::MediaRejected => self.drop_media(),
            ModelErrorKind::BudgetExhausted => {
                Some(self.on_out_of_money(error.affordable_tokens, error.to_string(), false))
            }
            _ => None,
        };
        recovered.unwrap_or_else(|| {
            let (end, text) = end_for_error(error);
            self.fail(end, text)
        })
    }

    fn drop_thinking(&mut self) -> Option<Action> {
        // With no thinking left to drop, a retry would send the same rejected request.
        if self.turn.recovery.thinking_dropped || !holds(self.history.items(), Block::is_thinking) {
            return None;
        }
        self.turn.recovery.thinking_dropped = true;
        let notice = "The API rejected the model's earlier thinking, which was dropped from history.";
        self.record_and_emit(Entry::Repair(Repair::Thinking), EventKind::Notice(notice.to_owned()));
        Some(self.next_round(Some(RoundReason::RepairedHistory)))
    }

    fn drop_media(&mut self) -> Option<Action> {
        let items = self.history.items();
        let since_reply = &items[items.iter().rposition(|item| item.kind == ItemKind::Reply).unwrap_or(0)..];
        let repair = match (holds(since_reply, Block::holds_media), holds(items, Block::holds_media)) {
            (true, _) => Repair::NewMedia,
            (false, true) => Repair::AllMedia,
            (false, false) => return None,
        };
        let notice = "The API rejected an image or document, which was replaced by a note.";
        self.record_and_emit(Entry::Repair(repair), EventKind::Notice(notice.to_owned()));
        Some(self.next_round(Some(RoundReason::ReactiveCompactRetry)))
    }
}

/// The end and the error message of a turn that cannot recover from this error.
pub(super) fn end_for_error(error: ModelError) -> (End, String) {
    let text = error.to_string();
    match error.kind {
        ModelErrorKind::BudgetExhausted => (End::BudgetExhausted, text),
        ModelErrorKind::Refusal => (End::Refusal, format!("The request was declined: {text}")),
        ModelErrorKind::PromptTooLong { .. } => (End::PromptTooLong, text),
        _ => (End::ApiError(error), format!("API error: {text}")),
    }
}

fn holds(items: &[Item], wanted: impl Fn(&Block) -> bool) -> bool {
    items.iter().flat_map(|item| item.message.content()).any(wanted)
}
