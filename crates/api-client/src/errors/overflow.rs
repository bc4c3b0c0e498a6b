use agent_core::ModelErrorKind;
use serde_json::Value;

const OVERFLOW_PHRASES: &[&str] = &[
    "input is too long",
    "context_length_exceeded",
    "exceeds the context window",
    "exceed_context_size_error",
    "exceeds the available context size",
    "maximum context length",
    "maximum model length",
    "cannot be greater than max_model_len",
    "exceeds the maximum number of tokens allowed",
    "input tokens exceed the configured limit",
    "is longer than the model's context length",
    "model's maximum context limit",
    "maximum input length is",
    "input too long:",
    "while limit is",
];
/// What comes before the prompt's size. vLLM's "contains at least" is followed by no count, only by the window's rest.
const SIZE_LEADS: &[&str] = &[
    "request (",
    "resulted in",
    "request has",
    "prompt (length",
    "prompt contains",
    "input token count (",
    "the input (",
    "current length is",
    "input too long:",
    "tokens (",
];
const LIMIT_LEADS: &[&str] = &[
    "context size (",
    "maximum context length is",
    "maximum context length of",
    "maximum model length of",
    "max_total_tokens=",
    "max_model_len=",
    "tokens allowed (",
    "configured limit of",
    "context length (",
    "maximum input length is",
    "limit is",
];

/// Whether `text`, in lower case, says that the prompt does not fit, with any token counts that it names.
pub(super) fn recognise(detail: &Value, text: &str) -> Option<ModelErrorKind> {
    let (tokens, limit) = if let Some((_, rest)) = text.split_once("prompt is too long") {
        (number_after(rest, ":"), number_after(rest, ">"))
    } else if let Some((_, sum)) = text.split_once("exceed context limit") {
        // This server counts `max_tokens` against the window, so the prompt's limit is the remainder.
        let reply = number_after(sum, "+").unwrap_or(0);
        let limit = number_after(sum, ">").map(|window| if reply < window { window - reply } else { window });
        (number_after(sum, ":"), limit)
    } else if OVERFLOW_PHRASES.iter().any(|phrase| text.contains(phrase)) {
        let first = |leads: &[&str]| leads.iter().find_map(|lead| number_after(text, lead));
        let (tokens, limit) = (first(SIZE_LEADS), first(LIMIT_LEADS));
        (detail["n_prompt_tokens"].as_u64().or(tokens), detail["n_ctx"].as_u64().or(limit))
    } else {
        return None;
    };
    Some(ModelErrorKind::PromptTooLong { tokens, limit: limit.filter(|limit| *limit > 0) })
}

pub(crate) fn number_after(text: &str, lead: &str) -> Option<u64> {
    let rest = text.split_once(lead)?.1.trim_start();
    let written = rest.split(|c: char| !c.is_ascii_digit() && c != ',').next()?;
    written.replace(',', "").parse().ok()
}
