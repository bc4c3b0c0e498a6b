//! Reads a reply: bytes are split into frames, translated into the Messages API's events, and assembled.

mod assembler;
mod block;
mod parser;
mod sse;
#[cfg(test)]
mod tests;
mod usage;

use std::time::Duration;

use agent_core::{ModelError, Observer, Reply, Request};
use agent_transport::Body;
use serde_json::{Value, json};
use tokio::time::timeout;

use self::parser::Parser;
pub(crate) use self::{block::new_call_id, sse::SseFraming};
use crate::{errors, resolved_model::ResolvedModel};

pub(crate) const MAX_EVENT_BYTES: usize = 32 << 20;
const MAX_STREAM_BYTES: usize = 128 << 20;
/// How long the caller is kept waiting for the end of a body whose reply is complete.
const DRAIN_WAIT: Duration = Duration::from_millis(5);
const DRAIN_LIMIT: Duration = Duration::from_secs(2);

/// One event of a stream, not yet parsed.
#[derive(Default)]
pub(crate) struct Frame {
    /// Empty if the stream does not name its events.
    pub(crate) name: String,
    pub(crate) data: Vec<u8>,
}

/// Splits a response body into frames.
pub(crate) trait Framing: Send {
    /// Adds the frames that `bytes` complete, also those that come before an error.
    fn push(&mut self, bytes: &[u8], frames: &mut Vec<Frame>) -> Result<(), ModelError>;

    /// Adds what the end of the body completes.
    fn finish(&mut self, _frames: &mut Vec<Frame>) {}
}

/// Translates a server's events into those of the Messages API.
pub(crate) trait Translator: Send {
    fn translate(&mut self, event: Value) -> Result<Vec<Value>, ModelError>;

    /// The events that the end of the stream implies. `saw_done` is set if the server sent `[DONE]`.
    fn end(&mut self, _announced: bool) -> Result<Vec<Value>, ModelError> {
        Ok(Vec::new())
    }

    /// Adds to the finished reply what the Messages API's events have no place for.
    fn complete(&mut self, _reply: &mut Reply) {}
}

/// The Messages API itself, where a gateway may send the whole message instead of a stream.
struct MessagesEvents;

impl Translator for MessagesEvents {
    fn translate(&mut self, mut event: Value) -> Result<Vec<Value>, ModelError> {
        if event["role"] != "assistant" || !event["content"].is_array() {
            return Ok(vec![event]);
        }
        let Value::Array(blocks) = std::mem::replace(&mut event["content"], json!([])) else { return Ok(Vec::new()) };
        let delta = json!({"stop_reason": event["stop_reason"].take(), "stop_details": event["stop_details"].take()});
        let ending = json!({"type": "message_delta", "delta": delta, "usage": event["usage"]});
        let mut events = vec![json!({"type": "message_start", "message": event})];
        for (index, block) in blocks.into_iter().enumerate() {
            events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
            events.push(json!({"type": "content_block_stop", "index": index}));
        }
        events.extend([ending, json!({"type": "message_stop"})]);
        Ok(events)
    }
}

/// How a provider frames and encodes its reply.
pub(crate) struct ReplyFormat<'a> {
    model: String,
    partial_events: bool,
    pub(crate) framing: Box<dyn Framing>,
    pub(crate) translator: Box<dyn Translator + 'a>,
}

impl ReplyFormat<'_> {
    /// Expects the Messages API's events, as server-sent events.
    pub(crate) fn new(request: &Request, model: &ResolvedModel) -> Self {
        let (model, partial_events) = (model.name.clone(), request.partial_events);
        Self { model, partial_events, framing: Box::new(SseFraming::default()), translator: Box::new(MessagesEvents) }
    }
}

pub(crate) async fn read(
    mut body: Body,
    format: ReplyFormat<'_>,
    observer: &dyn Observer,
) -> Result<Reply, ModelError> {
    let mut parser = Parser::new(format);
    let mut events = Vec::new();
    loop {
        let outcome = match body.chunk().await.map_err(errors::from_transport)? {
            Some(bytes) => parser.push(&bytes, &mut events),
            None => parser.finish(&mut events).map(Some),
        };
        for event in events.drain(..) {
            observer.observe(event).await;
        }
        if let Some(reply) = outcome? {
            release(body).await;
            return Ok(reply);
        }
    }
}

/// Reads the body to its end, without which an HTTP/1 connection cannot be used again.
async fn release(mut body: Body) {
    async fn drain(body: &mut Body) {
        while let Ok(Some(_)) = body.chunk().await {}
    }
    if timeout(DRAIN_WAIT, drain(&mut body)).await.is_err() {
        tokio::spawn(async move { timeout(DRAIN_LIMIT, drain(&mut body)).await });
    }
    // Another task puts the connection back in the pool; the next request should find it there.
    tokio::task::yield_now().await;
}
