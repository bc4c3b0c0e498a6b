//! Attributes and values that more than one signal uses.

use agent_core::{CallOutcome, ModelError, ModelErrorKind};
use opentelemetry::{InstrumentationScope, Key, KeyValue};

pub(crate) const OPERATION: &str = "gen_ai.operation.name";
pub(crate) const PROVIDER: &str = "gen_ai.provider.name";
pub(crate) const MODEL: &str = "gen_ai.request.model";
pub(crate) const RESPONSE_MODEL: &str = "gen_ai.response.model";
pub(crate) const CONVERSATION: &str = "gen_ai.conversation.id";
pub(crate) const ERROR_TYPE: &str = "error.type";

/// The revision of the GenAI conventions that the names follow.
const SCHEMA_URL: &str = "https://opentelemetry.io/schemas/gen-ai-dev/1.42.0-dev";

pub(crate) fn scope() -> InstrumentationScope {
    InstrumentationScope::builder(env!("CARGO_PKG_NAME"))
        .with_version(env!("CARGO_PKG_VERSION"))
        .with_schema_url(SCHEMA_URL)
        .build()
}

pub(crate) fn count(key: impl Into<Key>, count: u64) -> KeyValue {
    KeyValue::new(key, i64::try_from(count).unwrap_or(i64::MAX))
}

/// The `error.type` of a model error. It names only the kind, since a server's message may quote the prompt.
pub(crate) fn model_error_type(error: &ModelError) -> &'static str {
    match error.kind {
        ModelErrorKind::Connect => "connect",
        ModelErrorKind::Broken => "broken",
        ModelErrorKind::Stalled => "stalled",
        ModelErrorKind::RateLimited => "rate_limited",
        ModelErrorKind::Overloaded => "overloaded",
        ModelErrorKind::Server => "server",
        ModelErrorKind::Authentication => "authentication",
        ModelErrorKind::Permission => "permission",
        ModelErrorKind::Billing => "billing",
        ModelErrorKind::Certificate => "certificate",
        ModelErrorKind::UnknownModel => "unknown_model",
        ModelErrorKind::ModelUnavailable => "model_unavailable",
        ModelErrorKind::PromptTooLong { .. } => "prompt_too_long",
        ModelErrorKind::ThinkingRejected => "thinking_rejected",
        ModelErrorKind::MediaRejected => "media_rejected",
        ModelErrorKind::InvalidRequest => "invalid_request",
        ModelErrorKind::Refusal => "refusal",
        ModelErrorKind::BudgetExhausted => "budget_exhausted",
        _ => "_OTHER",
    }
}

pub(crate) fn tool_error_type(outcome: &CallOutcome) -> Option<&'static str> {
    if outcome.denial.is_some() { Some("denied") } else { outcome.output.is_error.then_some("tool_error") }
}
