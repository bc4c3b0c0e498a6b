//! What a caller chooses: the command line as a struct.

use std::{fmt::Debug, path::PathBuf, str::FromStr, time::Duration};

use agent_core::{
    Effort, Id, Money, PermissionMode, ThinkingChoice,
    attempts::Attempts,
    model::Rates,
    text::{UnknownName, from_name},
};
use agent_process::SandboxMode;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::provider::Provider;

/// What a caller chooses. Most fields stand for a flag of a similar name, and beat variables and settings files.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The model, by id or family name.
    pub model: Option<String>,
    /// The models to try when the main model fails. `provider:model` names one on another provider.
    pub fallback_models: Vec<String>,
    /// The provider that serves the model.
    pub provider: Option<Provider>,
    /// The model's context window in tokens, in place of the catalog's.
    pub context_window: Option<u64>,
    /// The model's prices, in place of the catalog's.
    pub model_price: Option<Rates>,
    /// The model's reasoning effort.
    pub effort: Option<Effort>,
    /// How much the model thinks.
    pub thinking: Option<ThinkingChoice>,
    /// The API's `thinking.display`.
    pub thinking_display: Option<String>,
    /// Beta features to ask the API for.
    pub betas: Vec<String>,
    /// A file of certificates to trust beside the system's.
    pub ca_file: Option<PathBuf>,

    /// A system prompt in place of the built-in one. It follows the text of `system_prompt_file`.
    pub system_prompt: Option<String>,
    /// A file that holds a system prompt in place of the built-in one.
    pub system_prompt_file: Option<PathBuf>,
    /// Text to add to the system prompt. It follows the text of `append_system_prompt_file`.
    pub append_system_prompt: Option<String>,
    /// A file of text to add to the system prompt.
    pub append_system_prompt_file: Option<PathBuf>,
    /// Leaves the working folder, the platform and the git snapshot out of the context.
    pub no_system_context: bool,
    /// Leaves instruction files and the date out of the context.
    pub no_user_context: bool,
    /// Compacts history only when the context window fills, never to save money.
    pub full_context: bool,

    /// The built-in tools to offer; all if `None`.
    pub tools: Option<Vec<String>>,
    /// Rules that allow tool calls.
    pub allowed_tools: Vec<String>,
    /// Rules that deny tool calls.
    pub disallowed_tools: Vec<String>,
    /// What happens to a tool call that no rule matches.
    pub permission_mode: Option<PermissionMode>,
    /// Lets a host switch to bypassing permissions later.
    pub allow_bypass: bool,
    /// The MCP tool that answers permission prompts.
    pub permission_prompt_tool: Option<String>,
    /// Further working folders.
    pub add_dirs: Vec<PathBuf>,
    /// Fails a turn in which a tool call was denied.
    pub fail_on_denial: bool,
    /// Confines commands and file tools.
    pub sandbox: Option<SandboxMode>,
    /// Lets sandboxed commands use the network.
    pub sandbox_network: bool,
    /// The hosts that sandboxed commands may reach, each as `HOST[:PORT]`.
    pub sandbox_allow: Vec<String>,
    /// Shell commands that prepare the workspace, before the first request and before the change is tracked.
    pub setup: Vec<String>,
    /// In a sandbox, limits the `setup` commands to these hosts and those of `sandbox_allow`.
    pub setup_allow: Vec<String>,
    /// Secret variables to pass to child processes that would not get them otherwise.
    pub pass_env: Vec<String>,
    /// Lets the processes that the model's commands started outlive the run.
    pub keep_processes: bool,

    /// Settings, as a file's path or as JSON.
    pub settings: Option<String>,
    /// Settings that also beat the other options, as a file's path or as JSON.
    pub managed_settings: Option<String>,
    /// The sources whose files are discovered; all if `None`.
    pub setting_sources: Option<Vec<SettingSource>>,
    /// Lets the checkout's files run code and grant permissions.
    pub trust_project: bool,
    /// Discovers no settings, instruction files, skills, agents or MCP servers.
    pub bare: bool,
    /// Discovers no instruction files, skills, agents, plugins, hooks or MCP servers. Other settings apply.
    pub safe_mode: bool,
    /// MCP servers, each as a file's path or as JSON.
    pub mcp_configs: Vec<String>,
    /// Uses only the MCP servers of `mcp_configs`.
    pub strict_mcp_config: bool,
    /// Subagent definitions, as a file's path or as JSON.
    pub agents: Option<String>,
    /// The name of the agent definition that the main conversation runs as.
    pub agent: Option<String>,
    /// Plugins: folders of commands, skills and agents.
    pub plugin_dirs: Vec<PathBuf>,
    /// Plugins whose MCP servers are not started.
    pub plugin_dirs_without_mcp: Vec<PathBuf>,
    /// The skills that the model may use; all if `None`.
    pub skills: Option<Vec<String>>,
    /// Offers no commands or skills from files.
    pub disable_slash_commands: bool,

    /// The session to resume.
    pub resume: Option<Resume>,
    /// Resumes a copy of the session, and leaves the original as it is.
    pub fork_session: bool,
    /// Resumes a copy of the session that ends at this message.
    pub resume_session_at: Option<Id>,
    /// The only prompt that `resume_session_at` may drop.
    pub resume_drops_turn: Option<Id>,
    /// The new session's id.
    pub session_id: Option<Id>,
    /// The session's name.
    pub name: Option<String>,
    /// The folder in which sessions are kept.
    pub session_dir: Option<PathBuf>,
    /// Does not save the session.
    pub no_session_persistence: bool,

    /// The most model calls in a turn.
    pub max_turns: Option<u32>,
    /// The most that the agent spends.
    pub max_budget: Option<Money>,
    /// The longest that the agent runs.
    pub timeout: Option<Duration>,
    /// The API's advisory budget, in tokens.
    pub task_budget: Option<u64>,
    /// Output tokens that the model is urged to spend.
    pub token_budget: Option<u64>,
    /// Shell commands that must pass when the model stops.
    pub until: Vec<String>,
    /// The longest that each `until` command runs.
    pub until_timeout: Option<Duration>,
    /// Gitignore patterns for the files that must be unchanged when the model stops.
    pub protect: Vec<String>,
    /// The attempts that the task may take, each from the same tree. Models among them beat `model`. It needs `until`.
    pub attempts: Option<Attempts>,
    /// Writes the conversation's whole change to this file, for `git apply`.
    pub patch: Option<PathBuf>,
    /// Tracks the change to the working tree for results and reports, even if no other option needs that.
    pub track_changes: bool,
    /// Files and folders that the caller writes during the run, such as its log. They are left out of the change.
    pub own_files: Vec<PathBuf>,
    /// A JSON Schema that each turn's answer must fit, as a file's path or as JSON.
    pub json_schema: Option<String>,
    /// Records every reply of the model in this file.
    pub record: Option<PathBuf>,
    /// Takes the model's replies from this recording, and calls no provider.
    pub replay: Option<PathBuf>,
    /// Also fails a replay in which a tool's output differs from the recording.
    pub replay_exact: bool,
    /// Says that a host drives the conversation. The model can tell the host of a problem, so it is not offered `GiveUp`.
    pub hosted: bool,
    /// Has a small model suggest a next prompt after each turn.
    pub prompt_suggestions: bool,
    /// Reports the model's stream event by event.
    pub partial_events: bool,
}

