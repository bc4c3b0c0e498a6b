#![doc = include_str!("../README.md")]

mod batch;
mod comparison;
mod diff;
mod html;
mod markdown;
mod overview;
mod report;
mod text;
mod timeline;
mod trajectory;

pub use batch::{BatchReport, TaskRun};
pub use comparison::Comparison;
pub use report::Report;
pub use trajectory::Trajectory;
