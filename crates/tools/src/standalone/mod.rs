//! The tools that need no launcher, HTTP client or model.

mod give_up;
#[cfg(feature = "schema")]
mod structured_output;
mod todo_write;

use std::sync::Arc;

use agent_core::Tool;

pub use give_up::GiveUp;
#[cfg(feature = "schema")]
pub use structured_output::{SchemaError, StructuredOutput};
pub use todo_write::TodoWrite;

/// The built-in tools that need no set-up and suit every conversation.
pub fn standalone_tools() -> Vec<Arc<dyn Tool>> {
    vec![Arc::new(TodoWrite::new())]
}
