#![doc = include_str!("../README.md")]

mod attempt;
mod budget;
mod ledger;
mod metered;
mod pricing;
mod quote;
mod served;

pub use budget::{Budget, BudgetStore};
pub use ledger::Ledger;
pub use metered::Metered;
pub use pricing::{UnknownPrice, charges, price, require_prices};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// No update here can be left half done, so a panic elsewhere does not spoil the figures.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
