//! MCP servers, through the binary.

mod changes;
mod configuration;
mod definitions;
mod faults;
mod fixture;
mod library;
mod restrictions;
mod together;
mod usage;
