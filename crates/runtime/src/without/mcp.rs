//! Takes the place of `mcp` in a build without that feature. It looks for no servers, and refuses options that name any.

use std::{sync::Arc, time::Instant};

use agent_core::{Approver, Id, OutputStore, subagent::AgentDefinition};
use agent_process::Launcher;
use agent_transport::Client;

use crate::{
    SetupError,
    builder::Extensions,
    config::{Config, Ignored},
    project::Project,
    toolbox::{Extension, permission_tool},
};

pub(crate) struct Declared {
    pub ignored: Vec<Ignored>,
}

impl Declared {
    pub(crate) fn read(config: &Config, _: &Project, _: &Launcher) -> Result<Self, SetupError> {
        let is_wanted = !config.options.mcp_configs.is_empty() || permission_tool(config).is_some();
        if is_wanted { Err(SetupError::missing_feature("mcp")) } else { Ok(Self { ignored: Vec::new() }) }
    }

    pub(crate) fn lines(&self) -> Vec<String> {
        Vec::new()
    }
}

pub(crate) fn tools_of(agent: &AgentDefinition) -> Option<Vec<String>> {
    agent.tools.clone()
}

pub(crate) struct Starter;

impl Starter {
    pub(crate) fn new(_: &Launcher, _: &Client, _: Arc<dyn OutputStore>, _: Id, _: &Extensions) -> Self {
        Self
    }
}

pub(crate) struct Mcp {
    pub notices: Vec<String>,
}

impl Mcp {
    pub(crate) fn start(_: &Config, _: Declared, _: &Starter) -> Result<Self, SetupError> {
        Ok(Self { notices: Vec::new() })
    }

    pub(crate) fn of_agent(_: &Config, _: &Project, agent: &AgentDefinition, _: &Starter) -> Result<Self, SetupError> {
        if agent.mcp_servers.is_some() {
            Err(SetupError::missing_feature("mcp"))
        } else {
            Ok(Self { notices: Vec::new() })
        }
    }

    pub(crate) async fn close(&self) {}

    pub(crate) async fn await_required(&self, _: Option<Instant>) -> Result<(), SetupError> {
        Ok(())
    }

    pub(crate) fn extension(&self) -> Option<Arc<dyn Extension>> {
        None
    }

    pub(crate) fn approver(&self, _: &Config) -> Result<Option<Arc<dyn Approver>>, SetupError> {
        Ok(None)
    }
}
