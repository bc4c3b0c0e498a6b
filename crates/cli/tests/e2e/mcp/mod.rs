//! MCP servers, through the binary.

mod changes;
mod configuration;
mod definitions;
mod faults;
pub(crate) mod fixture;
mod library;
mod on_demand;
mod restrictions;
mod set_servers;
mod together;
mod usage;