/// Which stored session a run resumes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Resume {
    /// The newest session of the working folder.
    Latest,
    /// The session with this id, name or path.
    Session(String),
    /// The session with this name, or a new one if there is none.
    OrStart(String),
}

/// A source of settings and project files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum SettingSource {
    /// The user's files, in the configuration folder.
    User,
    /// The checkout's shared files.
    Project,
    /// The checkout's personal, uncommitted files.
    Local,
}

impl FromStr for SettingSource {
    type Err = UnknownName;

    fn from_str(name: &str) -> Result<Self, UnknownName> {
        from_name(name)
    }
}

/// An option as a batch sees it: a path to make absolute, a value that decides a task's outcome, or both.
#[derive(Debug)]
pub enum Input<'a> {
    /// A value that decides the outcome, and differs from the default.
    Choice(Value),
    /// A file whose content decides the outcome.
    File(&'a mut PathBuf),
    /// JSON that decides the outcome, or the path of a file that holds it.
    FileOrJson(&'a mut String),
    /// A folder whose path decides the outcome.
    Folder(&'a mut PathBuf),
    /// A path that does not decide the outcome.
    OtherPath(&'a mut PathBuf),
}

impl Options {
    /// Every path that a run reads and every choice that decides its outcome, each with the name of its field.
    /// Limits, prices, and where and how a run is reported are left out.
    ///
    /// Batch folders store a hash of these names and values, so a renamed field would start their tasks over.
    pub fn inputs(&mut self) -> Vec<(&'static str, Input<'_>)> {
        let mut inputs = Vec::new();
        // The pattern has no `..`, so a new option does not compile until it is in one of the lists.
        macro_rules! classify {
            ($([$($field:ident),*] => $convert:expr,)* left out: [$($other:ident),*],) => {
                let Self { $($($field,)*)* $($other: _,)* } = self;
                $($(inputs.extend($convert($field).into_iter().map(|input| (stringify!($field), input)));)*)*
            };
        }
        classify! {
            [
                model, fallback_models, context_window, betas, system_prompt, append_system_prompt, no_system_context,
                no_user_context, full_context, allowed_tools, disallowed_tools, permission_prompt_tool, fail_on_denial,
                sandbox_network, pass_env, trust_project, bare, strict_mcp_config, agent, disable_slash_commands,
                task_budget, token_budget, until, protect, hosted, tools, skills, safe_mode
            ] => choice,
            [sandbox_allow, setup, setup_allow] => choice,
            [provider, effort, thinking, permission_mode, sandbox, setting_sources] => named_choice,
            [attempts] => choice,
            [system_prompt_file, append_system_prompt_file] => each(Input::File),
            [settings, managed_settings, agents, json_schema, mcp_configs] => each(Input::FileOrJson),
            [add_dirs, plugin_dirs, plugin_dirs_without_mcp] => each(Input::Folder),
            [ca_file] => each(Input::OtherPath),
            left out: [
                model_price, thinking_display, allow_bypass, resume, fork_session, resume_session_at,
                resume_drops_turn, session_id, name, session_dir, no_session_persistence, max_turns, max_budget,
                timeout, until_timeout, patch, own_files, record, replay, replay_exact, track_changes,
                prompt_suggestions, partial_events, keep_processes
            ],
        }
        inputs
    }

    /// The MCP tool that answers permission prompts. `stdio` names the host, which comes as the caller's approver.
    pub(crate) fn permission_tool(&self) -> Option<&str> {
        self.permission_prompt_tool.as_deref().filter(|tool| *tool != "stdio")
    }
}

fn choice<T: Default + PartialEq + serde::Serialize>(value: &T) -> Option<Input<'static>> {
    (*value != T::default()).then(|| Input::Choice(json!(value)))
}

fn named_choice(value: &Option<impl Debug>) -> Option<Input<'static>> {
    value.as_ref().map(|value| Input::Choice(format!("{value:?}").into()))
}

fn each<'a, T: 'a, Values: IntoIterator<Item = &'a mut T>>(
    kind: fn(&'a mut T) -> Input<'a>,
) -> impl Fn(Values) -> Vec<Input<'a>> {
    move |values| values.into_iter().map(kind).collect()
}
