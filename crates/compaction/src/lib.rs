#![doc = include_str!("../README.md")]

mod compaction;
mod economy;
mod output_cap;
mod plan;
mod summary;
mod text;
mod tidy;

pub use compaction::Compaction;
pub use plan::{Plan, Planner};
