#![doc = include_str!("../README.md")]

mod base;
mod contents;
mod conversion;
mod delta;
mod diff;
mod error;
mod git;
mod ignore;
mod literal;
mod merge;
mod name;
mod news;
mod outcome;
mod record;
mod recover;
mod repository;
mod resume;
mod scan;
mod settings;
mod snapshots;
mod submodules;
mod tracker;
mod tree;
mod version;
mod work;

pub use error::Error;
pub use snapshots::Snapshots;
pub use tracker::Tracker;
