#![doc = include_str!("../README.md")]

mod after_turn;
mod agent;
mod assembly;
mod builder;
mod built_in_tools;
mod checks;
mod config;
mod controls;
mod describe;
mod environment;
mod error;
mod github;
mod hooks;
mod inputs;
#[cfg_attr(not(feature = "mcp"), path = "without/mcp.rs")]
mod mcp;
mod models;
mod open_question;
mod options;
mod permissions;
mod project;
mod protect;
mod recording;
mod sandbox;
mod session_report;
mod sessions;
mod shared;
mod subagents;
#[cfg_attr(not(feature = "telemetry"), path = "without/telemetry.rs")]
mod telemetry;
mod toolbox;
mod tree_walk;
mod working_tree;
mod workshop;

pub use agent::{Agent, Turn};
pub use agent_core;
pub use agent_cost_tracker::{Budget, BudgetStore};
pub use agent_hooks::{CallbackHook, HookCallback, OnFailure};
pub use agent_process::SandboxMode;
pub use agent_query_loop::{ContextUsage, Handle, Prompt};
pub use agent_report::Report;
pub use agent_session::SessionInfo;
pub use builder::{Builder, ask};
pub use checks::PATCH_TIME;
pub use config::holds_secret;
pub use controls::{Controls, Inventory, PluginInfo};
pub use environment::Environment;
pub use error::{SetupError, SetupErrorKind};
pub use inputs::Input;
#[cfg(feature = "mcp")]
pub use mcp::*;
pub use options::{Options, Provider, Resume, SettingSource};
pub use shared::Shared;
