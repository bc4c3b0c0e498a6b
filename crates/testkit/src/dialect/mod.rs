//! The wire. Everything else knows only the Messages API's bodies and events; a dialect translates to and from them.

mod anthropic;
mod bedrock;
mod event_stream;
mod foundry;
mod openai;
mod responses;
mod sse;
mod vertex;

use hyper::http::request::Parts;
use serde_json::{Value, json};

pub use self::openai::ChatServer;
use crate::{Framing, Rejection, prompt::string, rejection::require, validate::Envelope};

/// A request goes to the first of these that serves its path.
const DIALECTS: &[&dyn Dialect] =
    &[&bedrock::Bedrock, &vertex::Vertex, &foundry::Foundry, &responses::Responses, NATIVE];
pub(crate) const NATIVE: &dyn Dialect = &anthropic::Anthropic;

/// Which credentials a server takes.
#[derive(Debug, Default)]
pub(crate) enum Access {
    #[default]
    AnyKey,
    OneKey(String),
    Open,
}

impl Access {
    fn admits(&self, sent: Option<&str>) -> bool {
        match self {
            Self::AnyKey => sent.is_some_and(|sent| !sent.is_empty()),
            Self::OneKey(key) => sent == Some(key),
            Self::Open => true,
        }
    }
}

pub(crate) trait Dialect: Sync {
    /// What this path asks for, if it is one of this dialect's.
    fn endpoint(&self, path: &str) -> Option<Endpoint>;

    /// The request as a Messages API body, with `model` and `stream`.
    fn body(&self, head: &Parts, body: &[u8]) -> Result<Value, Rejection>;

    /// Checks the credential, and reads what the request says beside its body.
    fn envelope(&self, head: &Parts, body: &[u8], access: &Access) -> Result<Envelope, Rejection>;

    /// The body of an HTTP error.
    fn error(&self, error: &Rejection, request_id: &str) -> Value;

    /// The response header that names the request.
    fn request_id_header(&self) -> &'static str {
        "request-id"
    }

    /// The headers of an HTTP error.
    fn error_headers(&self, _: &Rejection) -> Vec<(String, String)> {
        Vec::new()
    }

    /// The answer to [`Endpoint::CountTokens`].
    fn count(&self, tokens: u64) -> Value {
        json!({"input_tokens": tokens})
    }

    /// The body of a reply that is not streamed.
    fn message(&self, message: Value) -> Value {
        message
    }

    /// Starts the streamed reply to a request with this body.
    fn encoder(&self, body: &[u8], framing: &[Framing]) -> Box<dyn Encoder>;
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

pub(crate) fn route(path: &str, chat: ChatServer) -> Option<(&'static dyn Dialect, Endpoint)> {
    DIALECTS.iter().copied().chain([chat.dialect()]).find_map(|dialect| Some((dialect, dialect.endpoint(path)?)))
}

fn header<'a>(head: &'a Parts, name: &str) -> Option<&'a str> {
    head.headers.get(name)?.to_str().ok()
}

fn bearer(head: &Parts) -> Option<&str> {
    header(head, "authorization")?.strip_prefix("Bearer ")
}

fn betas(head: &Parts) -> Vec<String> {
    let lists = head.headers.get_all("anthropic-beta").iter().filter_map(|list| list.to_str().ok());
    lists.flat_map(|list| list.split(',')).map(|beta| beta.trim().to_owned()).collect()
}

fn decoded(segment: &str) -> String {
    percent_encoding::percent_decode_str(segment).decode_utf8_lossy().into_owned()
}

/// A cloud's body without the fields that only clouds take, and with the model that its path names.
fn cloud_body(body: &[u8], model: &str, cloud_fields: &[&str]) -> Result<Value, Rejection> {
    let Value::Object(mut fields) = parse_json(body)? else { return Err(Rejection::new(400, "Expected an object")) };
    for refused in ["model", "fallbacks"] {
        require!(!fields.contains_key(refused), "{refused}: Extra inputs are not permitted");
    }
    fields.retain(|name, _| !cloud_fields.contains(&name.as_str()));
    fields.insert("model".to_owned(), model.into());
    Ok(fields.into())
}

/// Reads the `anthropic_version` of a cloud's body, which is the cloud's `own` or the newest.
fn cloud_envelope(body: &Value, own: &str, betas: Vec<String>) -> Result<Envelope, Rejection> {
    let version = string(&body["anthropic_version"]);
    require!(!version.is_empty(), "anthropic_version: Field required");
    require!([own, "2026-10-21"].contains(&version), "anthropic_version: \"{version}\" is not a valid version");
    Ok(Envelope { version: version.to_owned(), betas, max_image_bytes: 5 << 20, ..Envelope::default() })
}

fn parse_json(body: &[u8]) -> Result<Value, Rejection> {
    serde_json::from_slice(body).map_err(|error| {
        let cause = error.to_string();
        let lone_surrogate = cause.contains("surrogate") || cause.contains("hex escape");
        let cause = if lone_surrogate { "no low surrogate in string" } else { &cause };
        Rejection::new(400, format!("The request body is not valid JSON: {cause}"))
    })
}
