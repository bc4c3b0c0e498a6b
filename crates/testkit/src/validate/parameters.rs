use agent_core::{Effort, ModelFacts, model::ThinkingMode};
use serde_json::Value;

use super::Envelope;
use crate::{
    Rejection, cache,
    generation::Generation,
    prompt::{Prompt, blocks, is_thinking, string},
    rejection::require,
};

const MAX_MARKERS: usize = 4;
const MAX_MESSAGES: usize = 100_000;
const MIN_THINKING_BUDGET: u64 = 1024;
const MIN_TASK_BUDGET: u64 = 20_000;
const SAMPLING_FIELDS: [&str; 3] = ["temperature", "top_p", "top_k"];

const PLAIN_FIELDS: &[&str] = &[
    "model",
    "messages",
    "max_tokens",
    "system",
    "stream",
    "stop_sequences",
    "metadata",
    "tools",
    "tool_choice",
    "thinking",
    "thinking.type",
    "thinking.budget_tokens",
    "thinking.display",
    "output_config",
    "output_config.effort",
    "output_config.format",
    "cache_control",
    "service_tier",
    "inference_geo",
    "container",
    "diagnostics",
];

/// Each field with a beta that permits it.
const BETA_FIELDS: &[(&str, &str)] = &[
    ("thinking.block_binding", "thinking-binding-controls-2026-08-01"),
    ("compaction", "compact-2026-09-04"),
    ("context_management", "compact-2026-01-12"),
    ("context_management", "context-management-2025-06-27"),
    ("output_config.task_budget", "task-budgets-2026-03-13"),
    ("speed", "fast-mode-2026-02-01"),
    ("fallbacks", "server-side-fallback-2026-07-01"),
    ("fallback_credit_token", "fallback-credit-2026-07-01"),
    ("resumption", "resumption-2026-10-08"),
    ("server_timeout_minutes", "resumption-2026-10-08"),
    ("thread", "message-threads-2026-08-12"),
];

/// What holds on every model.
pub(super) fn check_fields(body: &Value, envelope: &Envelope) -> Result<(), Rejection> {
    require!(body["model"].is_string(), "model: Field required");
    require!(body["max_tokens"].is_u64(), "max_tokens: Field required");
    require!(body["messages"].is_array(), "messages: Field required");
    let count = blocks(&body["messages"]).len();
    require!(count > 0, "messages: at least one message is required");
    require!(count <= MAX_MESSAGES, "messages: at most {MAX_MESSAGES} messages are allowed");

    let has_beta = |beta: &str| envelope.betas.iter().any(|sent| sent == beta);
    for (prefix, object) in [("", body), ("thinking.", &body["thinking"]), ("output_config.", &body["output_config"])] {
        for (key, _) in object.as_object().into_iter().flatten() {
            let path = format!("{prefix}{key}");
            let permitted = PLAIN_FIELDS.contains(&path.as_str())
                || (SAMPLING_FIELDS.contains(&path.as_str()) && envelope.version != "2026-10-21")
                || BETA_FIELDS.iter().any(|&(field, beta)| field == path && has_beta(beta));
            require!(permitted, "{path}: Extra inputs are not permitted");
        }
    }
    let display_permitted = match body["thinking"]["display"].as_str() {
        None | Some("summarized" | "omitted") => true,
        Some("updates") => has_beta("thinking-display-updates-2026-08-18"),
        Some("titles") => has_beta("thinking-display-titles-2026-12-01"),
        Some(_) => false,
    };
    require!(display_permitted, "thinking.display: Input should be 'summarized' or 'omitted'");
    require!(
        body["output_config"]["task_budget"]["total"].as_u64().is_none_or(|total| total >= MIN_TASK_BUDGET),
        "output_config.task_budget.total: Input should be greater than or equal to {MIN_TASK_BUDGET}"
    );
    require!(
        body["max_tokens"] != 0 || (body["stream"] != true && body["thinking"]["type"] != "enabled"),
        "max_tokens: 0 cannot be used with `stream` or a budget for thinking"
    );
    check_thinking_fields(body)
}

fn check_thinking_fields(body: &Value) -> Result<(), Rejection> {
    let thinking = &body["thinking"];
    let mode = string(&thinking["type"]);
    let permits = |key: &str| match mode {
        "enabled" => true,
        "adaptive" => key != "budget_tokens",
        _ => key == "type",
    };
    for (key, _) in thinking.as_object().into_iter().flatten() {
        require!(permits(key), "thinking.{mode}.{key}: Extra inputs are not permitted");
    }
    if mode == "enabled" {
        let budget = thinking["budget_tokens"].as_u64();
        require!(
            budget >= Some(MIN_THINKING_BUDGET),
            "thinking.enabled.budget_tokens: Input should be greater than or equal to {MIN_THINKING_BUDGET}"
        );
        require!(budget < body["max_tokens"].as_u64(), "`max_tokens` must be greater than `thinking.budget_tokens`");
    }
    Ok(())
}

/// What depends on the model.
pub(super) fn check_for_model(body: &Value, facts: &ModelFacts) -> Result<(), Rejection> {
    let (max_tokens, limit) = (body["max_tokens"].as_u64().unwrap_or(0), facts.max_output);
    require!(
        max_tokens <= limit,
        "max_tokens: {max_tokens} > {limit}, which is the maximum allowed number of output tokens for {}",
        facts.id
    );

    let name = &body["thinking"]["type"];
    let mode = serde_json::from_value::<ThinkingMode>(name.clone()).ok();
    if !body["thinking"].is_null() && !mode.is_some_and(|mode| facts.thinking_modes.contains(&mode)) {
        let message = match string(name) {
            "adaptive" => "adaptive thinking is not supported on this model".to_owned(),
            name => format!("\"thinking.type.{name}\" is not supported for this model"),
        };
        return Err(Rejection::new(400, message));
    }

    let name = &body["output_config"]["effort"];
    let effort = string(name).parse::<Effort>().ok();
    require!(
        name.is_null() || effort.is_some_and(|effort| facts.effort_levels.contains(&effort)),
        "output_config.effort: {name} is not supported for this model"
    );
    if let (Some(ThinkingMode::Disabled | ThinkingMode::BetweenTools), Some(highest)) =
        (mode, facts.max_effort_without_thinking)
    {
        require!(
            effort.or(facts.default_effort) <= Some(highest),
            "output_config.effort: thinking cannot be turned off above effort `{highest}` on this model"
        );
    }

    let forced = matches!(string(&body["tool_choice"]["type"]), "tool" | "any");
    require!(
        !forced || (Generation::of(facts).accepts_forced_tool() && mode != Some(ThinkingMode::Enabled)),
        "tool_choice: type \"tool\" and \"any\" are not supported for this model"
    );
    Ok(())
}

pub(super) fn check_markers(prompt: &Prompt<'_>) -> Result<(), Rejection> {
    let markers = cache::markers(prompt);
    require!(
        markers.len() <= MAX_MARKERS,
        "A maximum of {MAX_MARKERS} blocks with cache_control may be provided. Found {}.",
        markers.len()
    );
    require!(
        markers.is_sorted_by(|earlier, later| earlier.1 >= later.1),
        "a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block"
    );
    for part in markers.iter().map(|&(index, _)| &prompt.parts[index]) {
        require!(!is_thinking(part.block), "{}.thinking.cache_control: Extra inputs are not permitted", part.place);
    }
    Ok(())
}
