use hyper::http::request::Parts;
use serde_json::{Value, json};

use super::{
    Access, Dialect, Encoder, Endpoint, NATIVE, bearer, betas, cloud_body, cloud_envelope, decoded, parse_json,
};
use crate::{Framing, Rejection, validate::Envelope};

/// Vertex AI's `rawPredict` and `streamRawPredict`.
pub(super) struct Vertex;

/// The region and the model that a path names.
fn target(path: &str) -> Option<(&str, String)> {
    let segments: Vec<_> = path.split_once("/v1/projects/")?.1.split('/').collect();
    let [_project, "locations", region, "publishers", "anthropic", "models", call] = segments[..] else { return None };
    Some((region, decoded(call.strip_suffix(":streamRawPredict").or(call.strip_suffix(":rawPredict"))?)))
}

/// Single regions serve Sonnet 4.6 and older.
fn is_served_in(region: &str, id: &str) -> bool {
    let is_old = id.contains("-4-") && !id.contains("-4-7") && !id.contains("-4-8");
    is_old || ["global", "us", "eu"].contains(&region)
}

impl Dialect for Vertex {
    fn endpoint(&self, path: &str) -> Option<Endpoint> {
        target(path).map(|(_, id)| if id == "count-tokens" { Endpoint::CountTokens } else { Endpoint::Messages })
    }

    fn body(&self, head: &Parts, body: &[u8]) -> Result<Value, Rejection> {
        let (region, id) = target(head.uri.path()).unwrap_or_default();
        if id == "count-tokens" {
            return parse_json(body);
        }
        // Here a date follows an `@`.
        let ends_in_date = id.rsplit('-').next().is_some_and(|last| last.len() == 8 && last.parse::<u32>().is_ok());
        if !id.starts_with("claude-") || ends_in_date || !is_served_in(region, &id) {
            return Err(Rejection::new(404, format!("Publisher Model `{id}` was not found.")));
        }
        cloud_body(body, &id, &["anthropic_version"])
    }

    fn envelope(&self, head: &Parts, body: &[u8], access: &Access) -> Result<Envelope, Rejection> {
        if !access.admits(bearer(head)) {
            return Err(Rejection::new(401, "Request had invalid authentication credentials."));
        }
        let needs_retention =
            Rejection::new(403, "This model requires data sharing to be enabled for publisher 'anthropic'.");
        Ok(Envelope { needs_retention, ..cloud_envelope(&parse_json(body)?, "vertex-2023-10-16", betas(head))? })
    }

    /// Google answers what never reaches the model.
    fn error(&self, error: &Rejection, request_id: &str) -> Value {
        let status = match error.status {
            401 => "UNAUTHENTICATED",
            403 => "PERMISSION_DENIED",
            404 => "NOT_FOUND",
            429 => "RESOURCE_EXHAUSTED",
            _ => return NATIVE.error(error, request_id),
        };
        json!([{"error": {"code": error.status, "message": error.message, "status": status}}])
    }

    fn encoder(&self, body: &[u8], framing: &[Framing]) -> Box<dyn Encoder> {
        NATIVE.encoder(body, framing)
    }
}
