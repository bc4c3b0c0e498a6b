//! Constructors for the parts that write text outside the engine, and so must mask it themselves.
//!
//! The parts' own constructors mask nothing unless asked to, so `clippy.toml` forbids them everywhere else in this crate.

#![expect(clippy::disallowed_methods)]

use std::{path::Path, sync::Arc};

use agent_core::{OutputStore, Secrets};
use agent_patch::Tracker;
use agent_process::Launcher;
use agent_replay::Surroundings;

pub(crate) fn tracker(secrets: &Secrets, launcher: Launcher, outputs: Arc<dyn OutputStore>) -> Tracker {
    Tracker::new(launcher, outputs).secrets(secrets.clone())
}

pub(crate) fn surroundings(secrets: &Secrets, root: &Path) -> Surroundings {
    Surroundings::new(root).secrets(secrets.clone())
}

#[cfg(feature = "mcp")]
pub(crate) fn mcp_builder(
    secrets: &Secrets,
    launcher: Launcher,
    client: agent_transport::Client,
) -> agent_mcp::McpBuilder {
    agent_mcp::McpServers::builder(launcher, client).secrets(secrets.clone())
}

#[cfg(feature = "telemetry")]
pub(crate) fn telemetry(secrets: &Secrets, variable: impl Fn(&str) -> Option<String>) -> agent_telemetry::Settings {
    agent_telemetry::Settings::from_variables(variable).secrets(secrets.clone())
}
