#![doc = include_str!("../README.md")]

mod admit;
mod compaction;
mod economy;
mod plan;
mod summary;
mod text;
mod tidy;

pub use compaction::Compaction;
pub use plan::{Plan, Planner};
