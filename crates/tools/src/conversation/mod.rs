//! The tools that touch nothing but the conversation.

mod give_up;
#[cfg(feature = "schema")]
mod structured_output;
mod todo_write;

pub use give_up::GiveUp;
#[cfg(feature = "schema")]
pub use structured_output::{SchemaError, StructuredOutput};
pub use todo_write::TodoWrite;
