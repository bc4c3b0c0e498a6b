#![doc = include_str!("../README.md")]

mod diff;
mod html;
mod markdown;
mod overview;
mod report;
mod text;
mod timeline;
mod trajectory;

pub use report::Report;
pub use trajectory::Trajectory;
