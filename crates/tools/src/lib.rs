#![doc = include_str!("../README.md")]

mod executor;
mod files;
mod path;
mod shell;
mod standalone;
mod tasks;
mod typed;
mod web;

pub use executor::{Executor, ExecutorBuilder};
pub use files::{ChangedFiles, FileTools};
pub use path::resolve_path_argument;
pub use shell::Bash;
pub use standalone::{GiveUp, TodoWrite, standalone_tools};
#[cfg(feature = "schema")]
pub use standalone::{SchemaError, StructuredOutput};
pub use tasks::{AgentTool, TaskOutput, TaskStop, Tasks};
pub use typed::TypedTool;
#[cfg(feature = "web")]
pub use web::WebFetch;
pub use web::WebSearch;
