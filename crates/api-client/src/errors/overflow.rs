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
        let tokens = first(&["request (", "resulted in", "request has", "prompt (length", "tokens ("]);
        let limit = first(&["context size (", "maximum context length is", "maximum model length of"]);
        (detail["n_prompt_tokens"].as_u64().or(tokens), detail["n_ctx"].as_u64().or(limit))
    } else {
        return None;
    };
    Some(ModelErrorKind::PromptTooLong { tokens, limit: limit.filter(|limit| *limit > 0) })
}

fn number_after(text: &str, lead: &str) -> Option<u64> {
    let rest = text.split_once(lead)?.1.trim_start();
    let written = rest.split(|c: char| !c.is_ascii_digit() && c != ',').next()?;
    written.replace(',', "").parse().ok()
}
