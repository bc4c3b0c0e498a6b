//! The message that ends each turn.

use agent_core::{CostReport, End, Money, TurnResult, permission::Denial, turn::CheckRun};
use serde_json::{Value, json};

use crate::{init::listed_name, line::millis};

/// What the turn gave: its structured value if it has one, else the model's last words.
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

pub(crate) fn result(result: &TurnResult) -> Value {
    let mut message = json!({
        "type": "result",
        "subtype": subtype(&result.end),
        "is_error": !result.is_success(),
        "terminal_reason": result.end.name(),
    });
    match &result.end {
        End::Completed => message["result"] = final_text(result).into(),
        End::ApiError(error) => {
            message["result"] = error_text(result).into();
            message["api_error_status"] = error.status.into();
        }
        _ => message["errors"] = json!([error_text(result)]),
    }
    if !result.is_success() {
        message["last_text"] = json!(result.text);
    }
    if let Some(value) = &result.structured_output {
        message["structured_output"] = value.clone();
    }
    message["stop_reason"] = json!(result.stop_reason);
    message["duration_ms"] = millis(result.duration).into();
    message["duration_api_ms"] = millis(result.api_time).into();
    message["num_turns"] = result.rounds.into();
    message["total_cost_usd"] = result.cost.total().map(Money::dollars).into();
    message["usage"] = result.tokens.to_api();
    message["modelUsage"] = model_usage(&result.cost);
    message["permission_denials"] = result.denials.iter().map(denial).collect();
    message["files_changed"] = result.files_changed.iter().map(|path| path.to_string_lossy()).collect();
    message["checks"] = result.checks.iter().map(check).collect();
    if let Some(last) = result.prompt_ids.last() {
        message["user_message_uuid"] = json!(last);
        message["user_message_uuids"] = json!(result.prompt_ids);
    }
    message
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

fn model_usage(cost: &CostReport) -> Value {
    let rows = cost.models.iter().map(|(model, totals)| {
        let row = json!({
            "inputTokens": totals.tokens.input,
            "outputTokens": totals.tokens.output,
            "cacheReadInputTokens": totals.tokens.cache_read,
            "cacheCreationInputTokens": totals.tokens.cache_write(),
            "webSearchRequests": totals.tokens.web_searches,
            "costUSD": totals.cost.map(Money::dollars),
            "contextWindow": totals.context_window,
            "maxOutputTokens": totals.max_output,
        });
        (model.clone(), row)
    });
    rows.collect()
}

pub(crate) fn check(run: &CheckRun) -> Value {
    json!({
        "command": run.command,
        "passed": run.passed(),
        "exit_code": run.exit_code,
        "duration_ms": millis(run.duration),
    })
}

fn denial(denial: &Denial) -> Value {
    json!({
        "tool_name": listed_name(&denial.call.name),
        "tool_use_id": denial.call.id,
        "tool_input": denial.call.input,
        "reason": denial.reason,
        "allow_rules": denial.allow_rules,
    })
}
