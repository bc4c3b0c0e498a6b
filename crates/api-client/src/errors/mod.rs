//! Turns each way in which an attempt can fail into a [`ModelError`].

mod kind;
mod overflow;

use std::time::Duration;

use agent_core::{ModelError, ModelErrorKind};
use agent_transport::ErrorKind;
use http::{HeaderMap, response::Parts};
use serde_json::Value;

pub(crate) use self::overflow::number_after;
use crate::json::{self, non_empty};

pub(crate) fn broken(message: impl Into<String>) -> ModelError {
    ModelError::new(ModelErrorKind::Broken, message)
}

/// The error for a reply that exceeds one of our limits. It is not retried, since that would only pay for it again.
pub(crate) fn too_large(what: &str, limit: usize) -> ModelError {
    let mut error = broken(format!("{what} is larger than the limit of {} MiB", limit >> 20));
    error.should_retry = Some(false);
    error
}

pub(crate) fn from_transport(cause: agent_transport::Error) -> ModelError {
    let kind = match cause.kind() {
        ErrorKind::Certificate => ModelErrorKind::Certificate,
        ErrorKind::Timeout => ModelErrorKind::Stalled,
        ErrorKind::Broken | ErrorKind::TooLarge => ModelErrorKind::Broken,
        _ => ModelErrorKind::Connect,
    };
    let mut error = ModelError::new(kind, cause.to_string());
    error.should_retry = (!cause.is_transient()).then_some(false);
    error
}

/// The error for a response from `url` whose status is not a success.
pub(crate) fn from_response(head: &Parts, body: &[u8], url: &str) -> ModelError {
    let status = head.status.as_u16();
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let mut error = from_json(Some(status), &json::parse(body).unwrap_or_else(|_| plain_text(body).into()));
    if let Some(kind) = header(&head.headers, "x-amzn-errortype").and_then(aws_kind) {
        error.kind = kind;
    }
    if error.message.is_empty() {
        error.message = head.status.canonical_reason().unwrap_or("the server gave no reason").to_owned();
    }
    match status {
        300..400 => error.message += &format!(" ({url} redirects, and redirects are not followed)"),
        404 | 405 => error.message += &format!(" (at {url})"),
        407 => error.message += " (check the proxy's user and password)",
        _ => {}
    }
    error.status = Some(status);
    error.retry_after = retry_after(&head.headers);
    if !matches!(error.kind, ModelErrorKind::Billing | ModelErrorKind::PromptTooLong { .. }) {
        error.should_retry = header(&head.headers, "x-should-retry").and_then(|word| word.parse().ok());
    }
    error
}

/// The kind of those AWS exceptions whose status would mislead.
pub(crate) fn aws_kind(exception: &str) -> Option<ModelErrorKind> {
    match exception.to_ascii_lowercase().split("exception").next()? {
        "serviceunavailable" => Some(ModelErrorKind::Overloaded),
        "servicequotaexceeded" => Some(ModelErrorKind::RateLimited),
        _ => None,
    }
}

/// The error for an error event inside a response whose status was a success.
pub(crate) fn from_event(event: &Value) -> ModelError {
    from_json(None, event)
}

/// Reads the error bodies of Anthropic, the three clouds and the OpenAI-compatible servers.
pub(crate) fn from_json(status: Option<u16>, body: &Value) -> ModelError {
    let body = body.get(0).unwrap_or(body);
    let detail = body.get("error").filter(|detail| !detail.is_null()).unwrap_or(body);
    let words = [&detail["message"], &body["message"], &body["Message"], &body["detail"], detail];
    let mut message = words.into_iter().find_map(Value::as_str).map_or_else(|| body.to_string(), str::to_owned);
    if let Some(upstream) = non_empty(&detail["metadata"]["raw"]) {
        message = format!("{message}: {upstream}");
    }
    let message = one_line(&message);
    let mut error = ModelError::new(kind::classify(status, detail, &message), message);
    error.request_id = non_empty(&body["request_id"]).map(one_line);
    error
}

/// The text of a gateway's page on one line, without markup, scripts or styles.
pub(crate) fn plain_text(body: &[u8]) -> String {
    let text = String::from_utf8_lossy(body);
    if !text.trim_start().starts_with('<') {
        return one_line(&text);
    }
    let is_code = |tag: &str| ["script", "style"].iter().any(|name| tag.to_ascii_lowercase().starts_with(name));
    let pieces = text.split('<').filter_map(|piece| piece.split_once('>')).filter(|(tag, _)| !is_code(tag));
    one_line(&pieces.map(|(_, words)| words).collect::<Vec<_>>().join(" "))
}

pub(crate) fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join(" ")
}

pub(crate) fn request_id(headers: &HeaderMap) -> Option<String> {
    let names = ["request-id", "x-amzn-requestid", "x-request-id", "apim-request-id"];
    names.iter().find_map(|name| header(headers, name)).map(str::to_owned)
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let number = |name, per_second: f64| {
        let count = header(headers, name)?.parse::<f64>().ok().filter(|count| *count >= 0.0)?;
        Some(Duration::try_from_secs_f64(count / per_second).unwrap_or(Duration::MAX))
    };
    let date = || {
        let then = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(header(headers, "retry-after")?).ok()?;
        then.duration_since(jiff::Timestamp::now()).try_into().ok()
    };
    number("retry-after-ms", 1e3).or_else(|| number("retry-after", 1.0)).or_else(date)
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}
