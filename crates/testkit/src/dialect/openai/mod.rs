mod reply;
mod request;

use hyper::http::request::Parts;
use serde_json::{Value, json};

use super::{Access, Dialect, Encoder, Endpoint, bearer, parse_json};
use crate::{Framing, Rejection, validate::Envelope};

/// OpenAI's chat completions.
pub(super) struct OpenAi;

/// The tokens and the window that the Messages API's overflow names.
fn overflow(message: &str) -> Option<(&str, &str)> {
    message.strip_prefix("prompt is too long: ")?.strip_suffix(" maximum")?.split_once(" tokens > ")
}

impl Dialect for OpenAi {
    fn endpoint(&self, path: &str) -> Option<Endpoint> {
        path.ends_with("/v1/chat/completions").then_some(Endpoint::Messages)
    }

    fn body(&self, _: &Parts, body: &[u8]) -> Result<Value, Rejection> {
        request::translate(&parse_json(body)?)
    }

    /// Local servers want a key only if they were started with one.
    fn envelope(&self, head: &Parts, _: &[u8], access: &Access) -> Result<Envelope, Rejection> {
        if matches!(access, Access::OneKey(_)) && !access.admits(bearer(head)) {
            return Err(Rejection::new(401, "Incorrect API key provided.").with_code("invalid_api_key"));
        }
        Ok(Envelope::default())
    }

    fn error(&self, error: &Rejection, _: &str) -> Value {
        let (message, code) = match overflow(&error.message) {
            Some((tokens, window)) => (
                format!("This model's maximum context length is {window} tokens. Your messages resulted in {tokens}."),
                Some("context_length_exceeded"),
            ),
            None => (error.message.clone(), error.code.as_deref()),
        };
        let kind = if error.status < 500 { "invalid_request_error" } else { "server_error" };
        json!({"error": {"message": message, "type": kind, "param": null, "code": code}})
    }

    fn request_id_header(&self) -> &'static str {
        "x-request-id"
    }

    fn message(&self, message: Value) -> Value {
        reply::whole(&message)
    }

    fn encoder(&self, body: &[u8], framing: &[Framing]) -> Box<dyn Encoder> {
        let with_usage = parse_json(body).is_ok_and(|body| body["stream_options"]["include_usage"] == true);
        Box::new(reply::Chunks::new(framing, with_usage))
    }
}
