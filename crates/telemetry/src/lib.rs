#![doc = include_str!("../README.md")]

mod compat;
mod export;
mod metrics;
mod names;
mod redactor;
mod settings;
mod span;
mod telemetry;
mod tracker;

pub use export::Undelivered;
pub use settings::Settings;
pub use telemetry::Telemetry;
