//! Work that runs beside the conversation: background commands and subagents.

mod agent;
mod output;
mod registry;
mod services;
mod slot;
mod stop;

pub use agent::AgentTool;
pub use output::TaskOutput;
pub use registry::Tasks;
pub use stop::TaskStop;

pub(crate) use services::Service;
pub(crate) use slot::{TaskOutcome, TaskSlot};

/// Random, so that a resumed session does not overwrite the output of an earlier run's task.
pub(crate) fn new_id(prefix: char) -> String {
    format!("{prefix}{:.8}", agent_core::Id::random().to_string())
}
