#![doc = include_str!("../README.md")]

mod analysis;
mod builder;
mod error;
mod judge;
mod matcher;
mod policy;
mod programs;
mod resolved_path;
mod rule;
mod search_filter;
mod servers;
mod shell;
mod state;

pub use analysis::ShellAnalysis;
pub use builder::{PolicyBuilder, RuleSource};
pub use error::RuleError;
pub use matcher::RuleMatcher;
pub use policy::Policy;
pub use servers::McpPrefixes;
