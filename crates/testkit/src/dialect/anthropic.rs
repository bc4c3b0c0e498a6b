use hyper::http::request::Parts;
use serde_json::Value;

use super::{Access, Dialect, Encoder, Endpoint, bearer, betas, header, parse_json, sse::Sse};
use crate::{Framing, Rejection, rejection::require, validate::Envelope};

const VERSIONS: [&str; 2] = ["2023-06-01", "2026-10-21"];

/// The Messages API itself, under any base path.
pub(super) struct Anthropic;

impl Dialect for Anthropic {
    fn endpoint(&self, path: &str) -> Option<Endpoint> {
        match path.rsplit_once("/v1/messages")?.1 {
            "" => Some(Endpoint::Messages),
            "/count_tokens" => Some(Endpoint::CountTokens),
            _ => None,
        }
    }

    fn body(&self, _: &Parts, body: &[u8]) -> Result<Value, Rejection> {
        parse_json(body)
    }

    fn envelope(&self, head: &Parts, _: &[u8], access: &Access) -> Result<Envelope, Rejection> {
        if !access.admits(header(head, "x-api-key").or(bearer(head))) {
            return Err(Rejection::new(401, "invalid x-api-key"));
        }
        let version = header(head, "anthropic-version").unwrap_or_default();
        require!(VERSIONS.contains(&version), "anthropic-version: \"{version}\" is not a valid version");
        Ok(Envelope { version: version.to_owned(), betas: betas(head), ..Envelope::default() })
    }

    fn error(&self, error: &Rejection, request_id: &str) -> Value {
        let mut body = error.to_json();
        body["request_id"] = request_id.into();
        body
    }

    fn encoder(&self, _: &[u8], framing: &[Framing]) -> Box<dyn Encoder> {
        Box::new(Sse::new(framing))
    }
}
