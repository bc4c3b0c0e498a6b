use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use agent_core::{OutputStore, Secrets};
use agent_process::{Command, Launcher};
use agent_transport::Client;

use crate::{Elicitor, McpError, McpHost, McpServers, ServerConfig, transport::Inboxes};

/// The settings and services that all servers of one [`McpServers`] share.
pub(crate) struct ServerContext {
    pub launcher: Launcher,
    pub client: Client,
    pub folder: Option<PathBuf>,
    pub variables: Vec<(String, String)>,
    pub host: Option<Arc<dyn McpHost>>,
    pub inboxes: Inboxes,
    pub elicitor: Option<Arc<dyn Elicitor>>,
    pub store: Option<Arc<dyn OutputStore>>,
    pub secrets: Secrets,
    pub start_timeout: Duration,
    pub call_timeout: Duration,
    pub max_output_tokens: u64,
}

impl ServerContext {
    /// Gives a child process its variables and its folder: this one, or else the builder's.
    pub(crate) fn prepare(&self, command: Command, folder: Option<&Path>) -> Command {
        let command = command.envs(self.variables.clone());
        match folder.or(self.folder.as_deref()) {
            Some(folder) => command.current_dir(folder).env("CLAUDE_PROJECT_DIR", folder),
            None => command,
        }
    }
}

/// Sets up [`McpServers`].
#[derive(derive_more::Debug)]
#[must_use]
pub struct McpBuilder {
    #[debug(skip)]
    context: ServerContext,
    servers: BTreeMap<String, Result<ServerConfig, McpError>>,
}

impl McpBuilder {
    pub(crate) fn new(launcher: Launcher, client: Client) -> Self {
        let context = ServerContext {
            launcher,
            client,
            folder: None,
            variables: Vec::new(),
            host: None,
            inboxes: Inboxes::default(),
            elicitor: None,
            store: None,
            secrets: Secrets::default(),
            start_timeout: Duration::from_secs(30),
            call_timeout: Duration::from_secs(600),
            max_output_tokens: 25_000,
        };
        Self { context, servers: BTreeMap::new() }
    }

    /// Adds a server, in place of any other of this name.
    pub fn server(mut self, name: impl Into<String>, config: ServerConfig) -> Self {
        self.servers.insert(name.into(), Ok(config));
        self
    }

    /// Adds a server whose entry could not be read, so that it is reported as failed.
    pub fn invalid_server(mut self, name: impl Into<String>, error: McpError) -> Self {
        self.servers.insert(name.into(), Err(error));
        self
    }

    /// The folder in which child processes start, which they also get as `CLAUDE_PROJECT_DIR`.
    pub fn folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.context.folder = Some(folder.into());
        self
    }

    /// Variables that child processes get beside the launcher's. Their own `env` wins.
    pub fn variables(mut self, variables: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>) -> Self {
        self.context.variables.extend(variables.into_iter().map(|(name, value)| (name.into(), value.into())));
        self
    }

    /// Sets the host that carries messages to servers of type `sdk`.
    pub fn host(mut self, host: Arc<dyn McpHost>) -> Self {
        self.context.host = Some(host);
        self
    }

    /// Sets who answers servers' elicitation requests. Without an elicitor, servers are told that nobody can.
    pub fn elicitor(mut self, elicitor: Arc<dyn Elicitor>) -> Self {
        self.context.elicitor = Some(elicitor);
        self
    }

    /// Sets where the full text of a truncated result is saved.
    pub fn store(mut self, store: Arc<dyn OutputStore>) -> Self {
        self.context.store = Some(store);
        self
    }

    /// Values to mask in results, descriptions and errors.
    pub fn secrets(mut self, secrets: Secrets) -> Self {
        self.context.secrets = secrets;
        self
    }

    /// How long a server may take to start and list what it has. The default is 30 seconds.
    pub fn start_timeout(mut self, timeout: Duration) -> Self {
        self.context.start_timeout = timeout;
        self
    }

    /// How long a call may take, unless the server's entry has a `timeout`. The default is 10 minutes.
    pub fn call_timeout(mut self, timeout: Duration) -> Self {
        self.context.call_timeout = timeout;
        self
    }

    /// How much of a result's text the model is shown. The default is 25,000 tokens.
    pub fn max_output_tokens(mut self, tokens: u64) -> Self {
        self.context.max_output_tokens = tokens;
        self
    }

    /// Starts every server on the current tokio runtime, and waits for none.
    pub fn start(self) -> McpServers {
        McpServers::start(self.context, self.servers)
    }
}
