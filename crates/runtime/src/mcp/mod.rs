//! MCP servers, from flags and files.

mod declared;
mod discovery;
mod dynamic;
mod filter;
mod tool_search;

use std::{
    num::NonZeroU64,
    sync::Arc,
    time::{Duration, Instant},
};

use agent_core::{Approver, Id, OutputStore, Scope, async_trait, subagent::AgentDefinition};
use agent_mcp::{Elicitor, McpBuilder, McpError, McpHost, McpServers, McpState, McpStatus};
use agent_permissions::McpPrefixes;
use agent_process::Launcher;
use agent_transport::Client;
use declared::{DeclaredServers, ServerGroup, ServerParser};
pub(crate) use dynamic::DynamicServers;
pub use dynamic::McpChanges;

use crate::{
    SetupError, SetupErrorKind, error::ResultExt, limits::Limits, models::ModelConfig, project::Project,
    secrets::masked, sessions::Session, sources::Sources, tools::ToolServers,
};

const PERMISSION_FLAG: &str = "--permission-prompt-tool";

pub(crate) struct McpConfig {
    /// The main conversation's servers.
    pub declared: DeclaredServers,
    parser: Arc<ServerParser>,
    /// Why servers other than the host's own may not be added during the run, if that is so.
    sideload_error: Option<SetupError>,
    defer_above: Option<u64>,
    start_timeout: Option<Duration>,
    call_timeout: Option<Duration>,
    max_output_tokens: Option<NonZeroU64>,
    permission_tool: Option<String>,
    /// The tool-name prefixes of the servers that have been started, which rules and tool lists are matched against.
    prefixes: McpPrefixes,
}

/// What a Rust caller provides for MCP servers.
#[derive(Clone, Default)]
pub(crate) struct McpCallbacks {
    pub host: Option<Arc<dyn McpHost>>,
    pub elicitor: Option<Arc<dyn Elicitor>>,
}

/// Starts servers, for the main conversation and later for subagents.
pub(crate) struct McpStarter {
    config: McpConfig,
    client: Client,
    outputs: Arc<dyn OutputStore>,
    session_id: Id,
    callbacks: McpCallbacks,
    deadline: Option<Instant>,
}

/// The main conversation's running servers.
pub(crate) struct Mcp {
    pub servers: McpServers,
    pub starter: McpStarter,
    pub dynamic: Arc<DynamicServers>,
}

impl McpConfig {
    pub(crate) fn resolve(
        sources: &Sources,
        project: &Project,
        models: &ModelConfig,
        launcher: &Launcher,
        prefixes: &McpPrefixes,
    ) -> Result<Self, SetupError> {
        let managed_file = discovery::managed_file()?;
        let parser = ServerParser::resolve(sources, launcher, managed_file.as_ref())?;
        let mut declared = DeclaredServers::default();
        for group in discovery::groups(sources, project, managed_file, &mut declared.ignored)? {
            parser.add(group, &mut declared);
        }
        Ok(Self {
            declared,
            parser: Arc::new(parser),
            sideload_error: sources.check_sideload("adding a server").err(),
            defer_above: tool_search::threshold(&sources.environment, models)?,
            start_timeout: sources.environment.milliseconds("MCP_TIMEOUT")?,
            call_timeout: sources.environment.milliseconds("MCP_TOOL_TIMEOUT")?,
            max_output_tokens: sources.environment.parse("MAX_MCP_OUTPUT_TOKENS")?,
            permission_tool: sources.options.permission_tool().map(str::to_owned),
            prefixes: prefixes.clone(),
        })
    }

    pub(crate) async fn start(
        self,
        client: &Client,
        session: &Session,
        callbacks: McpCallbacks,
        Limits { deadline, .. }: Limits,
    ) -> Result<Mcp, SetupError> {
        let (client, outputs) = (client.clone(), session.outputs.clone());
        let starter = McpStarter { config: self, client, outputs, session_id: session.id, callbacks, deadline };
        let servers = starter.start(&starter.config.declared).await?;
        Ok(Mcp { dynamic: Arc::new(DynamicServers::new(&starter.config, &servers)), servers, starter })
    }
}

