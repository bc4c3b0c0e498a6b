mod reply;
mod request;

use hyper::http::request::Parts;
use serde_json::{Value, json};

use super::{Access, ChatServer, Dialect, Encoder, Endpoint, parse_json};
use crate::{Framing, Rejection, validate::Envelope};

/// OpenAI's Responses API.
pub(super) struct Responses;

impl Dialect for Responses {
    fn endpoint(&self, path: &str) -> Option<Endpoint> {
        match path.rsplit_once("/v1/responses")?.1 {
            "" => Some(Endpoint::Messages),
            "/input_tokens" => Some(Endpoint::CountTokens),
            _ => None,
        }
    }

    fn body(&self, head: &Parts, body: &[u8]) -> Result<Value, Rejection> {
        let body = parse_json(body)?;
        match self.endpoint(head.uri.path()) {
            Some(Endpoint::CountTokens) => request::prompt(&body, &[]),
            _ => request::translate(&body),
        }
    }

    fn envelope(&self, head: &Parts, body: &[u8], access: &Access) -> Result<Envelope, Rejection> {
        ChatServer::OpenAi.envelope(head, body, access)
    }

    fn error(&self, error: &Rejection, request_id: &str) -> Value {
        ChatServer::OpenAi.error(error, request_id)
    }

    fn request_id_header(&self) -> &'static str {
        ChatServer::OpenAi.request_id_header()
    }

    fn count(&self, tokens: u64) -> Value {
        json!({"object": "response.input_tokens", "input_tokens": tokens})
    }

    fn message(&self, message: Value) -> Value {
        reply::whole(&message)
    }

    fn encoder(&self, _: &[u8], framing: &[Framing]) -> Box<dyn Encoder> {
        Box::new(reply::Events::new(framing))
    }
}

/// Ends the id of an item that came after reasoning, and may not be sent back without it.
const AFTER_REASONING: &str = "_r";
