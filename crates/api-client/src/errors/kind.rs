use agent_core::ModelErrorKind;
use serde_json::Value;

use super::overflow;

// Codes and wordings, in lower case. Servers share few codes, so the words have to decide.
const BILLING: &[&str] = &[
    "billing_error",
    "spend_limit_reached",
    "insufficient_quota",
    "you have reached your specified",
    "credit balance is too low",
];
const BAD_THINKING: &[&str] = &[
    "invalid `signature`",
    "bound to a different conversation",
    "expected `thinking` or `redacted_thinking`",
    "in the latest assistant message cannot be modified",
    "cannot be `thinking`",
    "`redacted_thinking` block",
    "thinking.signature",
    "invalid_encrypted_content",
    "of type 'reasoning' was provided without",
    "without its required 'reasoning' item",
];
const BAD_MEDIA: &[&str] = &[
    "image_dimensions_too_large",
    "media_processing_failed",
    "image exceeds",
    "image dimensions exceed",
    "image appears to be",
    "image does not match",
    "could not process image",
    "could not process pdf",
    "pdf pages",
    "pdf specified",
    "too many images",
    "images may be provided",
    "too much media",
    ".image.source",
    ".document.source",
    ".pdf.source",
    "invalid_image",
    "image input",
    "image_url",
    "not a multimodal model",
    "document_text_limit_exceeded",
    "invalid_base64_image",
    "image_too_",
    "image_parse_error",
    "image_content_policy_violation",
    "image_file_",
    "empty_image_file",
    "unsupported_image_media_type",
    "failed_to_download_image",
    "invalid_file",
];
/// The newest models are served only to accounts that let prompts be kept for 30 days.
const NEEDS_RETENTION: &[&str] = &["data retention mode", "data retention enabled", "requires data sharing"];
const NO_ACCESS: &[&str] = &["access to the model", "access to model", "access model", "use case details"];
const DECLINED: &[&str] = &["bio_policy", "invalid_prompt", "misalignment_policy_violation"];
/// Failures that come as a 400, though another attempt may work. Groq reports a malformed call so.
const WORTH_A_RETRY: &[&str] = &["request_body_timeout", "tool_use_failed"];
const NO_SUCH_MODEL: &[&str] =
    &["model_not_found", "model identifier is invalid", "not a valid model id", "invalid model name"];
/// AWS answers 403, not 401, to a credential that is stale.
const STALE_CREDENTIAL: &[&str] = &["security token included in the request", "token has expired"];

/// `detail` is the body's `error` object, and `status` is missing if the error came inside a stream.
pub(super) fn classify(status: Option<u16>, detail: &Value, message: &str) -> ModelErrorKind {
    let codes = [&detail["type"], &detail["code"], &detail["details"]["error_code"]].map(|code| code.as_str());
    let text = format!("{} {message}", codes.map(Option::unwrap_or_default).join(" ")).to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    let has_code = |listed: &[&str]| codes.iter().flatten().any(|code| listed.contains(code));
    if let Some(too_long) = overflow::recognise(detail, &text) {
        return too_long;
    }
    match status.unwrap_or_else(|| implied_status(detail)) {
        _ if says(BILLING) => ModelErrorKind::Billing,
        400 | 403 if says(NEEDS_RETENTION) => ModelErrorKind::ModelUnavailable,
        400 | 403 | 404 if says(NO_ACCESS) => ModelErrorKind::ModelUnavailable,
        400 | 403 | 500 if has_code(DECLINED) => ModelErrorKind::Refusal,
        400 if has_code(WORTH_A_RETRY) => ModelErrorKind::Server,
        413 if has_code(&["rate_limit_exceeded"]) => ModelErrorKind::RateLimited,
        // llama.cpp reports what it cannot do with a request as a failure of its own.
        400 | 404 | 413 | 415 | 422 | 500 if says(BAD_MEDIA) => ModelErrorKind::MediaRejected,
        400 | 422 if says(BAD_THINKING) => ModelErrorKind::ThinkingRejected,
        400 | 422 if says(NO_SUCH_MODEL) => ModelErrorKind::UnknownModel,
        403 if says(STALE_CREDENTIAL) => ModelErrorKind::Authentication,
        401 => ModelErrorKind::Authentication,
        402 => ModelErrorKind::Billing,
        403 if says(&["model"]) => ModelErrorKind::ModelUnavailable,
        403 | 407 => ModelErrorKind::Permission,
        404 => ModelErrorKind::UnknownModel,
        413 => ModelErrorKind::PromptTooLong { tokens: None, limit: None },
        429 => ModelErrorKind::RateLimited,
        529 => ModelErrorKind::Overloaded,
        500.. if says(&["overloaded_error", "server_is_overloaded"]) => ModelErrorKind::Overloaded,
        408 | 409 | 424 | 500.. => ModelErrorKind::Server,
        _ => ModelErrorKind::InvalidRequest,
    }
}

/// The status that an error would have had, had it come before the stream began.
fn implied_status(detail: &Value) -> u16 {
    let code = &detail["code"];
    let stated = code.as_u64().or_else(|| code.as_str()?.parse().ok()).and_then(|code| u16::try_from(code).ok());
    match (detail["type"].as_str().unwrap_or_default(), code.as_str()) {
        ("rate_limit_error", _) | (_, Some("rate_limit_exceeded" | "slow_down")) => 429,
        ("invalid_request_error", _) | (_, Some("data_residency_mismatch")) => 400,
        (_, Some(code)) if code.starts_with("invalid_") && code != "invalid_api_key" => 400,
        (_, Some("invalid_api_key")) | ("authentication_error", _) => 401,
        ("permission_error", _) => 403,
        ("not_found_error", _) => 404,
        ("request_too_large", _) => 413,
        _ => stated.filter(|status| (400..600).contains(status)).unwrap_or(500),
    }
}
