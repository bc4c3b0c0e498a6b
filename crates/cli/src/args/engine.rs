//! The flags that become the runtime's options.

use std::{path::PathBuf, time::Duration};

use agent_core::{
    Id, Money, PermissionMode, ThinkingChoice,
    model::Rates,
    permission::split_rule_list,
    text::{parse_dollars, parse_duration},
};
use agent_runtime::{Options, Provider, Resume, SandboxMode, SetupError};
use clap::{Args, ValueEnum, value_parser};

use super::values;

#[derive(Args)]
pub(crate) struct EngineArgs {
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    limits: LimitArgs,
    #[command(flatten)]
    tools: ToolArgs,
    #[command(flatten)]
    context: ContextArgs,
    #[command(flatten)]
    session: SessionArgs,
    #[command(flatten)]
    setup: SetupArgs,
    #[command(flatten)]
    _ignored: super::ignored::IgnoredArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Model")]
struct ModelArgs {
    /// A model's id, or opus, sonnet, fable or haiku [default: opus]
    #[arg(long)]
    model: Option<String>,
    /// Models to try when the main model fails; PROVIDER:MODEL names one on another provider
    #[arg(long, value_name = "A,B")]
    fallback_model: Vec<String>,
    /// The provider that serves the model
    #[arg(long, value_parser = values::one_of::<Provider>(Provider::all().map(Provider::name)))]
    provider: Option<Provider>,
    /// The model's reasoning effort
    #[arg(long, value_name = "LEVEL", value_parser = ["auto", "low", "medium", "high", "xhigh", "max", "ultracode"])]
    effort: Option<String>,
    /// Whether the model thinks
    #[arg(long, value_name = "MODE")]
    thinking: Option<Thinking>,
    /// The most tokens that the model thinks for; 0 turns thinking off
    #[arg(long, value_name = "N")]
    max_thinking_tokens: Option<u64>,
    /// Whether the API shows the model's thinking
    #[arg(long, value_name = "MODE", value_parser = ["summarized", "omitted", "updates", "titles"])]
    thinking_display: Option<String>,
    /// Beta features to ask the API for
    #[arg(long, value_name = "A,B", num_args = 1..)]
    betas: Vec<String>,
    /// The context window in tokens, for a model that is not built in
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    context_window: Option<u64>,
    /// The model's prices in dollars per million tokens
    #[arg(long, value_name = "INPUT,OUTPUT", value_parser = values::price_pair)]
    model_price: Option<Rates>,
    /// PEM certificates to trust beside the system's
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Thinking {
    #[value(alias = "enabled")]
    Adaptive,
    Disabled,
}

#[derive(Args)]
#[command(next_help_heading = "Limits and checks")]
struct LimitArgs {
    /// The most model replies for each prompt
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    max_turns: Option<u32>,
    /// The most that this run spends
    #[arg(long, value_name = "DOLLARS", value_parser = parse_dollars)]
    max_budget_usd: Option<Money>,
    /// The longest that this run takes, such as 90s or 10m
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// An advisory token budget by which the model paces the task
    #[arg(long, value_name = "N")]
    task_budget: Option<u64>,
    /// Tell the model to continue until it has spent most of N output tokens
    #[arg(long, value_name = "N")]
    token_budget: Option<u64>,
    /// A JSON Schema that the answer must fit
    #[arg(long, value_name = "JSON")]
    json_schema: Option<String>,
    /// A command that must pass when the model stops; a failure goes back to the model. Repeatable
    #[arg(long, value_name = "COMMAND")]
    until: Vec<String>,
    /// The longest that each --until command runs [default: 30m]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    until_timeout: Option<Duration>,
    /// Files that the run must leave as they are, as a gitignore pattern such as tests. Repeatable
    #[arg(long, value_name = "PATH")]
    protect: Vec<String>,
    /// Start again from the same tree if --until fails: N attempts, or one for each model, such as haiku,sonnet
    #[arg(long, value_name = "N|MODELS")]
    attempts: Option<agent_core::attempts::Attempts>,
    /// Write the run's whole change to this file, for git apply
    #[arg(long, value_name = "FILE")]
    patch: Option<PathBuf>,
    /// Fail if any tool call was denied
    #[arg(long)]
    fail_on_denial: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Tools and permissions")]
struct ToolArgs {
    /// Rules that allow tool calls, such as Edit or 'Bash(git log *)'
    #[arg(long = "allowedTools", visible_alias = "allowed-tools", value_name = "RULE", num_args = 1..)]
    allowed_tools: Vec<String>,
    /// Rules that deny tool calls
    #[arg(long = "disallowedTools", visible_alias = "disallowed-tools", value_name = "RULE", num_args = 1..)]
    disallowed_tools: Vec<String>,
    /// The built-in tools to offer: names, default, or an empty value for none
    #[arg(long, value_name = "A,B", num_args = 1..)]
    tools: Option<Vec<String>>,
    /// default, acceptEdits, plan, dontAsk or bypassPermissions
    #[arg(long, value_name = "MODE", value_parser = values::permission_mode)]
    permission_mode: Option<PermissionMode>,
    /// Allow every tool call that no deny or ask rule matches
    #[arg(long)]
    dangerously_skip_permissions: bool,
    /// Let a host switch to bypassPermissions later
    #[arg(long)]
    allow_dangerously_skip_permissions: bool,
    /// The MCP tool that answers permission prompts, or stdio for the host
    #[arg(long, value_name = "TOOL")]
    permission_prompt_tool: Option<String>,
    /// Further working directories
    #[arg(long, value_name = "DIR", num_args = 1..)]
    add_dir: Vec<PathBuf>,
    /// Run commands in a sandbox that the kernel enforces
    #[arg(long, value_name = "MODE", value_parser = values::one_of::<SandboxMode>(["read-only", "workspace"]))]
    sandbox: Option<SandboxMode>,
    /// Let sandboxed commands use the network
    #[arg(long)]
    sandbox_network: bool,
    /// Let sandboxed commands reach this host, such as *.example.com or localhost:5432. Repeatable
    #[arg(long, value_name = "HOST[:PORT]")]
    sandbox_allow: Vec<String>,
    /// A command that prepares the workspace before the first request, with the whole network. Repeatable
    #[arg(long, value_name = "COMMAND")]
    setup: Vec<String>,
    /// In a sandbox, limit --setup to this host and those of --sandbox-allow. Repeatable
    #[arg(long, value_name = "HOST[:PORT]")]
    setup_allow: Vec<String>,
    /// Pass these secret variables on to commands, hooks and MCP servers
    #[arg(long, value_name = "NAME,NAME")]
    pass_env: Vec<String>,
    /// Leave the services that the model started running after the run, with their output in files
    #[arg(long)]
    keep_processes: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Context")]
struct ContextArgs {
    /// A system prompt in place of the built-in one
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    system_prompt: Option<String>,
    /// A file that holds a system prompt in place of the built-in one
    #[arg(long, value_name = "FILE")]
    system_prompt_file: Option<PathBuf>,
    /// Text to add to the system prompt
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    append_system_prompt: Option<String>,
    /// A file of text to add to the system prompt
    #[arg(long, value_name = "FILE")]
    append_system_prompt_file: Option<PathBuf>,
    /// Leave out the directory, the platform and the git snapshot
    #[arg(long)]
    no_system_context: bool,
    /// Leave out instruction files and the date
    #[arg(long)]
    no_user_context: bool,
    /// With full, history is compacted only when the context window fills, never to save money
    #[arg(long, value_name = "MODE", default_value = "auto")]
    context: ContextMode,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum ContextMode {
    Auto,
    Full,
}

#[derive(Args)]
#[command(next_help_heading = "Sessions")]
struct SessionArgs {
    /// Resume this directory's newest session
    #[arg(short = 'c', long = "continue", group = "earlier")]
    latest: bool,
    /// Resume the session with this id, name or path
    #[arg(short, long, value_name = "SESSION", group = "earlier")]
    resume: Option<String>,
    /// Resume the session of this name, or start it
    #[arg(long, value_name = "NAME", group = "earlier", conflicts_with_all = ["session_id", "name", "no_session_persistence"])]
    session: Option<String>,
    /// Resume a copy of the session, and leave the original as it is
    #[arg(long)]
    fork_session: bool,
    /// Resume a copy of the session that ends at this message
    #[arg(long, value_name = "UUID", requires = "earlier")]
    resume_session_at: Option<Id>,
    /// Fail if --resume-session-at would drop any prompt except this one
    #[arg(long, value_name = "UUID")]
    resume_drops_turn: Option<Id>,
    /// The new session's id
    #[arg(long, value_name = "UUID")]
    session_id: Option<Id>,
    /// Name the session
    #[arg(short, long, allow_hyphen_values = true)]
    name: Option<String>,
    /// Keep sessions in this directory
    #[arg(long, value_name = "DIR")]
    session_dir: Option<PathBuf>,
    /// Do not save the session
    #[arg(long)]
    no_session_persistence: bool,
    /// Record the model's replies in this file
    #[arg(long, value_name = "FILE", conflicts_with = "replay")]
    record: Option<PathBuf>,
    /// Take the model's replies from a recording, with no key; fail if the run diverges from it
    #[arg(long, value_name = "FILE")]
    replay: Option<PathBuf>,
    /// Also fail if a tool's output differs from the recorded run's
    #[arg(long, requires = "replay")]
    replay_exact: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Settings and extensions")]
struct SetupArgs {
    /// Let the checkout's files run code and grant permissions
    #[arg(long)]
    trust_project: bool,
    /// Discover nothing: use only what flags name
    #[arg(long)]
    bare: bool,
    /// Discover no instruction files, skills, agents, plugins, hooks or MCP servers
    #[arg(long)]
    safe_mode: bool,
    /// Settings that beat the user's and the project's
    #[arg(long, value_name = "FILE|JSON")]
    settings: Option<String>,
    /// Settings that beat flags too
    #[arg(long, value_name = "FILE|JSON")]
    managed_settings: Option<String>,
    /// Whose files to read: any of user, project and local [default: all]
    #[arg(long, value_name = "A,B")]
    setting_sources: Option<String>,
    /// MCP servers
    #[arg(long, value_name = "FILE|JSON", num_args = 1..)]
    mcp_config: Vec<String>,
    /// Use only the MCP servers of --mcp-config
    #[arg(long)]
    strict_mcp_config: bool,
    /// Subagents, by name
    #[arg(long, value_name = "JSON")]
    agents: Option<String>,
    /// Run the main conversation as this subagent
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// A directory of commands, skills and agents
    #[arg(long, value_name = "DIR")]
    plugin_dir: Vec<PathBuf>,
    /// Like --plugin-dir, but its MCP servers are not started
    #[arg(long, value_name = "DIR")]
    plugin_dir_no_mcp: Vec<PathBuf>,
    /// Offer no commands or skills from files
    #[arg(long)]
    disable_slash_commands: bool,
}

fn split_all(lists: &[String]) -> Vec<String> {
    lists.iter().flat_map(|list| split_rule_list(list)).collect()
}

impl EngineArgs {
    pub(crate) fn into_options(self) -> Result<Options, SetupError> {
        let mut options = Options::default();
        self.model.fill(&mut options);
        self.limits.fill(&mut options);
        self.tools.fill(&mut options);
        self.context.fill(&mut options);
        self.session.fill(&mut options);
        self.setup.fill(&mut options)?;
        Ok(options)
    }
}

impl ModelArgs {
    fn fill(self, options: &mut Options) {
        options.model = self.model;
        options.fallback_models = split_all(&self.fallback_model);
        options.provider = self.provider;
        // `auto` is no level, and leaves the choice to the settings and the model.
        options.effort = self.effort.and_then(|level| level.parse().ok());
        options.thinking = match (self.thinking, self.max_thinking_tokens) {
            (Some(Thinking::Disabled), _) => Some(ThinkingChoice::Off),
            (_, Some(tokens)) => Some(ThinkingChoice::from_budget(tokens)),
            (thinking, None) => thinking.map(|_| ThinkingChoice::Adaptive),
        };
        options.thinking_display = self.thinking_display;
        options.betas = split_all(&self.betas);
        options.context_window = self.context_window;
        options.model_price = self.model_price;
        options.ca_file = self.ca_file;
    }
}

impl LimitArgs {
    fn fill(self, options: &mut Options) {
        options.max_turns = self.max_turns;
        options.max_budget = self.max_budget_usd;
        options.timeout = self.timeout;
        options.task_budget = self.task_budget;
        options.token_budget = self.token_budget;
        options.json_schema = self.json_schema;
        options.until = self.until;
        options.protect = self.protect;
        options.until_timeout = self.until_timeout;
        options.attempts = self.attempts;
        options.patch = self.patch;
        options.fail_on_denial = self.fail_on_denial;
    }
}

impl ToolArgs {
    fn fill(self, options: &mut Options) {
        options.allowed_tools = split_all(&self.allowed_tools);
        options.disallowed_tools = split_all(&self.disallowed_tools);
        options.tools =
            self.tools.map(|lists| split_all(&lists)).filter(|names| names.iter().all(|name| name != "default"));
        let bypass = self.dangerously_skip_permissions.then_some(PermissionMode::BypassPermissions);
        options.permission_mode = bypass.or(self.permission_mode);
        options.allow_bypass = self.allow_dangerously_skip_permissions;
        options.permission_prompt_tool = self.permission_prompt_tool;
        options.add_dirs = self.add_dir;
        options.sandbox = self.sandbox;
        options.sandbox_network = self.sandbox_network;
        options.sandbox_allow = self.sandbox_allow;
        (options.setup, options.setup_allow) = (self.setup, self.setup_allow);
        options.pass_env = split_all(&self.pass_env);
        options.keep_processes = self.keep_processes;
    }
}

impl ContextArgs {
    fn fill(self, options: &mut Options) {
        options.system_prompt = self.system_prompt;
        options.system_prompt_file = self.system_prompt_file;
        options.append_system_prompt = self.append_system_prompt;
        options.append_system_prompt_file = self.append_system_prompt_file;
        options.no_system_context = self.no_system_context;
        options.no_user_context = self.no_user_context;
        options.full_context = self.context == ContextMode::Full;
    }
}

impl SessionArgs {
    fn fill(self, options: &mut Options) {
        let by_name = self.resume.map(Resume::Session).or(self.session.map(Resume::OrStart));
        options.resume = self.latest.then_some(Resume::Latest).or(by_name);
        options.fork_session = self.fork_session;
        options.resume_session_at = self.resume_session_at;
        options.resume_drops_turn = self.resume_drops_turn;
        options.session_id = self.session_id;
        options.name = self.name;
        options.session_dir = self.session_dir;
        options.no_session_persistence = self.no_session_persistence;
        options.record = self.record;
        options.replay = self.replay;
        options.replay_exact = self.replay_exact;
    }
}

impl SetupArgs {
    fn fill(self, options: &mut Options) -> Result<(), SetupError> {
        let sources = self.setting_sources.map(|list| split_rule_list(&list).iter().map(|name| name.parse()).collect());
        options.setting_sources = Option::<Result<_, _>>::transpose(sources)
            .map_err(|error| SetupError::caused_by("--setting-sources", error))?;
        options.trust_project = self.trust_project;
        options.bare = self.bare;
        options.safe_mode = self.safe_mode;
        options.settings = self.settings;
        options.managed_settings = self.managed_settings;
        options.mcp_configs = self.mcp_config;
        options.strict_mcp_config = self.strict_mcp_config;
        options.agents = self.agents;
        options.agent = self.agent;
        options.plugin_dirs = self.plugin_dir;
        options.plugin_dirs_without_mcp = self.plugin_dir_no_mcp;
        options.disable_slash_commands = self.disable_slash_commands;
        Ok(())
    }
}
