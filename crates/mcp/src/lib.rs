#![doc = include_str!("../README.md")]

mod approver;
mod auth;
mod builder;
mod config;
mod connection;
mod content;
mod elicitation;
mod error;
mod filter;
mod inventory;
mod names;
mod prompts;
mod resources;
mod schema;
mod server;
mod servers;
mod skills;
mod status;
mod structured;
mod tool;
mod transport;

pub use builder::McpBuilder;
pub use config::ServerConfig;
pub use elicitation::{Elicitation, ElicitationAnswer, ElicitationMode, Elicitor};
pub use error::McpError;
pub use filter::ServerList;
pub use servers::McpServers;
pub use status::{McpServerInfo, McpState, McpStatus, McpToolInfo};
pub use transport::McpHost;
