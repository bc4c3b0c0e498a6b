use std::{fmt, path::PathBuf, sync::Arc};

use agent_core::{Approver, Model, Tool, TurnResult};
use agent_query_loop::Prompt;
use agent_session::SessionInfo;

use crate::{Agent, Environment, Options, SetupError, Shared, assembly, config::Config, error::About, sessions};
#[cfg(feature = "mcp")]
use crate::{Elicitor, McpHost};

/// Runs one task in the current folder, with this process's variables and the settings files that they lead to.
pub async fn ask(prompt: impl Into<Prompt>, options: Options) -> Result<TurnResult, SetupError> {
    Ok(Builder::new(".", Environment::of_process()).options(options).build().await?.ask(prompt).await)
}

/// Sets up an [`Agent`] as the `agent` program does, and lets a Rust caller add parts of their own.
#[derive(Clone)]
#[must_use]
pub struct Builder {
    root: PathBuf,
    original: Option<PathBuf>,
    environment: Environment,
    options: Options,
    extensions: Extensions,
}

/// The caller's own parts.
#[derive(Clone, Default)]
pub(crate) struct Extensions {
    pub provider: Option<Arc<dyn Model>>,
    pub tools: Vec<Arc<dyn Tool>>,
    pub approver: Option<Arc<dyn Approver>>,
    #[cfg(feature = "mcp")]
    pub mcp_host: Option<Arc<dyn McpHost>>,
    #[cfg(feature = "mcp")]
    pub elicitor: Option<Arc<dyn Elicitor>>,
    pub mirror: Option<sessions::Mirror>,
    pub shared: Option<Shared>,
}

impl Builder {
    /// An agent that works in this folder and sees these variables alone, as do its children.
    pub fn new(root: impl Into<PathBuf>, environment: Environment) -> Self {
        Self {
            root: root.into(),
            original: None,
            environment,
            options: Options::default(),
            extensions: Extensions::default(),
        }
    }

    /// What flags would choose.
    pub fn options(mut self, options: Options) -> Self {
        self.options = options;
        self
    }

    /// The options so far, to change some of them.
    pub fn options_mut(&mut self) -> &mut Options {
        &mut self.options
    }

    /// Says that the working folder is in a clone of this repository. Local settings are not committed, so they are read
    /// from there, and their paths apply to the clone.
    pub fn clone_of(mut self, repository: impl Into<PathBuf>) -> Self {
        self.original = Some(repository.into());
        self
    }

    /// Sends requests here in place of any provider. They are still metered, retried and moved to fallbacks.
    pub fn model(mut self, model: impl Model + 'static) -> Self {
        self.extensions.provider = Some(Arc::new(model));
        self
    }

    /// Offers one more tool, under the same rules and hooks as the others.
    pub fn tool(mut self, tool: impl Tool + 'static) -> Self {
        self.extensions.tools.push(Arc::new(tool));
        self
    }

    /// Who is asked about calls that no rule settles. With nobody, they are denied.
    pub fn approver(mut self, approver: impl Approver + 'static) -> Self {
        self.extensions.approver = Some(Arc::new(approver));
        self
    }

    /// Who carries messages to MCP servers of type `sdk`. Building waits for none of its answers; the first turn does.
    #[cfg(feature = "mcp")]
    pub fn mcp_host(mut self, host: impl McpHost + 'static) -> Self {
        self.extensions.mcp_host = Some(Arc::new(host));
        self
    }

    /// Who answers the questions of MCP servers. With nobody, they are declined.
    #[cfg(feature = "mcp")]
    pub fn elicitor(mut self, elicitor: impl Elicitor + 'static) -> Self {
        self.extensions.elicitor = Some(Arc::new(elicitor));
        self
    }

    /// Gives `mirror` the session's file and the lines of each write to it, on a thread that may block.
    pub fn session_mirror(mut self, mirror: impl Fn(&std::path::Path, &str) + Send + Sync + 'static) -> Self {
        self.extensions.mirror = Some(Arc::new(mirror));
        self
    }

    /// Has the agent share connections, waits and a budget with every other that was given a clone of this.
    pub fn shared(mut self, shared: Shared) -> Self {
        self.extensions.shared = Some(shared);
        self
    }

    /// Reads the settings and opens the session. No request is sent before the first turn.
    pub async fn build(self) -> Result<Agent, SetupError> {
        let started = std::time::Instant::now();
        let extensions = self.extensions.clone();
        assembly::assemble(self.resolve().await?, extensions, started).await
    }

    /// The settings in force, where each came from, and what was ignored and why, with secrets masked.
    pub async fn describe(self) -> Result<String, SetupError> {
        crate::describe::describe(self.resolve().await?).await
    }

    /// The sessions of this folder, newest first.
    pub async fn sessions(self) -> Result<Vec<SessionInfo>, SetupError> {
        let store = sessions::store(&*self.resolve().await?);
        let store = store.ok_or_else(|| SetupError::new("no session store", "set HOME or --session-dir"))?;
        store.list().await.about("the session store")
    }

    pub(crate) async fn resolve(self) -> Result<Arc<Config>, SetupError> {
        let resolving = tokio::task::spawn_blocking(move || {
            Config::resolve(self.options, self.environment, &self.root, self.original.as_deref())
        });
        resolving.await.about("the settings")?.map(Arc::new)
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Builder").finish_non_exhaustive()
    }
}
