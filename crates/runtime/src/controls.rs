use std::{
    ops::Deref,
    path::PathBuf,
    sync::{Arc, OnceLock},
    time::Duration,
};

use agent_core::{
    Catalog, FallbackNotice, Message, Model, ModelError, ModelErrorKind, ModelEvent, Request, RequestPurpose, Secrets,
    subagent::AgentDefinition,
};
use agent_hooks::{CallbackHook, HookRunner};
#[cfg(feature = "mcp")]
use agent_mcp::McpServers;
use agent_query_loop::Handle;
use agent_tools::Tasks;

use crate::{flag_settings::FlagSettings, project::Project};

const PROBE_WAIT: Duration = Duration::from_secs(10);

/// Controls and inspects an [`Agent`](crate::Agent), also while a turn runs. It has all the methods of the engine's
/// [`Handle`] too.
#[derive(Clone, derive_more::Debug)]
#[debug("Controls {{ .. }}")]
pub struct Controls {
    pub(crate) handle: Handle,
    pub(crate) inventory: Arc<Inventory>,
    pub(crate) tasks: Tasks,
    pub(crate) hooks: Arc<HookRunner>,
    #[cfg(feature = "mcp")]
    pub(crate) mcp: McpServers,
    #[cfg(feature = "mcp")]
    pub(crate) dynamic_mcp: Arc<crate::mcp::DynamicServers>,
    pub(crate) secrets: Secrets,
    pub(crate) model: Arc<dyn Model>,
    pub(crate) flag_settings: Arc<FlagSettings>,
}

/// What an agent found when it was set up.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Inventory {
    /// Where the credential comes from: a variable's name, `apiKeyHelper` or `none`, for instance.
    pub credential_source: String,
    /// The models' limits and prices.
    pub catalog: Arc<Catalog>,
    /// Whether history is compacted automatically.
    pub compacts_automatically: bool,
    /// The subagent definitions.
    pub agents: Vec<AgentDefinition>,
    /// The names of the skills.
    pub skills: Vec<String>,
    /// The plugins.
    pub plugins: Vec<PluginInfo>,
    /// The output style in force.
    pub output_style: String,
    /// The output styles on offer.
    pub output_styles: Vec<String>,
}

/// A plugin that was loaded.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PluginInfo {
    /// The plugin's name.
    pub name: String,
    /// The plugin's folder.
    pub path: PathBuf,
}

impl Inventory {
    pub(crate) fn new(project: &Project, catalog: &Arc<Catalog>, credential_source: &str, compacts: bool) -> Self {
        let library = &project.library;
        let plugins = library.plugins().iter();
        Self {
            credential_source: credential_source.to_owned(),
            catalog: catalog.clone(),
            compacts_automatically: compacts,
            agents: project.agents.clone(),
            skills: library.skill_names().map(str::to_owned).collect(),
            plugins: plugins
                .map(|plugin| PluginInfo { name: plugin.name.clone(), path: plugin.path.clone() })
                .collect(),
            output_style: project.output_style.clone(),
            output_styles: ["default"].into_iter().chain(library.output_style_names()).map(str::to_owned).collect(),
        }
    }
}

impl Controls {
    /// What the agent found when it was set up.
    pub fn inventory(&self) -> &Inventory {
        &self.inventory
    }

    /// The values that the agent masks, for masking a log of the caller's own.
    pub fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    /// The MCP servers: their status, and ways to reconnect one or turn it off.
    #[cfg(feature = "mcp")]
    pub fn mcp(&self) -> McpServers {
        self.mcp.clone()
    }

    /// Replaces the MCP servers that earlier calls named, and those of type `sdk`, with these entries of `mcpServers`.
    /// It waits until each is up or has failed. The settings' limits on servers apply.
    #[cfg(feature = "mcp")]
    pub async fn set_mcp_servers(&self, entries: serde_json::Map<String, serde_json::Value>) -> crate::McpChanges {
        self.dynamic_mcp.set(&self.mcp, entries).await
    }

    /// Adds a hook that runs in this process, beside those of the settings.
    pub fn add_hook(&self, hook: CallbackHook) {
        self.hooks.register(hook);
    }

    /// Fails if the API has no such model. A model that is not in the catalog is probed with a one-token request.
    pub async fn check_model(&self, name: &str) -> Result<(), ModelError> {
        if self.inventory.catalog.find(name).is_some() {
            return Ok(());
        }
        let mut probe = Request::new(name, Arc::default(), vec![Message::user("Hi")]);
        (probe.max_tokens, probe.purpose) = (1, RequestPurpose::Background);
        let first_failure = OnceLock::new();
        let observer = |event| {
            if let ModelEvent::FellBack(FallbackNotice { error, .. }) = event {
                first_failure.get_or_init(|| error);
            }
        };
        let failure =
            tokio::time::timeout(PROBE_WAIT, self.model.call(probe, &observer)).await.ok().and_then(Result::err);
        first_failure
            .into_inner()
            .or(failure)
            .filter(|error| error.kind == ModelErrorKind::UnknownModel)
            .map_or(Ok(()), Err)
    }

    /// Stops a background command or a subagent. Returns whether it was running.
    pub async fn stop_task(&self, id: &str) -> bool {
        self.tasks.stop(id).await
    }
}

impl Deref for Controls {
    type Target = Handle;

    fn deref(&self) -> &Handle {
        &self.handle
    }
}
