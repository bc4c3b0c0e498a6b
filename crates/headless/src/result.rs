//! The message that ends each turn.

use agent_core::{
    End, Id, Money, TurnResult, attempts::AttemptResult, cost::ModelTotals, permission::Denial, turn::CheckRun,
};
use serde_json::Value;

use crate::{
    line::millis,
    protocol::{ApiUsage, AttemptOutcome, CheckResult, ModelUsage, PermissionDenial, ResultMessage},
    system::listed_name,
};

/// The turn's structured output as JSON if it has any, and otherwise its text.
pub(crate) fn final_text(result: &TurnResult) -> String {
    result.structured_output.as_ref().map_or_else(|| result.text.clone(), Value::to_string)
}

pub(crate) fn error_text(result: &TurnResult) -> String {
    match (&result.error, &result.end) {
        (Some(error), _) => error.clone(),
        (None, End::ApiError(error)) => error.to_string(),
        (None, end) => end.name().to_owned(),
    }
}

pub(crate) fn result(turn: &TurnResult) -> ResultMessage {
    let (result, api_error_status, errors) = match &turn.end {
        End::Completed => (Some(final_text(turn)), None, Vec::new()),
        End::ApiError(error) => (Some(error_text(turn)), Some(error.status), Vec::new()),
        _ => (None, None, vec![error_text(turn)]),
    };
    ResultMessage {
        subtype: subtype(&turn.end).into(),
        is_error: !turn.is_success(),
        terminal_reason: turn.end.name().into(),
        result,
        api_error_status,
        errors,
        last_text: (!turn.is_success()).then(|| turn.text.clone()),
        structured_output: turn.structured_output.clone(),
        stop_reason: turn.stop_reason.clone(),
        duration_ms: millis(turn.duration),
        duration_api_ms: millis(turn.api_time),
        num_turns: turn.rounds,
        total_cost_usd: turn.cost.total().map(Money::dollars),
        cost_estimated: turn.cost.is_estimate(),
        usage: ApiUsage(turn.tokens),
        model_usage: turn.cost.models.iter().map(|(model, totals)| (model.clone(), model_usage(totals))).collect(),
        permission_denials: turn.denials.iter().map(denial).collect(),
        refused_hosts: (turn.refused_hosts.iter())
            .map(|host| crate::protocol::RefusedHost { host: host.clone(), flag: format!("--sandbox-allow {host}") })
            .collect(),
        files_changed: turn.files_changed.iter().map(|path| path.display().to_string()).collect(),
        checks: turn.checks.iter().map(check).collect(),
        attempts: turn.attempts.iter().map(attempt).collect(),
        user_message_uuid: turn.prompt_ids.last().map(Id::to_string),
        user_message_uuids: turn.prompt_ids.iter().map(Id::to_string).collect(),
        origin: None,
    }
}

fn subtype(end: &End) -> &'static str {
    match end {
        // Hosts expect an API failure under this subtype, told apart by `is_error`.
        End::Completed | End::ApiError(_) => "success",
        End::MaxRounds => "error_max_turns",
        End::BudgetExhausted => "error_max_budget_usd",
        End::StructuredOutputExhausted => "error_max_structured_output_retries",
        _ => "error_during_execution",
    }
}

fn model_usage(totals: &ModelTotals) -> ModelUsage {
    ModelUsage {
        input_tokens: totals.tokens.input,
        output_tokens: totals.tokens.output,
        cache_read_input_tokens: totals.tokens.cache_read,
        cache_creation_input_tokens: totals.tokens.cache_write(),
        web_search_requests: totals.tokens.web_searches,
        cost_usd: totals.cost.map(Money::dollars),
        context_window: totals.context_window,
        max_output_tokens: totals.max_output,
    }
}

pub(crate) fn check(run: &CheckRun) -> CheckResult {
    let (command, duration_ms) = (run.command.clone(), millis(run.duration));
    CheckResult { command, passed: run.passed(), exit_code: run.exit_code, duration_ms }
}

fn attempt(attempt: &AttemptResult) -> AttemptOutcome {
    let AttemptResult { model, reason, error, cost, patch, .. } = attempt.clone();
    AttemptOutcome { model, terminal_reason: reason, error, cost_usd: cost.map(Money::dollars), patch }
}

fn denial(denial: &Denial) -> PermissionDenial {
    let Denial { call, reason, allow_rules, .. } = denial.clone();
    let tool_name = listed_name(&call.name);
    PermissionDenial { tool_name, tool_use_id: call.id, tool_input: call.input, reason, allow_rules }
}
