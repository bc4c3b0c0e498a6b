//! The `system` messages on requests, compaction, denials and hooks.

use agent_core::{
    Charge, ModelError, ModelErrorKind, Money,
    compaction::CompactionTrigger,
    event::{HookReport, HookRun},
    model::RetryNotice,
    permission::Denial,
};
use serde_json::{Value, json};

use crate::line::{millis, shortened};

/// The most of each of a hook's two streams that a message repeats.
const HOOK_TEXT: usize = 32 * 1024;

/// A system message with these further fields.
pub(crate) fn system(subtype: &str, fields: Value) -> Value {
    let mut message = json!({"type": "system", "subtype": subtype});
    if let (Value::Object(message), Value::Object(fields)) = (&mut message, fields) {
        message.extend(fields);
    }
    message
}

/// The protocol's name for this kind of failure.
pub(crate) fn error_name(error: &ModelError) -> &'static str {
    use ModelErrorKind as Kind;
    match error.kind {
        Kind::Authentication | Kind::Permission => "authentication_failed",
        Kind::Billing => "billing_error",
        Kind::RateLimited => "rate_limit",
        Kind::Overloaded => "overloaded",
        Kind::UnknownModel => "model_not_found",
        Kind::Server => "server_error",
        Kind::InvalidRequest | Kind::PromptTooLong { .. } | Kind::ThinkingRejected | Kind::MediaRejected => {
            "invalid_request"
        }
        _ => "unknown",
    }
}

pub(crate) fn api_retry(retry: &RetryNotice) -> Value {
    let fields = json!({
        "attempt": retry.attempt,
        "max_retries": retry.max_retries,
        "retry_delay_ms": millis(retry.delay),
        "error_status": retry.error.status,
        "error": error_name(&retry.error),
        "message": retry.error.to_string(),
    });
    system("api_retry", fields)
}

pub(crate) fn model_fallback(from: &str, to: &str, error: &ModelError) -> Value {
    let fields = json!({
        "from_model": from,
        "to_model": to,
        "error_status": error.status,
        "error": error_name(error),
        "message": error.to_string(),
    });
    system("model_fallback", fields)
}

pub(crate) fn request_cost(charge: &Charge) -> Value {
    let fields = json!({
        "model": charge.model,
        "usage": charge.tokens.to_api(),
        "cost_usd": charge.cost.map(Money::dollars),
        "estimated": charge.estimated,
    });
    system("request_cost", fields)
}

pub(crate) fn compact_boundary(trigger: CompactionTrigger, pre_tokens: u64, post_tokens: u64) -> Value {
    let metadata = json!({
        "trigger": if trigger == CompactionTrigger::Manual { "manual" } else { "auto" },
        "cause": trigger,
        "pre_tokens": pre_tokens,
        "post_tokens": post_tokens,
    });
    system("compact_boundary", json!({"compact_metadata": metadata}))
}

pub(crate) fn permission_denied(denial: &Denial) -> Value {
    let fields = json!({
        "tool_name": denial.call.name,
        "tool_use_id": denial.call.id,
        "message": denial.reason,
        "allow_rules": denial.allow_rules,
    });
    system("permission_denied", fields)
}

pub(crate) fn hook(subtype: &str, run: &HookRun) -> Value {
    system(subtype, json!({"hook_id": run.id, "hook_name": run.name, "hook_event": run.point}))
}

pub(crate) fn hook_output(subtype: &str, run: &HookRun, report: &HookReport) -> Value {
    let (stdout, stderr) = (shortened(&report.stdout, HOOK_TEXT), shortened(&report.stderr, HOOK_TEXT));
    let mut message = hook(subtype, run);
    message["output"] = format!("{stdout}{stderr}").into();
    message["stdout"] = stdout.into();
    message["stderr"] = stderr.into();
    message
}

pub(crate) fn hook_response(run: &HookRun, report: &HookReport) -> Value {
    let succeeded = report.failure.is_none() && report.exit_code.is_none_or(|code| code == 0);
    let mut message = hook_output("hook_response", run, report);
    message["outcome"] = json!(if succeeded { "success" } else { "error" });
    if let Some(code) = report.exit_code {
        message["exit_code"] = code.into();
    }
    if let Some(failure) = &report.failure {
        message["failure"] = shortened(failure, HOOK_TEXT).into();
    }
    message
}