impl McpStarter {
    /// The size in tokens above which the servers' tools are loaded on demand, if they ever are.
    pub(crate) fn defer_above(&self) -> Option<u64> {
        self.config.defer_above
    }

    /// Starts the servers that a subagent declares for itself, if it declares any.
    pub(crate) async fn start_for_agent(
        &self,
        project: &Project,
        agent: &AgentDefinition,
    ) -> Result<Option<Arc<dyn ToolServers>>, SetupError> {
        let mut declared = DeclaredServers::default();
        self.config.parser.add(ServerGroup::of_agent(project, agent), &mut declared);
        let servers = self.start(&declared).await?;
        Ok((!servers.is_empty()).then(|| Arc::new(servers) as _))
    }

    /// Starts the servers, and waits for those that the first request must not be sent without.
    async fn start(&self, declared: &DeclaredServers) -> Result<McpServers, SetupError> {
        let mut builder = self.builder();
        for (name, server) in &declared.servers {
            self.config.prefixes.add(McpServers::tool_prefix(name));
            builder = match server.config.clone() {
                Ok(config) => builder.server(name, config),
                Err(error) => builder.invalid_server(name, error),
            };
        }
        let servers = builder.start();
        let permission_server = self.config.permission_tool.as_ref().and_then(|tool| servers.server_of(tool));
        for (name, server) in &declared.servers {
            // A host cannot answer for its servers before the agent is built.
            let is_hosted = server.config.as_ref().is_ok_and(|config| config.is_hosted());
            if (server.required || permission_server.as_ref() == Some(name)) && !is_hosted {
                let ready = match self.deadline {
                    // If the deadline passes first, the turn reports it.
                    Some(at) => tokio::time::timeout_at(at.into(), servers.ready(name)).await.unwrap_or(Ok(())),
                    None => servers.ready(name).await,
                };
                let may_pass = matches!(ready, Err(McpError::Unreachable { .. }));
                let kind = if may_pass { SetupErrorKind::Transient } else { SetupErrorKind::Other };
                ready.context("a required server").map_err(|error| error.with_kind(kind))?;
            }
        }
        Ok(servers)
    }

    fn builder(&self) -> McpBuilder {
        let (config, ServerParser { root, launcher, secrets, .. }) = (&self.config, &*self.config.parser);
        let mut scope = Scope::new(root);
        scope.session_id = self.session_id;
        let mut builder = masked::mcp_builder(secrets, launcher.clone(), self.client.clone())
            .variables(scope.child_variables())
            .folder(root)
            .store(self.outputs.clone());
        builder = config.start_timeout.into_iter().fold(builder, McpBuilder::start_timeout);
        builder = config.call_timeout.into_iter().fold(builder, McpBuilder::call_timeout);
        builder = config.max_output_tokens.into_iter().map(u64::from).fold(builder, McpBuilder::max_output_tokens);
        builder = self.callbacks.host.clone().into_iter().fold(builder, McpBuilder::host);
        self.callbacks.elicitor.clone().into_iter().fold(builder, McpBuilder::elicitor)
    }
}

impl Mcp {
    /// The set may be empty now, and gain servers later.
    pub(crate) fn tool_servers(&self) -> Arc<dyn ToolServers> {
        Arc::new(self.servers.clone())
    }

    /// The approver that asks the tool of `--permission-prompt-tool`, if that flag names one.
    pub(crate) fn approver(&self) -> Result<Option<Arc<dyn Approver>>, SetupError> {
        let Some(tool) = self.starter.config.permission_tool.as_deref() else { return Ok(None) };
        let lacks_tool = |status: &McpStatus| {
            self.servers.server_of(tool).as_ref() == Some(&status.name)
                && status.state == McpState::Connected
                && status.tools.iter().all(|listed| listed.full_name != tool)
        };
        if self.servers.status().iter().any(lacks_tool) {
            return Err(SetupError::caused_by(PERMISSION_FLAG, McpError::UnknownTool(tool.to_owned())));
        }
        self.servers.approver(tool).map(Some).context(PERMISSION_FLAG)
    }
}

#[async_trait]
impl ToolServers for McpServers {
    async fn close(&self) {
        McpServers::close(self).await;
    }
}
