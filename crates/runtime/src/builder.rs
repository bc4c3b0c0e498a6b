use std::{path::PathBuf, sync::Arc, time::Instant};

use agent_core::{Approver, Model, Tool, TurnResult, off_thread};
use agent_process::SandboxBuilder;
use agent_query_loop::Prompt;
use agent_report::{Report, Trajectory};
use agent_session::SessionInfo;

use crate::{
    Agent, Environment, Options, ProviderCheck, SetupError, Shared,
    assembly::{CallerParts, assemble},
    config::Config,
    describe::describe,
    error::ResultExt,
    models, report, sessions,
    sources::Sources,
    trajectory,
};
#[cfg(feature = "mcp")]
use crate::{Elicitor, McpHost};

/// Runs one task in the current folder, with this process's variables and the settings files that they lead to.
pub async fn ask(prompt: impl Into<Prompt>, options: Options) -> Result<TurnResult, SetupError> {
    Ok(Builder::new(".", Environment::of_process()).options(options).build().await?.ask(prompt).await)
}

/// Sets up an [`Agent`] as the `agent` program does, and lets a Rust caller add parts of their own.
#[derive(Clone, derive_more::Debug)]
#[debug("Builder {{ .. }}")]
#[must_use]
pub struct Builder {
    root: PathBuf,
    original: Option<PathBuf>,
    environment: Environment,
    options: Options,
    parts: CallerParts,
}

impl Builder {
    /// An agent that works in this folder. It and its child processes see only these variables.
    pub fn new(root: impl Into<PathBuf>, environment: Environment) -> Self {
        Self {
            root: root.into(),
            original: None,
            environment,
            options: Options::default(),
            parts: CallerParts::default(),
        }
    }

    /// Sets the options, which stand for the flags of the `agent` program.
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

    /// Sends requests to this model in place of a provider. Metering, retries and fallbacks still apply.
    pub fn model(mut self, model: impl Model + 'static) -> Self {
        self.parts.model = Some(Arc::new(model));
        self
    }

    /// Offers one more tool, under the same rules and hooks as the others.
    pub fn tool(mut self, tool: impl Tool + 'static) -> Self {
        self.parts.tools.push(Arc::new(tool));
        self
    }

    /// Sets the approver that is asked about tool calls that no rule decides. Without one, those calls are denied.
    pub fn approver(mut self, approver: impl Approver + 'static) -> Self {
        self.parts.approver = Some(Arc::new(approver));
        self
    }

    /// Sets the host that carries messages to MCP servers of type `sdk`. The first turn waits for it; `build` does not.
    #[cfg(feature = "mcp")]
    pub fn mcp_host(mut self, host: impl McpHost + 'static) -> Self {
        self.parts.mcp.host = Some(Arc::new(host));
        self
    }

    /// Sets the handler of MCP servers' elicitation requests. Without one, servers are told not to ask.
    #[cfg(feature = "mcp")]
    pub fn elicitor(mut self, elicitor: impl Elicitor + 'static) -> Self {
        self.parts.mcp.elicitor = Some(Arc::new(elicitor));
        self
    }

    /// Gives `mirror` the session's file and the lines of each write to it, on a thread that may block.
    pub fn session_mirror(mut self, mirror: impl Fn(&std::path::Path, &str) + Send + Sync + 'static) -> Self {
        self.parts.mirror = Some(Arc::new(mirror));
        self
    }

    /// Shares connections, back-off and a total budget with every other agent that is given a clone of `shared`.
    pub fn shared(mut self, shared: Shared) -> Self {
        self.parts.shared = shared;
        self
    }

    /// Reads the settings and opens the session. No request is sent before the first turn.
    pub async fn build(mut self) -> Result<Agent, SetupError> {
        let (started, parts) = (Instant::now(), std::mem::take(&mut self.parts));
        let config = Config::resolve(self.load_sources().await?, started).await?;
        assemble(config, parts).await
    }

    /// The sandbox and the `setup` commands of these options, with no model, key or session.
    pub async fn commands(self) -> Result<crate::Commands, SetupError> {
        self.commands_with(|sandbox| sandbox).await
    }

    /// Like [`commands`](Self::commands), and `adjust` has the last word on the sandbox.
    pub async fn commands_with(
        self,
        adjust: impl FnOnce(SandboxBuilder) -> SandboxBuilder,
    ) -> Result<crate::Commands, SetupError> {
        crate::Commands::without_agent(self.load_sources().await?, adjust).await
    }

    /// The settings in force, where each came from, and what was ignored and why, with secrets masked.
    pub async fn describe(self) -> Result<String, SetupError> {
        describe(self.load_sources().await?).await
    }

    /// The set-up and the checks of these options, to run with no model and no credential.
    pub async fn checker(mut self, setup: Vec<String>) -> Result<crate::Checker, SetupError> {
        self.options.setup.extend(setup);
        crate::Checker::new(self.load_sources().await?).await
    }

    /// Sends one small request with a tool to the configured provider, and says what works and what to change.
    pub async fn check_provider(self) -> Result<ProviderCheck, SetupError> {
        models::check(self.load_sources().await?).await
    }

    /// The sessions of this folder, newest first.
    pub async fn sessions(self) -> Result<Vec<SessionInfo>, SetupError> {
        let store = sessions::store(&self.load_sources().await?.paths);
        let store = store.ok_or_else(|| SetupError::new("no session store", "set HOME or --session-dir"))?;
        store.list().await.context("the session store")
    }

    /// A report on the session with this id, name or path. The session is not changed, and may still be running.
    pub async fn report(self, session: &str) -> Result<Report, SetupError> {
        report::read(self.session_file(session).await?).await.context("the session")
    }

    /// The session with this id, name or path as an ATIF trajectory, with those of its subagents inside.
    pub async fn trajectory(self, session: &str) -> Result<Trajectory, SetupError> {
        trajectory::read(&self.session_file(session).await?).await.context("the session")
    }

    async fn session_file(self, session: &str) -> Result<PathBuf, SetupError> {
        let sources = self.load_sources().await?;
        match sessions::store(&sources.paths) {
            Some(store) => store.find(session).await.context("the session"),
            None => Ok(sources.paths.root.join(session)),
        }
    }

    async fn load_sources(self) -> Result<Arc<Sources>, SetupError> {
        let load = move || Sources::load(self.options, self.environment, &self.root, self.original.as_deref());
        off_thread(load).await.map(Arc::new)
    }
}
