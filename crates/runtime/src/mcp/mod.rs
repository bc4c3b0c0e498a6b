//! MCP servers, from flags and files.

mod declared;
mod gate;

use std::{sync::Arc, time::Instant};

use agent_core::{Approver, Id, OutputStore, Scope, subagent::AgentDefinition};
pub use agent_mcp::{
    Elicitation, ElicitationAnswer, ElicitationMode, Elicitor, McpError, McpHost, McpServerInfo, McpServers, McpState,
    McpStatus, McpToolInfo,
};
use agent_process::Launcher;
use agent_transport::Client;
pub(crate) use declared::{Declared, tools_of};

use crate::{
    SetupError,
    builder::Extensions,
    config::Config,
    error::About,
    project::Project,
    toolbox::{Extension, permission_tool},
};

const PERMISSION_FLAG: &str = "--permission-prompt-tool";

impl Extension for McpServers {}

/// The servers of one agent.
pub(crate) struct Mcp {
    pub servers: McpServers,
    pub notices: Vec<String>,
    /// Those that the first request must not be sent without.
    required: Vec<String>,
}

/// What it takes to start servers, for the run and later for its subagents.
pub(crate) struct Starter {
    launcher: Launcher,
    client: Client,
    store: Arc<dyn OutputStore>,
    session_id: Id,
    host: Option<Arc<dyn McpHost>>,
    elicitor: Option<Arc<dyn Elicitor>>,
}

impl Starter {
    pub(crate) fn new(
        launcher: &Launcher,
        client: &Client,
        store: Arc<dyn OutputStore>,
        session_id: Id,
        extensions: &Extensions,
    ) -> Self {
        let (host, elicitor) = (extensions.mcp_host.clone(), extensions.elicitor.clone());
        Self { launcher: launcher.clone(), client: client.clone(), store, session_id, host, elicitor }
    }
}

impl Mcp {
    /// Waits for no server.
    pub(crate) fn start(config: &Config, declared: Declared, starter: &Starter) -> Result<Self, SetupError> {
        let mut scope = Scope::new(&config.root);
        scope.secrets = config.secrets.clone();
        scope.session_id = starter.session_id;
        let mut builder = McpServers::builder(starter.launcher.clone(), starter.client.clone())
            .variables(scope.child_variables())
            .folder(&config.root)
            .secrets(config.secrets.clone())
            .store(starter.store.clone());
        if let Some(timeout) = config.environment.milliseconds("MCP_TIMEOUT")? {
            builder = builder.start_timeout(timeout);
        }
        if let Some(timeout) = config.environment.milliseconds("MCP_TOOL_TIMEOUT")? {
            builder = builder.call_timeout(timeout);
        }
        if let Some(tokens) = config.environment.parse::<std::num::NonZeroU64>("MAX_MCP_OUTPUT_TOKENS")? {
            builder = builder.max_output_tokens(tokens.get());
        }
        if let Some(host) = &starter.host {
            builder = builder.host(host.clone());
        }
        if let Some(elicitor) = &starter.elicitor {
            builder = builder.elicitor(elicitor.clone());
        }
        for (name, entry) in &declared.servers {
            config.mcp_prefixes.add(McpServers::tool_prefix(name));
            builder = match entry.config.clone() {
                Ok(config) => builder.server(name, config),
                Err(error) => builder.unusable(name, error),
            };
        }
        let servers = builder.start();
        let asked = permission_tool(config).and_then(|tool| servers.server_of(tool));
        // A host cannot answer before the agent is built.
        let required = declared.servers.iter().filter(|(name, entry)| {
            (entry.required || asked == Some(name)) && !entry.config.as_ref().is_ok_and(|config| config.is_hosted())
        });
        let required = required.map(|(name, _)| name.clone()).collect();
        let notices = declared.ignored.iter().filter(|ignored| ignored.worth_a_notice).map(ToString::to_string);
        Ok(Self { servers, notices: notices.collect(), required })
    }

    /// The servers that a subagent declares for itself.
    pub(crate) fn of_agent(
        config: &Config,
        project: &Project,
        agent: &AgentDefinition,
        starter: &Starter,
    ) -> Result<Self, SetupError> {
        Self::start(config, Declared::of_agent(config, project, agent, &starter.launcher)?, starter)
    }

    pub(crate) async fn close(&self) {
        self.servers.close().await;
    }

    /// Waits for the required servers. A deadline that comes first is left for the turn to report.
    pub(crate) async fn await_required(&self, deadline: Option<Instant>) -> Result<(), SetupError> {
        for name in &self.required {
            let ready = match deadline {
                Some(deadline) => tokio::time::timeout_at(deadline.into(), self.servers.ready(name)).await,
                None => Ok(self.servers.ready(name).await),
            };
            ready.unwrap_or(Ok(())).about("a required server")?;
        }
        Ok(())
    }

    pub(crate) fn extension(&self) -> Option<Arc<dyn Extension>> {
        (!self.servers.is_empty()).then(|| Arc::new(self.servers.clone()) as _)
    }

    pub(crate) fn approver(&self, config: &Config) -> Result<Option<Arc<dyn Approver>>, SetupError> {
        let Some(tool) = permission_tool(config) else { return Ok(None) };
        let lacks_it = |status: &McpStatus| {
            self.servers.server_of(tool) == Some(&status.name)
                && status.state == McpState::Connected
                && status.tools.iter().all(|listed| listed.full_name != tool)
        };
        if self.servers.status().iter().any(lacks_it) {
            return Err(SetupError::new(PERMISSION_FLAG, McpError::UnknownTool(tool.to_owned())));
        }
        self.servers.approver(tool).map(Some).about(PERMISSION_FLAG)
    }
}
