use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use agent_core::{
    Approver, Attachment, AttachmentSource, CancellationToken, RoundContext, Tool, ToolSource, async_trait,
};
use agent_process::Launcher;
use agent_transport::Client;
use futures_util::future::join_all;
use parking_lot::Mutex;

use crate::{
    McpBuilder, McpError, McpState, McpStatus, ServerConfig, approver::PermissionTool, builder::ServerContext, names,
    resources, server::Server, tool::McpTool,
};

/// A set of servers. Clones share them, and dropping the last clone ends them.
#[derive(Clone, derive_more::Debug)]
#[debug("{:?}", Vec::from_iter(self.all().map(|server| server.name.clone())))]
pub struct McpServers(Arc<ServerSet>);

struct ServerSet {
    servers: Mutex<BTreeMap<String, Arc<Server>>>,
    context: Arc<ServerContext>,
    /// Whether a server was added or removed since the tools were last listed.
    changed: AtomicBool,
    shutdown: CancellationToken,
}

impl Drop for ServerSet {
    fn drop(&mut self) {
        self.shutdown.cancel();
    }
}

impl McpServers {
    /// A builder with no servers yet. Child processes come from `launcher`, and HTTP goes through `client`.
    pub fn builder(launcher: Launcher, client: Client) -> McpBuilder {
        McpBuilder::new(launcher, client)
    }

    pub(crate) fn start(context: ServerContext, configs: BTreeMap<String, Result<ServerConfig, McpError>>) -> Self {
        let (context, shutdown) = (Arc::new(context), CancellationToken::new());
        let set = Self(Arc::new(ServerSet { servers: Mutex::default(), context, changed: false.into(), shutdown }));
        configs.into_iter().for_each(|(name, config)| drop(set.insert(name, config)));
        set
    }

    /// Starts a server, and gives the one whose place it takes.
    fn insert(&self, name: String, mut config: Result<ServerConfig, McpError>) -> Option<Arc<Server>> {
        let (mut servers, prefix) = (self.0.servers.lock(), names::prefix(&name));
        if let Some(first) = servers.values().find(|other| other.prefix == prefix && other.name != name) {
            config = Err(McpError::Config(format!("its tools would have the names of those of `{}`", first.name)));
        }
        let server = Arc::new(Server::new(name.clone(), config, self.0.context.clone(), self.0.shutdown.clone()));
        server.start();
        servers.insert(name, server)
    }

    /// Starts one more server, after ending any other of this name. [`ready`](Self::ready) waits for it.
    pub async fn add(&self, name: &str, config: ServerConfig) {
        let _ = self.remove(name).await;
        if let Some(added_meanwhile) = self.insert(name.to_owned(), Ok(config)) {
            added_meanwhile.stop().await;
        }
        self.0.changed.store(true, Ordering::Relaxed);
    }

    /// Ends this server and forgets it. Calls fail from now on; the tool list follows with the next round.
    pub async fn remove(&self, name: &str) -> Result<(), McpError> {
        let server = self.0.servers.lock().remove(name).ok_or_else(|| McpError::UnknownServer(name.to_owned()))?;
        self.0.changed.store(true, Ordering::Relaxed);
        server.stop().await;
        Ok(())
    }

    /// The prefix of a server's tool names: `mcp__NAME__`, in the characters that the API accepts.
    pub fn tool_prefix(server: &str) -> String {
        names::prefix(server)
    }

    /// Whether there are no servers at all.
    pub fn is_empty(&self) -> bool {
        self.0.servers.lock().is_empty()
    }

    /// The current status of each server, sorted by name.
    pub fn status(&self) -> Vec<McpStatus> {
        self.all().map(|server| server.status()).collect()
    }

    /// Waits until this server is up or has failed.
    pub async fn ready(&self, name: &str) -> Result<(), McpError> {
        self.named(name)?.ready().await
    }

    /// Ends this server, starts it again and waits for that. One that is turned off stays so.
    pub async fn reconnect(&self, name: &str) -> Result<(), McpError> {
        let server = self.named(name)?;
        if server.status().state != McpState::Disabled {
            server.start();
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
        if server.status().state == McpState::Disabled {
            server.start();
        }
        self.ready(name).await
    }

    /// Delivers a JSON-RPC request or notification that a server of an [`McpHost`](crate::McpHost) sends by itself.
    /// The response to a request goes back through that host.
    pub async fn deliver(&self, name: &str, message: serde_json::Value) -> Result<(), McpError> {
        let delivered = self.named(name)?.context.inboxes.deliver(name, message).await;
        delivered.map_err(|cause| McpError::Unavailable { server: name.to_owned(), cause: cause.to_owned() })
    }

    /// The name of the server that a tool of this full name belongs to, whether or not it has such a tool.
    pub fn server_of(&self, tool: &str) -> Option<String> {
        self.owner_of(tool).map(|server| server.name.clone())
    }

    /// Asks the tool of this full name about calls. It gets `tool_name`, `input` and `tool_use_id`, and answers with the
    /// JSON of an [`Approval`](agent_core::permission::Approval) as text. Anything else denies the call.
    pub fn approver(&self, tool: &str) -> Result<Arc<dyn Approver>, McpError> {
        let server = self.owner_of(tool).ok_or_else(|| McpError::UnknownTool(tool.to_owned()))?;
        Ok(Arc::new(PermissionTool { server, full_name: tool.to_owned() }))
    }

    /// Ends every server: first by closing its input or its session, then by force. Takes two seconds at most.
    pub async fn close(&self) {
        self.0.shutdown.cancel();
        join_all(self.all().map(|server| async move { server.stop().await })).await;
    }

    /// The servers of this moment, sorted by name.
    pub(crate) fn all(&self) -> std::vec::IntoIter<Arc<Server>> {
        Vec::from_iter(self.0.servers.lock().values().cloned()).into_iter()
    }

    fn named(&self, name: &str) -> Result<Arc<Server>, McpError> {
        self.0.servers.lock().get(name).cloned().ok_or_else(|| McpError::UnknownServer(name.to_owned()))
    }

    pub(crate) fn owner_of(&self, full_name: &str) -> Option<Arc<Server>> {
        self.all().filter(|server| full_name.starts_with(&server.prefix)).max_by_key(|server| server.prefix.len())
    }
}

#[async_trait]
impl ToolSource for McpServers {
    async fn tools(&self) -> Vec<Arc<dyn Tool>> {
        self.0.changed.store(false, Ordering::Relaxed);
        join_all(self.all().map(|server| async move { server.refresh().await })).await;
        let mut tools = resources::tools(self);
        for server in self.all() {
            let inventory = server.inventory();
            for index in 0..inventory.tools.len() {
                tools.push(Arc::new(McpTool { server: server.clone(), inventory: inventory.clone(), index }));
            }
        }
        tools
    }

    fn is_stale(&self) -> bool {
        self.0.changed.load(Ordering::Relaxed) || self.all().any(|server| server.is_stale())
    }
}

/// Adds no attachment. It uses each round to send the user notices of servers' problems since the last.
#[async_trait]
impl AttachmentSource for McpServers {
    async fn collect(&self, round: &RoundContext) -> Vec<Attachment> {
        for server in self.all() {
            for notice in server.take_notices() {
                round.scope.events.notice(server.context.secrets.mask(&notice)).await;
            }
        }
        Vec::new()
    }
}
