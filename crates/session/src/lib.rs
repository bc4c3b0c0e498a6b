#![doc = include_str!("../README.md")]

mod decode;
mod disk;
mod encode;
mod error;
mod foreign;
mod format;
mod git_ignore;
mod journal;
mod lines;
mod listing;
mod name_cache;
mod names;
mod opening;
mod outputs;
mod reading;
mod store;
mod subagents;
mod writer;

pub use error::{Damage, Error};
pub use format::FORMAT_VERSION;
pub use git_ignore::holds_other_files;
pub use journal::SessionJournal;
pub use listing::SessionInfo;
pub use names::project_key;
pub use opening::{Fork, Opened, Start};
pub use outputs::SavedOutputs;
pub use reading::{Sink, Transcript, read};
pub use store::Store;
pub use subagents::{SubagentFile, subagent_files};
