use std::{path::PathBuf, time::Duration};

use agent_core::{Effort, Id, Money, PermissionMode, ThinkingChoice, model::Rates};
use agent_process::SandboxMode;
use serde::Deserialize;

/// What a caller chooses. Each field stands for the flag of the same name, and beats variables and settings files.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The model, by id or family name.
    pub model: Option<String>,
    /// Models to move to when it fails. `provider:model` names one on another provider.
    pub fallback_models: Vec<String>,
    /// Who serves the model.
    pub provider: Option<Provider>,
    /// The model's window, in place of the table's.
    pub context_window: Option<u64>,
    /// Its prices, in place of the table's.
    pub model_price: Option<Rates>,
    /// How hard it works.
    pub effort: Option<Effort>,
    /// How much it thinks.
    pub thinking: Option<ThinkingChoice>,
    /// The API's `thinking.display`.
    pub thinking_display: Option<String>,
    /// Beta features to ask the API for.
    pub betas: Vec<String>,
    /// Certificates to trust beside the system's.
    pub ca_file: Option<PathBuf>,

    /// A system prompt in place of ours. It follows the file's text.
    pub system_prompt: Option<String>,
    /// A file that holds one.
    pub system_prompt_file: Option<PathBuf>,
    /// Text to add to the system prompt. It follows the file's text.
    pub append_system_prompt: Option<String>,
    /// A file that holds such text.
    pub append_system_prompt_file: Option<PathBuf>,
    /// Leaves out the folder, the platform and the git snapshot.
    pub no_system_context: bool,
    /// Leaves out instruction files and the date.
    pub no_user_context: bool,
    /// Never shrinks history merely to save money.
    pub full_context: bool,

    /// The built-in tools to offer; all if `None`.
    pub tools: Option<Vec<String>>,
    /// Rules that allow calls.
    pub allowed_tools: Vec<String>,
    /// Rules that deny calls.
    pub disallowed_tools: Vec<String>,
    /// What happens to a call that no rule matches.
    pub permission_mode: Option<PermissionMode>,
    /// Lets a host switch to bypassing permissions later.
    pub allow_bypass: bool,
    /// The MCP tool that is asked about calls.
    pub permission_prompt_tool: Option<String>,
    /// Further working folders.
    pub add_dirs: Vec<PathBuf>,
    /// Fails a turn in which a call was denied.
    pub fail_on_denial: bool,
    /// Confines commands and file tools.
    pub sandbox: Option<SandboxMode>,
    /// Lets confined commands use the network.
    pub sandbox_network: bool,
    /// Credentials of the engine's own that children get all the same.
    pub pass_env: Vec<String>,

    /// Settings, as a file's path or as JSON.
    pub settings: Option<String>,
    /// Settings that beat all others, likewise.
    pub managed_settings: Option<String>,
    /// Whose files are read; everybody's if `None`.
    pub setting_sources: Option<Vec<SettingSource>>,
    /// Lets the checkout's files run code and grant permissions.
    pub trust_project: bool,
    /// Discovers nothing.
    pub bare: bool,
    /// MCP servers, each as a file's path or as JSON.
    pub mcp_configs: Vec<String>,
    /// Uses no MCP servers but those.
    pub strict_mcp_config: bool,
    /// Subagents, as JSON.
    pub agents: Option<String>,
    /// The subagent definition that the main conversation takes on.
    pub agent: Option<String>,
    /// Folders of commands, skills and agents.
    pub plugin_dirs: Vec<PathBuf>,
    /// More of them, whose MCP servers are not started.
    pub plugin_dirs_without_mcp: Vec<PathBuf>,
    /// The skills that the model may use; all if `None`.
    pub skills: Option<Vec<String>>,
    /// Offers no commands or skills from files.
    pub disable_slash_commands: bool,

    /// The session to go on from.
    pub resume: Option<Resume>,
    /// Goes on in a copy of it.
    pub fork_session: bool,
    /// Goes on from this message of it, in a copy.
    pub resume_session_at: Option<Id>,
    /// The only prompt that going on from there may drop.
    pub resume_drops_turn: Option<Id>,
    /// The new session's id.
    pub session_id: Option<Id>,
    /// The session's name.
    pub name: Option<String>,
    /// Where sessions are kept.
    pub session_dir: Option<PathBuf>,
    /// Stores nothing.
    pub no_session_persistence: bool,

    /// The most rounds in a turn.
    pub max_turns: Option<u32>,
    /// The most that this agent spends.
    pub max_budget: Option<Money>,
    /// The longest that it runs.
    pub timeout: Option<Duration>,
    /// The API's advisory budget, in tokens.
    pub task_budget: Option<u64>,
    /// Output tokens that the model is urged to spend.
    pub token_budget: Option<u64>,
    /// Shell commands that must pass when the model stops.
    pub until: Vec<String>,
    /// The longest that each of them runs.
    pub until_timeout: Option<Duration>,
    /// Gitignore patterns for the files that must be as they were found when the model stops.
    pub protect: Vec<String>,
    /// Writes the conversation's whole change to this file, for `git apply`.
    pub patch: Option<PathBuf>,
    /// Files and folders that the caller writes during the run, such as its log, and that are no part of that change.
    pub own_files: Vec<PathBuf>,
    /// A JSON Schema that each turn's answer must fit.
    pub json_schema: Option<String>,
    /// Writes every reply of the model to this file.
    pub record: Option<PathBuf>,
    /// Takes the replies from such a file, and asks no model.
    pub replay: Option<PathBuf>,
    /// Has the replay compare what each call gave, too.
    pub replay_exact: bool,
    /// When the agent closes, gives its last result to the GitHub Actions step that the variables name, if they do.
    pub github_step: bool,
    /// Says that a host holds the conversation. The model can then tell it of a problem, and is not offered `GiveUp`.
    pub hosted: bool,
    /// Has a small model suggest a next prompt after each turn.
    pub prompt_suggestions: bool,
    /// Reports the model's stream event by event.
    pub partial_events: bool,
}

/// Which stored session a run goes on from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Resume {
    /// The newest of this folder.
    Latest,
    /// The one with this id, name or path.
    Session(String),
    /// The one with this name, or a new one if there is none.
    OrStart(String),
}

/// Whose files are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum SettingSource {
    /// The user's, in the configuration folder.
    User,
    /// The checkout's shared ones.
    Project,
    /// The checkout's personal ones.
    Local,
}

/// Who serves a model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Provider {
    /// Anthropic's API, or a server that speaks it.
    #[default]
    Anthropic,
    /// Amazon Bedrock.
    Bedrock,
    /// Google Vertex AI.
    Vertex,
    /// Microsoft Foundry.
    Foundry,
    /// A server that speaks OpenAI's chat completions.
    OpenAi,
}

macro_rules! from_str_by_name {
    ($($kind:ty),*) => {$(
        impl std::str::FromStr for $kind {
            type Err = agent_core::text::UnknownName;

            fn from_str(name: &str) -> Result<Self, Self::Err> {
                agent_core::text::from_name(name)
            }
        }
    )*};
}
from_str_by_name!(SettingSource, Provider);
