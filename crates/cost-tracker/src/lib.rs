#![doc = include_str!("../README.md")]

mod attempt;
mod budget;
mod ledger;
mod metered;
mod pricing;
mod quote;
mod served;
mod share;

pub use budget::{Budget, BudgetStore};
pub use ledger::Ledger;
pub use metered::Metered;
pub use pricing::{UnknownPrice, charges, price, require_prices};
pub use share::Share;
