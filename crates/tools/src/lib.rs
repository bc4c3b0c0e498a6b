#![doc = include_str!("../README.md")]

mod conversation;
mod executor;
mod files;
mod input;
mod path;
mod shell;
mod tasks;
mod web;

pub use conversation::{GiveUp, TodoWrite};
#[cfg(feature = "schema")]
pub use conversation::{SchemaError, StructuredOutput};
pub use executor::{Executor, ExecutorBuilder};
pub use files::{ChangedFiles, FileTools};
pub use path::resolve_path_argument;
pub use shell::Bash;
pub use tasks::{AgentTool, TaskStop, Tasks};
#[cfg(feature = "web")]
pub use web::WebFetch;
pub use web::WebSearch;
