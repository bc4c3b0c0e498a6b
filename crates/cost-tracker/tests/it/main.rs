//! Prices, totals and budgets, through the public API.

mod ceiling;
mod metering;
mod pricing;
mod server;
