//! The tools that touch nothing but the conversation.

#[cfg(feature = "schema")]
mod structured_output;
mod todo_write;

#[cfg(feature = "schema")]
pub use structured_output::{SchemaError, StructuredOutput};
pub use todo_write::TodoWrite;
