//! Tells a model to continue if it stops with much of its token budget unspent.

const LEAST_USEFUL_TOKENS: u64 = 500;
const CONTINUATIONS_BEFORE_GIVING_UP: u32 = 3;

#[derive(Default)]
pub(super) struct TokenBudgetState {
    count: u32,
    spent_at_last: u64,
    short_in_a_row: u32,
}

impl TokenBudgetState {
    /// The note that tells the model to continue, unless it has spent nine tenths or its replies have become short.
    pub(super) fn next_note(&mut self, spent: u64, budget: u64) -> Option<String> {
        let is_short = self.count > 0 && spent - self.spent_at_last < LEAST_USEFUL_TOKENS;
        self.short_in_a_row = if is_short { self.short_in_a_row + 1 } else { 0 };
        let exhausted = self.count >= CONTINUATIONS_BEFORE_GIVING_UP && self.short_in_a_row >= 2;
        if exhausted || spent.saturating_mul(10) >= budget.saturating_mul(9) {
            return None;
        }
        self.count += 1;
        self.spent_at_last = spent;
        Some(format!(
            "You have used {spent} of the {budget} output tokens set aside for this task. Keep working on it: \
             take what is still open, or test and improve what you did."
        ))
    }
}
