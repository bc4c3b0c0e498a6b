//! Sets up the built-in tools that need more than a folder.

use std::sync::Arc;

use agent_core::{Model, OutputStore, Tool};
use agent_permissions::{Policy, ShellAnalysis};
use agent_process::Launcher;
use agent_tools::{Bash, TaskStop, Tasks, TodoWrite, WebSearch};
use agent_transport::Client;

use crate::{Provider, SetupError, config::Config, models::Lineup};

/// The shell, and the tools that keep track of work.
pub(crate) fn shell(
    config: &Config,
    launcher: &Launcher,
    outputs: Arc<dyn OutputStore>,
    tasks: &Tasks,
) -> Result<Vec<Arc<dyn Tool>>, SetupError> {
    let environment = &config.environment;
    let mut bash = Bash::new(launcher.clone(), outputs, tasks.clone()).analysis(Arc::new(ShellAnalysis::new()));
    bash = environment.milliseconds("BASH_MAX_TIMEOUT_MS")?.into_iter().fold(bash, Bash::max_timeout);
    bash = environment.milliseconds("BASH_DEFAULT_TIMEOUT_MS")?.into_iter().fold(bash, Bash::default_timeout);
    Ok(vec![Arc::new(bash), Arc::new(TaskStop::new(tasks.clone())), Arc::new(TodoWrite::new())])
}

#[cfg(feature = "web")]
pub(crate) fn web_fetch(client: &Client, policy: &Policy) -> Option<Arc<dyn Tool>> {
    let policy = policy.clone();
    Some(Arc::new(agent_tools::WebFetch::new(client).private_hosts(move |host| policy.names_host(host))))
}

#[cfg(not(feature = "web"))]
pub(crate) fn web_fetch(_: &Client, _: &Policy) -> Option<Arc<dyn Tool>> {
    None
}

/// The search runs on the provider's side, and not every provider has it.
pub(crate) fn web_search(config: &Config, model: &Arc<dyn Model>, lineup: &Lineup) -> Option<Arc<dyn Tool>> {
    let is_offered = !matches!(lineup.provider, Provider::Bedrock | Provider::OpenAi);
    is_offered.then(|| Arc::new(WebSearch::new(model.clone(), lineup.small_model(config))) as _)
}

pub(crate) fn structured_output(config: &Config) -> Result<Option<Arc<dyn Tool>>, SetupError> {
    config.options.json_schema.as_ref().map(|schema| answer_tool(config, schema)).transpose()
}

#[cfg(feature = "schema")]
fn answer_tool(config: &Config, schema: &str) -> Result<Arc<dyn Tool>, SetupError> {
    use crate::{config::Source, error::About};

    let source = Source::of_flag("--json-schema", schema, &config.root)?;
    if source.text.trim().is_empty() {
        return Err(SetupError::new(source.name, "the schema is empty"));
    }
    let tool = agent_tools::StructuredOutput::new(&source.parse()?).about(&source.name)?;
    Ok(Arc::new(tool))
}

#[cfg(not(feature = "schema"))]
fn answer_tool(_: &Config, _: &str) -> Result<Arc<dyn Tool>, SetupError> {
    Err(SetupError::missing_feature("schema"))
}
