mod reply;
mod request;

use hyper::http::request::Parts;
use serde_json::{Value, json};

pub(super) use self::request::{check_schema, media_source, only};
use super::{Access, Dialect, Encoder, Endpoint, bearer, parse_json};
use crate::{Framing, Rejection, validate::Envelope};

/// Whose Chat Completions a server imitates. Each has its own fields for reasoning, and its own refusals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ChatServer {
    /// A lenient server such as llama.cpp, which takes reasoning back and cache markers.
    #[default]
    Local,
    /// OpenAI: no reasoning, no markers, `max_completion_tokens`, and no schema without `properties` or `items`.
    OpenAi,
    /// DeepSeek: each turn of calls must come back with its `reasoning_content`.
    DeepSeek,
    /// Gemini: each turn of calls must come back with its signature, and `completion_tokens` leaves some output out.
    Gemini,
    /// OpenRouter: signed reasoning in `reasoning_details`, and a cache only where there are markers.
    OpenRouter,
    /// Groq: 128 tools, and 12,000 tokens a minute with `max_tokens` among them.
    Groq,
    /// An older Mistral: content in chunks, no `stream_options`, short ids, and no user message after a tool's.
    Mistral,
    /// vLLM: `max_tokens` counts against the window, and the error does not give the prompt's size.
    Vllm,
}

impl ChatServer {
    pub(super) fn dialect(self) -> &'static dyn Dialect {
        match self {
            Self::Local => &Self::Local,
            Self::OpenAi => &Self::OpenAi,
            Self::DeepSeek => &Self::DeepSeek,
            Self::Gemini => &Self::Gemini,
            Self::OpenRouter => &Self::OpenRouter,
            Self::Groq => &Self::Groq,
            Self::Mistral => &Self::Mistral,
            Self::Vllm => &Self::Vllm,
        }
    }
}

/// The tokens and the window that the Messages API's overflow names.
fn overflow(message: &str) -> Option<(&str, &str)> {
    message.strip_prefix("prompt is too long: ")?.strip_suffix(" maximum")?.split_once(" tokens > ")
}

/// vLLM's words for a prompt and a `max_tokens` that pass the window together.
fn vllm_overflow(message: &str) -> Option<String> {
    let (output, window) = message.split_once("exceed context limit: ")?.1.split_once(" + ")?.1.split_once(" > ")?;
    let (output, window): (u64, u64) = (output.parse().ok()?, window.parse().ok()?);
    Some(match window.checked_sub(output) {
        None => format!("max_tokens={output} cannot be greater than max_model_len={window}."),
        Some(rest) => format!(
            "This model's maximum context length is {window} tokens. However, you requested {output} output tokens \
             and your prompt contains at least {} input tokens.",
            rest + 1
        ),
    })
}

/// Gemini's signature of the call with this id.
fn thought_signature(id: &str) -> String {
    format!("signed-{id}")
}

impl Dialect for ChatServer {
    fn endpoint(&self, path: &str) -> Option<Endpoint> {
        path.ends_with("/v1/chat/completions").then_some(Endpoint::Messages)
    }

    fn body(&self, _: &Parts, body: &[u8]) -> Result<Value, Rejection> {
        request::translate(&parse_json(body)?, body.len(), *self)
    }

    /// Local servers want a key only if they were started with one.
    fn envelope(&self, head: &Parts, _: &[u8], access: &Access) -> Result<Envelope, Rejection> {
        if matches!(access, Access::OneKey(_)) && !access.admits(bearer(head)) {
            return Err(Rejection::new(401, "Incorrect API key provided.").with_code("invalid_api_key"));
        }
        Ok(Envelope { counts_max_tokens: *self == Self::Vllm, ..Envelope::default() })
    }

    fn error(&self, error: &Rejection, _: &str) -> Value {
        let (message, code) = match overflow(&error.message) {
            Some((tokens, window)) => (
                format!("This model's maximum context length is {window} tokens. Your messages resulted in {tokens}."),
                Some("context_length_exceeded"),
            ),
            None => (vllm_overflow(&error.message).unwrap_or_else(|| error.message.clone()), error.code.as_deref()),
        };
        let kind = if error.status < 500 { "invalid_request_error" } else { "server_error" };
        json!({"error": {"message": message, "type": kind, "param": null, "code": code}})
    }

    fn request_id_header(&self) -> &'static str {
        "x-request-id"
    }

    fn message(&self, message: Value) -> Value {
        reply::whole(&message, *self)
    }

    fn encoder(&self, body: &[u8], framing: &[Framing]) -> Box<dyn Encoder> {
        let asks_for_usage = parse_json(body).is_ok_and(|body| body["stream_options"]["include_usage"] == true);
        Box::new(reply::Chunks::new(*self, framing, asks_for_usage || *self == Self::Mistral))
    }
}
