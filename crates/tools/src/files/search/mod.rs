//! Glob and Grep, on ripgrep's libraries.

mod glob;
mod grep;
mod listing;
mod matches;
mod walk;

pub(super) use glob::Glob;
pub(super) use grep::Grep;
pub(super) use walk::project_walker;
