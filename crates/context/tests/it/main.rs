//! The crate through its public API, on real files and real git.

mod git;
mod inline;
mod instructions;
mod library;
mod memory;
mod mentions;
mod opening;
mod skills;
mod support;
