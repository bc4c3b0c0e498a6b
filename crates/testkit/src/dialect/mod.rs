//! The wire. Everything else knows only the Messages API's bodies and events; a dialect translates to and from them.

mod anthropic;
mod sse;

use hyper::http::request::Parts;
use serde_json::Value;

use crate::{Framing, Rejection, validate::Envelope};

/// A request goes to the first of these that serves its path.
const DIALECTS: &[&dyn Dialect] = &[&anthropic::Anthropic];

pub(crate) trait Dialect: Sync {
    /// What this path asks for, if it is one of this dialect's.
    fn endpoint(&self, path: &str) -> Option<Endpoint>;

    /// The request as a Messages API body, with `model` and `stream`.
    fn body(&self, head: &Parts, body: &[u8]) -> Result<Value, Rejection>;

    /// Checks the credential, and reads what the request says beside its body.
    fn envelope(&self, head: &Parts, body: &[u8], key: Option<&str>) -> Result<Envelope, Rejection>;

    /// The body of an HTTP error.
    fn error(&self, error: &Rejection, request_id: &str) -> Value;

    /// The body of a reply that is not streamed.
    fn message(&self, message: Value) -> Value {
        message
    }

    /// Starts a streamed reply.
    fn encoder(&self, framing: &[Framing]) -> Box<dyn Encoder>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Endpoint {
    Messages,
    CountTokens,
}

/// Writes one stream.
pub(crate) trait Encoder: Send {
    fn content_type(&self) -> &'static str;

    /// The bytes for a Messages API event, `error` included; none if the dialect has no such event.
    fn event(&mut self, event: &Value) -> Vec<u8>;

    /// Bytes that are framed like an event but cannot be read.
    fn garbage(&mut self) -> Vec<u8>;
}

pub(crate) fn route(path: &str) -> Option<(&'static dyn Dialect, Endpoint)> {
    DIALECTS.iter().find_map(|&dialect| Some((dialect, dialect.endpoint(path)?)))
}

fn header<'a>(head: &'a Parts, name: &str) -> Option<&'a str> {
    head.headers.get(name)?.to_str().ok()
}

fn parse_json(body: &[u8]) -> Result<Value, Rejection> {
    serde_json::from_slice(body).map_err(|error| {
        let cause = error.to_string();
        let lone_surrogate = cause.contains("surrogate") || cause.contains("hex escape");
        let cause = if lone_surrogate { "no low surrogate in string" } else { &cause };
        Rejection::new(400, format!("The request body is not valid JSON: {cause}"))
    })
}
