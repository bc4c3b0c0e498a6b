use hyper::http::request::Parts;
use serde_json::{Value, json};

use super::{Access, Dialect, Encoder, Endpoint, NATIVE, bearer, header, parse_json};
use crate::{Framing, Rejection, rejection::require, validate::Envelope};

/// The Messages API behind Azure's gateway.
pub(super) struct Foundry;

impl Dialect for Foundry {
    fn endpoint(&self, path: &str) -> Option<Endpoint> {
        NATIVE.endpoint(path).filter(|_| path.starts_with("/anthropic/v1/"))
    }

    fn body(&self, _: &Parts, body: &[u8]) -> Result<Value, Rejection> {
        let body = parse_json(body)?;
        require!(body["fallbacks"].is_null(), "fallbacks: Extra inputs are not permitted");
        Ok(body)
    }

    fn envelope(&self, head: &Parts, body: &[u8], access: &Access) -> Result<Envelope, Rejection> {
        if !access.admits(header(head, "x-api-key").or(header(head, "api-key")).or(bearer(head))) {
            return Err(Rejection::new(401, "Access denied due to invalid subscription key or wrong API endpoint."));
        }
        NATIVE.envelope(head, body, &Access::Open)
    }

    /// Azure answers what never reaches the model.
    fn error(&self, error: &Rejection, request_id: &str) -> Value {
        let code = match error.status {
            401 => "401",
            404 => "DeploymentNotFound",
            429 => "RateLimitReached",
            _ => return NATIVE.error(error, request_id),
        };
        json!({"error": {"code": code, "message": error.message}})
    }

    fn encoder(&self, body: &[u8], framing: &[Framing]) -> Box<dyn Encoder> {
        NATIVE.encoder(body, framing)
    }
}
