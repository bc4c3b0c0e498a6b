#![doc = include_str!("../README.md")]

mod base;
mod contents;
mod conversion;
mod delta;
mod diff;
mod error;
mod git;
mod git_state;
mod ignore;
mod literal;
mod merge;
mod notices;
mod outcome;
mod record;
mod recover;
mod repo_path;
mod repository;
mod resume;
mod rewind;
mod scan;
mod settings;
mod snapshots;
mod submodules;
mod take_back;
mod tracked_tree;
mod tracker;
mod tree;
mod version;

pub use error::Error;
pub use snapshots::Snapshots;
pub use tracker::Tracker;
