#![doc = include_str!("../README.md")]

mod context;
mod error;
mod files;
mod front_matter;
mod git;
mod instructions;
mod layout;
mod markdown;
mod memory;

pub use context::{Context, SUBAGENT_PROMPT, SYSTEM_PROMPT};
pub use error::Error;
pub use layout::Layout;
