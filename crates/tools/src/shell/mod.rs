//! The `Bash` tool.

mod background;
mod bash;
mod log;
mod output;
mod posix;
mod progress;
mod sandbox_notes;
mod script;
mod standby;

pub use bash::Bash;
pub(crate) use progress::last_states;
