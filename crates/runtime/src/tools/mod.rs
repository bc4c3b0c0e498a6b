//! The built-in tools, and which tools each conversation gets.

mod selection;
mod shell;

use std::{sync::Arc, time::Duration};

use agent_core::{
    AttachmentSource, Model, OutputStore, PermissionPolicy, PromptExpander, Tool, ToolSource, async_trait,
    subagent::AgentDefinition,
    tool::names::{AGENT, BASH, GIVE_UP, TASK_OUTPUT, TASK_STOP},
};
use agent_permissions::{McpPrefixes, Policy, ShellAnalysis};
use agent_process::Launcher;
use agent_tools::{Bash, FileTools, GiveUp, TaskOutput, TaskStop, Tasks, WebSearch, standalone_tools};
use agent_transport::Client;
pub(crate) use selection::ToolSelection;
pub(crate) use shell::ShellConfig;

use crate::{SetupError, models::ModelConfig, sources::Sources};

/// MCP servers, which offer tools, attachments and slash commands together. The trait keeps `agent-mcp` optional.
#[async_trait]
pub(crate) trait ToolServers: ToolSource + AttachmentSource + PromptExpander {
    async fn close(&self);
}

pub(crate) struct ToolConfig {
    selection: ToolSelection,
    shell: ShellConfig,
    bash_default_timeout: Option<Duration>,
    bash_max_timeout: Option<Duration>,
    /// The model that runs web searches, if the provider has them.
    search_model: Option<String>,
    structured_output: Option<Arc<dyn Tool>>,
    /// Whether a host drives the main conversation. The model can tell the host of a problem, so it needs no `GiveUp`.
    is_hosted: bool,
}

/// What the built-in tools are made from.
pub(crate) struct ToolDependencies<'a> {
    /// Runs commands, inside the sandbox if there is one.
    pub launcher: &'a Launcher,
    #[cfg_attr(not(feature = "web"), expect(dead_code))]
    pub client: &'a Client,
    pub policy: &'a Policy,
    pub model: &'a Arc<dyn Model>,
    pub outputs: &'a Arc<dyn OutputStore>,
    pub tasks: &'a Tasks,
}

impl ToolConfig {
    pub(crate) fn resolve(
        sources: &Sources,
        main_agent: Option<&AgentDefinition>,
        models: &ModelConfig,
        mcp_prefixes: &McpPrefixes,
        shell: ShellConfig,
    ) -> Result<Self, SetupError> {
        let Sources { options, environment, .. } = sources;
        Ok(Self {
            selection: main_agent
                .into_iter()
                .fold(ToolSelection::resolve(sources, mcp_prefixes), ToolSelection::narrowed),
            shell,
            bash_default_timeout: environment.milliseconds("BASH_DEFAULT_TIMEOUT_MS")?,
            bash_max_timeout: environment.milliseconds("BASH_MAX_TIMEOUT_MS")?,
            search_model: models.selection.provider.info().has_web_search.then(|| models.small_model.clone()),
            structured_output: options.json_schema.as_ref().map(|json| structured_output(sources, json)).transpose()?,
            is_hosted: options.hosted,
        })
    }

    pub(crate) fn build(self, with: &ToolDependencies<'_>, caller_tools: Vec<Arc<dyn Tool>>) -> Toolbox {
        Toolbox { files: FileTools::new(), built_in: self.built_in_tools(with), caller_tools, config: self }
    }

    /// The built-in tools that all conversations share. A new tool that needs set-up goes in this list.
    fn built_in_tools(&self, with: &ToolDependencies<'_>) -> Vec<Arc<dyn Tool>> {
        let mut bash = Bash::new(self.shell.launcher(with.launcher), with.outputs.clone(), with.tasks.clone())
            .analysis(Arc::new(ShellAnalysis::new()));
        bash = self.shell.add_to_bash(bash, with.policy.clone());
        bash = self.bash_max_timeout.into_iter().fold(bash, Bash::max_timeout);
        bash = self.bash_default_timeout.into_iter().fold(bash, Bash::default_timeout);
        let mut tools: Vec<Arc<dyn Tool>> = vec![Arc::new(bash), Arc::new(TaskStop::new(with.tasks.clone()))];
        tools.push(Arc::new(TaskOutput::new(with.tasks.clone())));
        tools.extend(standalone_tools());
        #[cfg(feature = "web")]
        {
            let (fetch, policy) = (agent_tools::WebFetch::new(with.client), with.policy.clone());
            tools.push(Arc::new(fetch.private_hosts(move |host| policy.names_host(host))));
        }
        if let Some(name) = &self.search_model {
            tools.push(Arc::new(WebSearch::new(with.model.clone(), name)));
        }
        tools
    }
}

/// The tools that the conversations of one agent choose from.
pub(crate) struct Toolbox {
    config: ToolConfig,
    files: FileTools,
    built_in: Vec<Arc<dyn Tool>>,
    caller_tools: Vec<Arc<dyn Tool>>,
}

impl Toolbox {
    pub(crate) fn main_selection(&self) -> ToolSelection {
        self.config.selection.clone()
    }

    pub(crate) fn shell(&self) -> &ShellConfig {
        &self.config.shell
    }

    /// Whether a tool of this name exists, whichever conversations have it.
    pub(crate) fn has(&self, name: &str) -> bool {
        let files = self.files.clone().all();
        files.iter().chain(&self.built_in).chain(&self.caller_tools).any(|tool| tool.spec().name == name)
    }

    /// One conversation's tools, except Agent and Skill, which need the conversation itself.
    pub(crate) fn tools(
        &self,
        selection: &ToolSelection,
        policy: Arc<dyn PermissionPolicy>,
        is_main: bool,
    ) -> Vec<Arc<dyn Tool>> {
        let mut tools = self.files.clone().policy(policy).all();
        tools.extend_from_slice(&self.built_in);
        tools.push(Arc::new(GiveUp::new()));
        tools.retain(|tool| {
            let name = tool.spec().name.as_str();
            let is_useful = match name {
                TASK_OUTPUT | TASK_STOP => selection.has_built_in(BASH) || selection.has_built_in(AGENT),
                GIVE_UP => !(is_main && self.config.is_hosted),
                _ => true,
            };
            is_useful && selection.has_built_in(name)
        });
        tools.extend(self.caller_tools.iter().filter(|tool| selection.has(&tool.spec().name)).cloned());
        tools.extend(self.config.structured_output.clone().filter(|_| is_main));
        tools
    }
}

#[cfg(feature = "schema")]
fn structured_output(sources: &Sources, schema: &str) -> Result<Arc<dyn Tool>, SetupError> {
    use crate::{
        error::{ResultExt, reject_if},
        sources::TextFile,
    };

    let file = TextFile::from_flag("--json-schema", schema, &sources.paths.root)?;
    reject_if(file.text.trim().is_empty(), &file.name, "the schema is empty")?;
    Ok(Arc::new(agent_tools::StructuredOutput::new(&file.parse()?).context(&file.name)?))
}

#[cfg(not(feature = "schema"))]
fn structured_output(_: &Sources, _: &str) -> Result<Arc<dyn Tool>, SetupError> {
    Err(SetupError::missing_feature("schema"))
}
