#![doc = include_str!("../README.md")]

mod error;
mod git;
mod repository;
mod snapshots;
mod tracker;

pub use error::Error;
pub use snapshots::Snapshots;
pub use tracker::Tracker;
