#![doc = include_str!("../README.md")]

mod builder;
mod driver;
mod engine;
mod handle;
mod machine;
mod prompt;
mod settings;
mod tally;
mod turn;

pub use builder::EngineBuilder;
pub use engine::QueryEngine;
pub use handle::{ContextUsage, Handle};
pub use prompt::Prompt;
pub use settings::Settings;
pub use turn::Turn;
