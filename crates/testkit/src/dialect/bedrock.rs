use hyper::http::request::Parts;
use serde_json::{Value, json};

use super::{
    Access, Dialect, Encoder, Endpoint, bearer, cloud_body, cloud_envelope, decoded, event_stream::EventStream, header,
    parse_json,
};
use crate::{
    Framing, Rejection,
    prompt::{blocks, string},
    rejection::require,
    validate::Envelope,
};

const MAX_BODY_BYTES: usize = 20_000_000;

/// Bedrock's `invoke` and `invoke-with-response-stream`.
pub(super) struct Bedrock;

/// The model's id as the path spells it, and whether the reply is streamed.
fn target(path: &str) -> Option<(&str, bool)> {
    match path.rsplit_once("/model/")?.1.split_once('/')? {
        (id, "invoke") => Some((id, false)),
        (id, "invoke-with-response-stream") => Some((id, true)),
        _ => None,
    }
}

/// The access key id of a SigV4 header that is complete and has the right scope.
fn signer(head: &Parts) -> Option<&str> {
    let fields = header(head, "authorization")?.strip_prefix("AWS4-HMAC-SHA256 ")?;
    let field = |name| fields.split(',').find_map(|field| field.trim().strip_prefix(name));
    let [id, day, _region, "bedrock", "aws4_request"] = field("Credential=")?.split('/').collect::<Vec<_>>()[..] else {
        return None;
    };
    let (signed, signature) = (field("SignedHeaders=")?, field("Signature=")?);
    let own_headers = head.headers.keys().map(|name| name.as_str()).filter(|name| name.starts_with("x-amz-"));
    let is_sound = header(head, "x-amz-date")?.starts_with(day)
        && own_headers.chain(["host"]).all(|name| signed.split(';').any(|signed| signed == name))
        && signature.len() == 64;
    is_sound.then_some(id)
}

impl Dialect for Bedrock {
    fn endpoint(&self, path: &str) -> Option<Endpoint> {
        target(path).map(|_| Endpoint::Messages)
    }

    fn body(&self, head: &Parts, body: &[u8]) -> Result<Value, Rejection> {
        require!(body.len() <= MAX_BODY_BYTES, "Input is too long.");
        let (id, streamed) = target(head.uri.path()).unwrap_or_default();
        let id = decoded(id);
        require!(id.contains("anthropic.") || id.starts_with("arn:"), "The provided model identifier is invalid.");
        let mut body = cloud_body(body, &id, &["anthropic_version", "anthropic_beta"])?;
        require!(body["stream"].is_null(), "stream: Extra inputs are not permitted");
        body["stream"] = streamed.into();
        Ok(body)
    }

    fn envelope(&self, head: &Parts, body: &[u8], access: &Access) -> Result<Envelope, Rejection> {
        if !access.admits(bearer(head).or(signer(head))) {
            return Err(Rejection::new(403, "The security token included in the request is invalid."));
        }
        let body = parse_json(body)?;
        require!(!body["anthropic_beta"].is_string(), "anthropic_beta: Input should be a valid list");
        let betas = blocks(&body["anthropic_beta"]).iter().map(|beta| string(beta).to_owned()).collect();
        cloud_envelope(&body, "bedrock-2023-05-31", betas)
    }

    fn error(&self, error: &Rejection, _: &str) -> Value {
        let overflows = error.message.starts_with("prompt is too long");
        json!({"message": if overflows { "Input is too long for requested model." } else { &error.message }})
    }

    fn request_id_header(&self) -> &'static str {
        "x-amzn-requestid"
    }

    fn encoder(&self, _: &[u8], _: &[Framing]) -> Box<dyn Encoder> {
        Box::new(EventStream)
    }
}
