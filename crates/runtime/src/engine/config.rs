//! The settings of the query loop.

use std::{
    num::{NonZeroU32, NonZeroU64},
    path::PathBuf,
};

use agent_core::{Secrets, ThinkingChoice, subagent::AgentDefinition};
use agent_query_loop::Settings;

use crate::{
    SetupError,
    error::reject_if,
    memory::MemoryConfig,
    models::ModelConfig,
    sources::{EffortLevel, Sources},
};

const STRUCTURED_OUTPUT_TRIES: u32 = 5;
const SMALLEST_TASK_BUDGET: u64 = 20_000;

pub(crate) struct EngineConfig {
    /// The main conversation's settings. A subagent starts from its parent's.
    pub settings: Settings,
    /// The model that every subagent must use.
    pub subagent_model: Option<String>,
    /// The model that summarises each batch of tool calls, if that is on.
    pub summary_model: Option<String>,
    pub partial_events: bool,
    /// Whether skills and the prompts of MCP servers are offered.
    pub slash_commands: bool,
    pub root: PathBuf,
    pub home: Option<PathBuf>,
    pub memory: MemoryConfig,
    pub secrets: Secrets,
}

impl EngineConfig {
    pub(crate) fn resolve(
        sources: &Sources,
        main_agent: Option<&AgentDefinition>,
        models: &ModelConfig,
        memory: &MemoryConfig,
    ) -> Result<Self, SetupError> {
        Ok(Self {
            settings: loop_settings(sources, main_agent, &models.selection.model)?,
            subagent_model: sources.environment.get("CLAUDE_CODE_SUBAGENT_MODEL").map(str::to_owned),
            summary_model: sources.opted_in(|settings| settings.tool_use_summaries).then(|| models.small_model.clone()),
            partial_events: sources.options.partial_events,
            slash_commands: !sources.options.disable_slash_commands,
            root: sources.paths.root.clone(),
            home: sources.paths.home.clone(),
            memory: memory.clone(),
            secrets: sources.secrets.clone(),
        })
    }
}

fn loop_settings(sources: &Sources, main_agent: Option<&AgentDefinition>, model: &str) -> Result<Settings, SetupError> {
    let Sources { options, environment, .. } = sources;
    reject_if(options.max_turns == Some(0), "--max-turns", "it must be at least 1")?;
    let is_too_small = options.task_budget.is_some_and(|tokens| tokens < SMALLEST_TASK_BUDGET);
    reject_if(is_too_small, "--task-budget", format_args!("the API takes no less than {SMALLEST_TASK_BUDGET}"))?;

    let mut settings = Settings::default();
    settings.model = model.to_owned();
    settings.thinking = thinking(sources)?;
    settings.thinking_display.clone_from(&options.thinking_display);
    settings.effort = sources
        .pick()
        .flag(options.effort.map(Some))
        .agent(main_agent.and_then(|agent| agent.effort).map(Some))
        .variable(environment.parse::<EffortLevel>("CLAUDE_CODE_EFFORT_LEVEL")?.map(|level| level.0))
        .setting(|settings| Some(settings.effort_level?.0))
        .value()
        .flatten();
    settings.max_rounds = sources
        .pick()
        .flag(options.max_turns)
        .variable(environment.parse::<NonZeroU32>("CLAUDE_CODE_MAX_TURNS")?.map(Into::into))
        .default_value(main_agent.and_then(|agent| agent.max_turns))
        .value();
    settings.max_output_tokens = environment.parse::<NonZeroU64>("CLAUDE_CODE_MAX_OUTPUT_TOKENS")?.map(Into::into);
    settings.task_budget = options.task_budget;
    settings.token_budget = options.token_budget;
    settings.fail_on_denial = options.fail_on_denial;
    if options.json_schema.is_some() {
        let tries = environment.parse("MAX_STRUCTURED_OUTPUT_RETRIES")?;
        settings.structured_output_tries = Some(tries.unwrap_or(STRUCTURED_OUTPUT_TRIES));
    }
    Ok(settings)
}

fn thinking(sources: &Sources) -> Result<ThinkingChoice, SetupError> {
    let budget = sources.environment.parse("MAX_THINKING_TOKENS")?.map(ThinkingChoice::from_budget);
    let is_on = |choice: Option<ThinkingChoice>| choice.map(|choice| choice != ThinkingChoice::Off);
    // The setting only says whether the model thinks, so how much it thinks is a second choice.
    let enabled = sources
        .pick()
        .flag(is_on(sources.options.thinking))
        .variable(is_on(budget))
        .setting(|settings| settings.always_thinking_enabled);
    let amount = sources.pick().flag(sources.options.thinking).variable(budget).value();
    Ok(match enabled.value() {
        Some(false) => ThinkingChoice::Off,
        _ => amount.filter(|amount| *amount != ThinkingChoice::Off).unwrap_or_default(),
    })
}
