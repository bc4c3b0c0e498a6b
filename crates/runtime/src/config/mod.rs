//! Resolves the raw inputs, once, into one typed group for each feature.

#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Instant};

use agent_context::{Layout, Library};
use agent_core::off_thread;
use agent_permissions::McpPrefixes;
use agent_process::Launcher;

#[cfg(feature = "mcp")]
use crate::mcp::McpConfig;
use crate::{
    SetupError,
    after_turn::AfterTurnConfig,
    checks::CheckConfig,
    compaction::CompactionConfig,
    context::ContextConfig,
    engine::EngineConfig,
    env_file::EnvFileConfig,
    error::ResultExt,
    flag_settings::ManagedKeys,
    hooks::HookSettings,
    limits::Limits,
    memory::MemoryConfig,
    models::{ModelConfig, ModelSelection},
    network::NetworkConfig,
    permissions::PermissionConfig,
    project::{self, Project},
    recording::RecordingConfig,
    sandbox::{SandboxConfig, SetupConfig},
    secrets,
    sessions::SessionConfig,
    situation::SituationConfig,
    sources::{Ignored, Sources},
    tools::{ShellConfig, ToolConfig},
};

/// All that configures a run, with absolute paths and checked values. Resolving it writes no file and starts no process.
pub(crate) struct Config {
    pub project: Arc<Project>,
    pub limits: Limits,
    pub network: NetworkConfig,
    pub models: ModelConfig,
    pub engine: EngineConfig,
    pub context: ContextConfig,
    pub situation: Option<SituationConfig>,
    pub compaction: CompactionConfig,
    pub tools: ToolConfig,
    pub permissions: PermissionConfig,
    pub sandbox: Option<SandboxConfig>,
    pub setup: Option<SetupConfig>,
    pub hooks: Arc<HookSettings>,
    pub env_file: Arc<EnvFileConfig>,
    pub managed_keys: ManagedKeys,
    pub checks: CheckConfig,
    pub session: SessionConfig,
    pub recording: Option<RecordingConfig>,
    pub after_turn: AfterTurnConfig,
    #[cfg(feature = "mcp")]
    pub mcp: McpConfig,
    #[cfg(feature = "telemetry")]
    pub telemetry: agent_telemetry::Settings,
    /// Starts child processes outside the sandbox, without the agent's credentials.
    pub launcher: Launcher,
    pub ignored: Vec<Ignored>,
}

impl Config {
    /// `started` is the time from which `--timeout` counts.
    pub(crate) async fn resolve(sources: Arc<Sources>, started: Instant) -> Result<Self, SetupError> {
        let shared = sources.clone();
        let filter = off_thread(move || crate::permissions::filter_for_definitions(&shared)).await;
        let layout = project::layout(&sources)?.read_filter(filter);
        let library = Library::discover(&layout).await.context("--plugin-dir")?;
        off_thread(move || Self::resolve_groups(&sources, layout, library, started)).await
    }

    fn resolve_groups(
        sources: &Sources,
        layout: Layout,
        library: Library,
        started: Instant,
    ) -> Result<Self, SetupError> {
        let project = Project::resolve(sources, library)?;
        let main_agent = project.main_agent.as_ref();
        let selection = ModelSelection::resolve(sources, main_agent)?;
        let launcher = secrets::launcher_without_credentials(
            &sources.environment,
            &selection.providers(),
            &sources.options.pass_env,
        );
        let setup = SetupConfig::resolve(sources, &selection.providers())?;
        let models = ModelConfig::resolve(sources, selection, &launcher)?;
        let (memory, mcp_prefixes) = (MemoryConfig::resolve(sources), McpPrefixes::default());
        let sandbox = SandboxConfig::resolve(sources)?;
        let shell = ShellConfig::resolve(sources, &launcher, sandbox.is_some())?;
        let permissions = PermissionConfig::resolve(sources, &project, &memory, sandbox.is_some(), &mcp_prefixes)?;
        let permissions = permissions.for_shell(&shell);

        let ignored = sources.ignored.iter();
        #[cfg(feature = "mcp")]
        let mcp = McpConfig::resolve(sources, &project, &models, &launcher, &mcp_prefixes)?;
        #[cfg(feature = "mcp")]
        let ignored = ignored.chain(&mcp.declared.ignored);
        #[cfg(not(feature = "mcp"))]
        if !sources.options.mcp_configs.is_empty() || sources.options.permission_tool().is_some() {
            return Err(SetupError::missing_feature("mcp"));
        }

        Ok(Self {
            limits: Limits::resolve(sources, started),
            network: NetworkConfig::resolve(sources),
            engine: EngineConfig::resolve(sources, main_agent, &models, &memory)?,
            context: ContextConfig::resolve(sources, layout, &project, &memory)?,
            situation: SituationConfig::resolve(sources),
            compaction: CompactionConfig::resolve(sources)?,
            tools: ToolConfig::resolve(sources, main_agent, &models, &mcp_prefixes, shell)?,
            hooks: Arc::new(HookSettings::resolve(sources)),
            env_file: Arc::new(EnvFileConfig::resolve(sources)?),
            managed_keys: ManagedKeys::resolve(sources),
            checks: CheckConfig::resolve(sources, permissions.mode)?,
            session: SessionConfig::resolve(sources)?,
            recording: RecordingConfig::resolve(sources, &memory)?,
            after_turn: AfterTurnConfig::resolve(sources, &models, &memory),
            #[cfg(feature = "telemetry")]
            telemetry: crate::telemetry::resolve(sources, models.selection.provider),
            ignored: ignored.cloned().collect(),
            #[cfg(feature = "mcp")]
            mcp,
            project: Arc::new(project),
            models,
            permissions,
            sandbox,
            setup,
            launcher,
        })
    }

    /// What the user should know about the configuration when a run starts.
    pub(crate) fn notices(&self) -> Vec<String> {
        let ignored = self.ignored.iter().filter(|ignored| ignored.is_notice).map(ToString::to_string);
        let notices = ignored.chain(self.project.notices.iter().cloned());
        #[cfg(feature = "telemetry")]
        let notices = notices.chain(self.telemetry.notices().iter().cloned());
        notices.collect()
    }
}
