//! A movable share of a budget.

use agent_core::{Money, attempts::BudgetShare};

use crate::Budget;

/// A share of a budget, which starts as the whole of it. What is spent under the share counts against both.
#[derive(Clone, Debug)]
pub struct Share {
    whole: Budget,
    part: Budget,
}

impl Share {
    /// A share of this budget.
    pub fn of(whole: Budget) -> Self {
        Self { part: whole.nested(whole.limit()), whole }
    }

    /// The budget to meter requests against.
    pub fn budget(&self) -> Budget {
        self.part.clone()
    }
}

impl BudgetShare for Share {
    fn allow(&self, fraction: f64) {
        let left = self.whole.limit() - self.whole.spent();
        let allowed = if fraction < 1.0 { Money::from_picos((left.picos() as f64 * fraction) as u64) } else { left };
        self.part.set_limit(self.part.spent() + allowed);
    }

    fn holds_money_back(&self) -> bool {
        self.part.remaining() < self.whole.remaining()
    }
}
