use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    sync::Arc,
};

use agent_core::{
    Approver, Attachment, AttachmentSource, CancellationToken, RoundContext, Tool, ToolSource, async_trait,
};
use agent_process::Launcher;
use agent_transport::Client;
use futures_util::future::join_all;

use crate::{
    McpBuilder, McpError, McpState, McpStatus, ServerConfig, approver::PermissionTool, builder::Shared, names,
    resources, server::Server, tool::McpTool,
};

/// A set of servers. Clones share them, and dropping the last clone ends them.
#[derive(Clone)]
pub struct McpServers(Arc<Owner>);

struct Owner {
    /// By name.
    servers: Vec<Arc<Server>>,
    end: CancellationToken,
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.end.cancel();
    }
}

impl McpServers {
    /// Starts on an empty set. Child processes come from `launcher`, and HTTP goes through `client`.
    pub fn builder(launcher: Launcher, client: Client) -> McpBuilder {
        McpBuilder::new(launcher, client)
    }

    pub(crate) fn start(shared: Shared, configs: BTreeMap<String, Result<ServerConfig, McpError>>) -> Self {
        let (shared, end, mut prefixes) = (Arc::new(shared), CancellationToken::new(), HashMap::new());
        let start = |(name, mut config): (String, _)| {
            let first = prefixes.entry(names::prefix(&name)).or_insert_with(|| name.clone());
            if *first != name {
                config = Err(McpError::Config(format!("its tools would have the names of those of `{first}`")));
            }
            let server = Arc::new(Server::new(name, config, shared.clone()));
            server.start(&end);
            server
        };
        Self(Arc::new(Owner { servers: configs.into_iter().map(start).collect(), end }))
    }

    /// What the names of the tools of a server of this name begin with: `mcp__NAME__`, in the characters that the API takes.
    pub fn tool_prefix(server: &str) -> String {
        names::prefix(server)
    }

    /// Whether there are no servers at all.
    pub fn is_empty(&self) -> bool {
        self.0.servers.is_empty()
    }

    /// Where each server stands now, by name.
    pub fn status(&self) -> Vec<McpStatus> {
        self.all().map(|server| server.status()).collect()
    }

    /// Waits until this server is up or has failed.
    pub async fn ready(&self, name: &str) -> Result<(), McpError> {
        self.named(name)?.connection().await.map(drop)
    }

    /// Ends this server, starts it again and waits for that. One that is turned off stays so.
    pub async fn reconnect(&self, name: &str) -> Result<(), McpError> {
        let server = self.named(name)?;
        if server.status().state != McpState::Disabled {
            server.start(&self.0.end);
        }
        self.ready(name).await
    }

    /// Turns this server on or off, and waits for that. Calls fail from now on; the tool list follows with the next turn.
    pub async fn set_enabled(&self, name: &str, enabled: bool) -> Result<(), McpError> {
        let server = self.named(name)?;
        if !enabled {
            server.stop().await;
            return Ok(());
        }
        if server.status().state == McpState::Disabled && !self.0.end.is_cancelled() {
            server.start(&self.0.end);
        }
        self.ready(name).await
    }

    /// Takes in a JSON-RPC request or notification that a server of an [`McpHost`](crate::McpHost) sends by itself.
    /// The response to a request goes back through that host.
    pub async fn deliver(&self, name: &str, message: serde_json::Value) -> Result<(), McpError> {
        let delivered = self.named(name)?.shared.inboxes.deliver(name, message).await;
        delivered.map_err(|cause| McpError::Unavailable { server: name.to_owned(), cause: cause.to_owned() })
    }

    /// The name of the server that a tool of this full name belongs to, whether or not it has such a tool.
    pub fn server_of(&self, tool: &str) -> Option<&str> {
        self.owner_of(tool).map(|server| server.name.as_str())
    }

    /// Asks the tool of this full name about calls. It gets `tool_name`, `input` and `tool_use_id`, and answers with the
    /// JSON of an [`Approval`](agent_core::permission::Approval) as text. Anything else denies the call.
    pub fn approver(&self, tool: &str) -> Result<Arc<dyn Approver>, McpError> {
        let server = self.owner_of(tool).ok_or_else(|| McpError::UnknownTool(tool.to_owned()))?;
        Ok(Arc::new(PermissionTool { server: server.clone(), full_name: tool.to_owned() }))
    }

    /// Ends every server: first by closing its input or its session, then by force. Takes two seconds at most.
    pub async fn close(&self) {
        self.0.end.cancel();
        join_all(self.all().map(|server| server.stop())).await;
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Arc<Server>> {
        self.0.servers.iter()
    }

    pub(crate) fn named(&self, name: &str) -> Result<&Arc<Server>, McpError> {
        self.all().find(|server| server.name == name).ok_or_else(|| McpError::UnknownServer(name.to_owned()))
    }

    pub(crate) fn owner_of(&self, full_name: &str) -> Option<&Arc<Server>> {
        self.all().filter(|server| full_name.starts_with(&server.prefix)).max_by_key(|server| server.prefix.len())
    }
}

#[async_trait]
impl ToolSource for McpServers {
    async fn tools(&self) -> Vec<Arc<dyn Tool>> {
        join_all(self.all().map(|server| server.refresh())).await;
        let mut tools = if self.all().any(|server| server.has_resources()) { resources::tools(self) } else { vec![] };
        for server in self.all() {
            let catalog = server.catalog();
            tools.extend(catalog.tools.iter().map(|listed| McpTool::shared(server.clone(), listed.clone())));
        }
        tools
    }

    fn is_stale(&self) -> bool {
        self.all().any(|server| server.is_stale())
    }
}

/// Has nothing for the model. It reports to the user, as notices, what has gone wrong since it was last asked.
#[async_trait]
impl AttachmentSource for McpServers {
    async fn collect(&self, round: &RoundContext) -> Vec<Attachment> {
        for server in &self.0.servers {
            for notice in server.take_notices() {
                round.scope.events.notice(server.shared.secrets.mask(&notice)).await;
            }
        }
        Vec::new()
    }
}

impl fmt::Debug for McpServers {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.all().map(|server| &server.name)).finish()
    }
}
