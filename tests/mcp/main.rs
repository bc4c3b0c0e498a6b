//! MCP servers, through the binary.

mod configuration;
mod faults;
mod fixture;
mod library;
#[path = "../support/mod.rs"]
mod support;
mod together;
mod usage;
