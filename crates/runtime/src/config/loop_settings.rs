//! The model's name and parameters, and the loop's limits.

use agent_core::{ThinkingChoice, model::DEFAULT_MODEL, subagent::AgentDefinition};
use agent_query_loop::Settings;

use super::{Config, settings_file::OneOrMany};
use crate::{SetupError, models::Limits};

const STRUCTURED_OUTPUT_TRIES: u32 = 5;
const SMALLEST_TASK_BUDGET: u64 = 20_000;

impl Config {
    /// The model that was chosen, and by what. `persona` is the definition that the main conversation takes on.
    pub(crate) fn chosen_model<'a>(&'a self, persona: Option<&'a AgentDefinition>) -> Option<(&'a str, &'a str)> {
        let choices = [
            (self.managed(|settings| settings.model.as_deref()), "managed settings"),
            (self.options.model.as_deref(), "--model"),
            (persona.and_then(|agent| agent.model.as_deref()).filter(|model| *model != "inherit"), "--agent"),
            (self.environment.get("ANTHROPIC_MODEL"), "ANTHROPIC_MODEL"),
            (self.setting(|settings| settings.model.as_deref()), "settings"),
        ];
        let chosen = choices.into_iter().find_map(|(name, source)| Some((plain_model_name(name?), source)));
        chosen.or_else(|| Some((Limits::in_place_of_default(self)?, "availableModels")))
    }

    pub(crate) fn fallback_models(&self) -> Vec<String> {
        let chosen = (self.managed(|settings| settings.fallback_model.as_ref()).map(OneOrMany::to_list))
            .or(Some(self.options.fallback_models.clone()).filter(|list| !list.is_empty()))
            .or(self.setting(|settings| settings.fallback_model.as_ref()).map(OneOrMany::to_list));
        chosen.iter().flatten().map(|name| plain_model_name(name).to_owned()).collect()
    }

    pub(crate) fn loop_settings(&self, persona: Option<&AgentDefinition>) -> Result<Settings, SetupError> {
        let (options, environment) = (&self.options, &self.environment);
        if options.task_budget.is_some_and(|tokens| tokens < SMALLEST_TASK_BUDGET) {
            return Err(SetupError::new("--task-budget", format!("the API takes no less than {SMALLEST_TASK_BUDGET}")));
        }
        let mut settings = Settings::default();
        settings.model = self.chosen_model(persona).map_or(DEFAULT_MODEL, |(name, _)| name).to_owned();
        settings.thinking = self.thinking()?;
        settings.thinking_display.clone_from(&options.thinking_display);
        settings.effort = (self.managed(|settings| settings.effort_level))
            .or(options.effort)
            .or(persona.and_then(|agent| agent.effort))
            .or(environment.parse("CLAUDE_CODE_EFFORT_LEVEL")?)
            .or(self.setting(|settings| settings.effort_level));
        settings.max_output_tokens =
            environment.parse::<std::num::NonZeroU64>("CLAUDE_CODE_MAX_OUTPUT_TOKENS")?.map(Into::into);
        settings.max_rounds = (options.max_turns)
            .or(environment.parse::<std::num::NonZeroU32>("CLAUDE_CODE_MAX_TURNS")?.map(Into::into))
            .or(persona.and_then(|agent| agent.max_turns));
        settings.task_budget = options.task_budget;
        settings.token_budget = options.token_budget;
        settings.fail_on_denial = options.fail_on_denial;
        if options.json_schema.is_some() {
            let tries = environment.parse("MAX_STRUCTURED_OUTPUT_RETRIES")?;
            settings.structured_output_tries = Some(tries.unwrap_or(STRUCTURED_OUTPUT_TRIES));
        }
        Ok(settings)
    }

    fn thinking(&self) -> Result<ThinkingChoice, SetupError> {
        let budget = self.environment.parse("MAX_THINKING_TOKENS")?.map(ThinkingChoice::from_budget);
        let turned_off = self.setting(|settings| settings.always_thinking_enabled) == Some(false);
        let chosen = self.options.thinking.or(budget).or(turned_off.then_some(ThinkingChoice::Off));
        Ok(match self.managed(|settings| settings.always_thinking_enabled) {
            Some(false) => ThinkingChoice::Off,
            Some(true) => chosen.filter(|chosen| *chosen != ThinkingChoice::Off).unwrap_or_default(),
            None => chosen.unwrap_or_default(),
        })
    }
}

/// Existing settings write `default`, and `[1m]` for a window that now needs no asking.
fn plain_model_name(name: &str) -> &str {
    match name.trim().trim_end_matches("[1m]") {
        "" | "default" => DEFAULT_MODEL,
        name => name,
    }
}
