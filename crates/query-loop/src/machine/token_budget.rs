//! Sends a model on that stops with much of its token budget unspent.

const LEAST_USEFUL_TOKENS: u64 = 500;
const CONTINUATIONS_BEFORE_GIVING_UP: u32 = 3;

#[derive(Default)]
pub(super) struct Continuations {
    count: u32,
    spent_at_last: u64,
    thin_in_a_row: u32,
}

impl Continuations {
    /// The note that sends the model on, unless it has spent nine tenths or has run out of things to do.
    pub(super) fn next_note(&mut self, spent: u64, budget: u64) -> Option<String> {
        let thin = self.count > 0 && spent - self.spent_at_last < LEAST_USEFUL_TOKENS;
        self.thin_in_a_row = if thin { self.thin_in_a_row + 1 } else { 0 };
        let exhausted = self.count >= CONTINUATIONS_BEFORE_GIVING_UP && self.thin_in_a_row >= 2;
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
