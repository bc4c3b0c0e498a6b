#![doc = include_str!("../README.md")]

pub mod machine;

mod builder;
mod driver;
mod engine;
mod handle;
mod prompt;
mod settings;
mod turn;

pub use builder::EngineBuilder;
pub use engine::QueryEngine;
pub use handle::{ContextUsage, Handle};
pub use prompt::Prompt;
pub use settings::Settings;
pub use turn::Turn;
