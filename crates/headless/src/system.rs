//! The `system` messages on turns, requests, compaction, denials and hooks.

use agent_core::{
    CompactionReport, ModelError, ModelErrorKind, ModelEvent, Money,
    compaction::CompactionTrigger,
    event::{HookReport, HookRun, TurnInfo},
    permission::Denial,
    tool::former_tool_name,
};

use crate::{
    line::{cut, millis},
    protocol::{ApiFailure, ApiUsage, CompactMetadata, HookOutput, Init, InitFacts, PROTOCOL_VERSION, SystemEvent},
};

/// The most of each of a hook's two streams that a message repeats.
const HOOK_TEXT: usize = 32 * 1024;

/// Hosts still know the subagent tool by its former name in the tool list and in denials.
pub(crate) fn listed_name(tool: &str) -> String {
    former_tool_name(tool).unwrap_or(tool).to_owned()
}

pub(crate) fn init(turn: &TurnInfo, facts: &InitFacts) -> SystemEvent {
    SystemEvent::Init(Box::new(Init {
        cwd: turn.root.display().to_string(),
        model: turn.model.clone(),
        tools: turn.tools.iter().map(|tool| listed_name(tool)).collect(),
        permission_mode: turn.permission_mode,
        slash_commands: turn.commands.clone(),
        claude_code_version: PROTOCOL_VERSION.into(),
        facts: facts.clone(),
    }))
}

pub(crate) fn status(status: &str) -> SystemEvent {
    SystemEvent::Status { status: Some(status.into()), compact_result: None, permission_mode: None }
}

/// The protocol's name for this kind of failure.
pub(crate) fn error_name(error: &ModelError) -> &'static str {
    use ModelErrorKind as Kind;
    match error.kind {
        Kind::Authentication | Kind::Permission => "authentication_failed",
        Kind::Billing => "billing_error",
        Kind::RateLimited => "rate_limit",
        Kind::Overloaded => "overloaded",
        Kind::UnknownModel | Kind::ModelUnavailable => "model_not_found",
        Kind::Server => "server_error",
        Kind::InvalidRequest | Kind::PromptTooLong { .. } | Kind::ThinkingRejected | Kind::MediaRejected => {
            "invalid_request"
        }
        _ => "unknown",
    }
}

/// The message for a charge, a retry or a fallback.
pub(crate) fn attempt(event: &ModelEvent) -> Option<SystemEvent> {
    let failure = |error: &ModelError| ApiFailure {
        error_status: error.status,
        error: error_name(error).into(),
        message: error.to_string(),
    };
    Some(match event {
        ModelEvent::Charged(charge) => SystemEvent::RequestCost {
            model: charge.model.clone(),
            usage: ApiUsage(charge.tokens),
            cost_usd: charge.cost.map(Money::dollars),
            estimated: charge.estimated,
        },
        ModelEvent::Retrying(retry) => SystemEvent::ApiRetry {
            attempt: retry.attempt,
            max_retries: retry.max_retries,
            retry_delay_ms: millis(retry.delay),
            failure: failure(&retry.error),
        },
        ModelEvent::FellBack(fallback) => SystemEvent::ModelFallback {
            from_model: fallback.from.clone(),
            to_model: fallback.to.clone(),
            failure: failure(&fallback.error),
        },
        _ => return None,
    })
}

pub(crate) fn compaction_ended(report: &CompactionReport) -> impl Iterator<Item = SystemEvent> {
    let compact_result = Some(if report.post_tokens.is_some() { "success" } else { "failed" }.into());
    let boundary = report.post_tokens.map(|post_tokens| {
        let (cause, pre_tokens) = (report.trigger, report.pre_tokens);
        let trigger = if cause == CompactionTrigger::Manual { "manual" } else { "auto" }.into();
        SystemEvent::CompactBoundary { compact_metadata: CompactMetadata { trigger, cause, pre_tokens, post_tokens } }
    });
    [SystemEvent::Status { status: None, compact_result, permission_mode: None }].into_iter().chain(boundary)
}

pub(crate) fn permission_denied(denial: &Denial) -> SystemEvent {
    let Denial { call, reason, allow_rules, .. } = denial.clone();
    SystemEvent::PermissionDenied { tool_name: call.name, tool_use_id: call.id, message: reason, allow_rules }
}

pub(crate) fn hook_output(run: &HookRun, report: &HookReport) -> HookOutput {
    let (stdout, stderr) = (cut(&report.stdout, HOOK_TEXT), cut(&report.stderr, HOOK_TEXT));
    let output = format!("{stdout}{stderr}");
    HookOutput { hook_id: run.id, hook_name: run.name.clone(), hook_event: run.point, output, stdout, stderr }
}

pub(crate) fn hook_response(run: &HookRun, report: &HookReport) -> SystemEvent {
    let succeeded = report.failure.is_none() && report.exit_code.is_none_or(|code| code == 0);
    SystemEvent::HookResponse {
        output: hook_output(run, report),
        outcome: if succeeded { "success" } else { "error" }.into(),
        exit_code: report.exit_code,
        failure: report.failure.as_ref().map(|failure| cut(failure, HOOK_TEXT)),
    }
}
