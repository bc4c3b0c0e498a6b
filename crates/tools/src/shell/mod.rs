//! The `Bash` tool.

mod background;
mod bash;
mod log;
mod output;
mod sandbox_notes;
mod script;
mod standby;

pub use bash::Bash;
