#![doc = include_str!("../README.md")]

// What a caller gives, and the raw inputs that are read for it.
mod builder;
mod environment;
mod error;
mod options;
mod paths;
mod provider;
mod secrets;
mod shared;
mod sources;

// Each feature resolves its own settings from `Sources`, and builds its part from them.
mod after_turn;
mod checks;
mod compaction;
mod context;
mod engine;
mod env_file;
mod hooks;
mod limits;
#[cfg(feature = "mcp")]
mod mcp;
mod memory;
mod models;
mod network;
mod permissions;
mod project;
mod recording;
mod sandbox;
mod scratch;
mod sessions;
mod situation;
#[cfg(feature = "telemetry")]
mod telemetry;
mod tools;

// `config` resolves every feature, and `assembly` joins the parts into an `Agent`.
mod agent;
mod assembly;
mod config;
mod controls;
mod describe;
mod flag_settings;
mod report;
mod rewind;
mod trajectory;

#[cfg(feature = "mcp")]
pub use crate::mcp::McpChanges;
pub use agent::{Agent, Turn};
pub use agent_core;
pub use agent_cost_tracker::{Budget, BudgetStore};
pub use agent_hooks::{CallbackHook, HookCallback, OnFailure};
#[cfg(feature = "mcp")]
pub use agent_mcp::{
    Elicitation, ElicitationAnswer, ElicitationMode, Elicitor, McpError, McpHost, McpServerInfo, McpServers, McpState,
    McpStatus, McpToolInfo,
};
pub use agent_process::SandboxMode;
pub use agent_query_loop::{ContextUsage, Handle, Prompt};
pub use agent_report::{Report, Trajectory};
pub use agent_session::SessionInfo;
pub use builder::{Builder, ask};
pub use checks::{CheckFailure, CheckReport, Checker, PATCH_TIME};
pub use controls::{Controls, Inventory, PluginInfo};
pub use environment::Environment;
pub use error::{SetupError, SetupErrorKind};
pub use models::ProviderCheck;
pub use options::{Input, Options, Resume, SettingSource};
pub use provider::Provider;
pub use sandbox::Commands;
pub use secrets::holds_secret;
pub use shared::Shared;
