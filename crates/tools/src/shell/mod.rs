//! The `Bash` tool.

mod background;
mod bash;
mod blocked;
mod input;
mod log;
mod next_shell;
mod output;
mod script;

pub use bash::Bash;
