use base64::prelude::{BASE64_STANDARD, Engine};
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
/// The starts of the names of betas that the API has and Bedrock lacks.
const MISSING_BETAS: [&str; 3] = ["task-budgets", "thinking-display-titles", "server-side-fallback"];

/// Bedrock's `invoke` and `invoke-with-response-stream`.
pub(super) struct Bedrock;

/// The model's id as the path spells it, and the action.
fn target(path: &str) -> Option<(&str, &str)> {
    let (id, action) = path.rsplit_once("/model/")?.1.split_once('/')?;
    ["invoke", "invoke-with-response-stream", "count-tokens"].contains(&action).then_some((id, action))
}

/// The body for the model, which a request for a count holds in base64.
fn inner_body(head: &Parts, body: &[u8]) -> Result<Vec<u8>, Rejection> {
    if !head.uri.path().ends_with("/count-tokens") {
        return Ok(body.to_vec());
    }
    let inner = BASE64_STANDARD.decode(string(&parse_json(body)?["input"]["invokeModel"]["body"]));
    inner.map_err(|_| Rejection::new(400, "input.invokeModel.body: invalid base64"))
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
        target(path)
            .map(|(_, action)| if action == "count-tokens" { Endpoint::CountTokens } else { Endpoint::Messages })
    }

    fn body(&self, head: &Parts, body: &[u8]) -> Result<Value, Rejection> {
        require!(body.len() <= MAX_BODY_BYTES, "Input is too long.");
        let (id, action) = target(head.uri.path()).unwrap_or_default();
        let id = decoded(id);
        require!(id.contains("anthropic.") || id.starts_with("arn:"), "The provided model identifier is invalid.");
        let mut body = cloud_body(&inner_body(head, body)?, &id, &["anthropic_version", "anthropic_beta"])?;
        require!(body["stream"].is_null(), "stream: Extra inputs are not permitted");
        if action == "count-tokens" {
            require!(body["max_tokens"].take().is_u64(), "max_tokens: Field required");
        } else {
            body["stream"] = (action != "invoke").into();
        }
        Ok(body)
    }

    fn envelope(&self, head: &Parts, body: &[u8], access: &Access) -> Result<Envelope, Rejection> {
        if !access.admits(bearer(head).or(signer(head))) {
            return Err(Rejection::new(403, "The security token included in the request is invalid."));
        }
        let body = parse_json(&inner_body(head, body)?)?;
        require!(!body["anthropic_beta"].is_string(), "anthropic_beta: Input should be a valid list");
        let betas: Vec<_> = blocks(&body["anthropic_beta"]).iter().map(|beta| string(beta).to_owned()).collect();
        require!(
            !betas.iter().any(|beta| MISSING_BETAS.iter().any(|start| beta.starts_with(start))),
            "invalid beta flag"
        );
        let needs_retention = Rejection::new(400, "data retention mode 'default' is not available for this model");
        Ok(Envelope { needs_retention, ..cloud_envelope(&body, "bedrock-2023-05-31", betas)? })
    }

    fn error(&self, error: &Rejection, _: &str) -> Value {
        let overflows = error.message.starts_with("prompt is too long");
        json!({"message": if overflows { "Input is too long for requested model." } else { &error.message }})
    }

    fn error_headers(&self, error: &Rejection) -> Vec<(String, String)> {
        let exception = match (error.code.as_deref(), error.status) {
            (Some(code), _) if code.ends_with("Exception") => code,
            (_, 400) => "ValidationException",
            (_, 403) => "AccessDeniedException",
            (_, 429) => "ThrottlingException",
            (_, 503) => "ServiceUnavailableException",
            _ => return Vec::new(),
        };
        vec![(
            "x-amzn-errortype".to_owned(),
            format!("{exception}:http://internal.amazon.com/coral/com.amazon.bedrock/"),
        )]
    }

    fn count(&self, tokens: u64) -> Value {
        json!({"inputTokens": tokens})
    }

    fn request_id_header(&self) -> &'static str {
        "x-amzn-requestid"
    }

    fn encoder(&self, _: &[u8], _: &[Framing]) -> Box<dyn Encoder> {
        Box::new(EventStream)
    }
}
