use std::{sync::Arc, time::Duration};

use agent_core::{StopReason, Tokens};
use bytes::Bytes;
use serde_json::{Value, json};

use crate::{Gate, Received, Rejection};

/// What one request gets: a reply, built block by block, or a failure.
///
/// Start with [`say`], [`call`], [`think`] or [`Answer::new`] for a reply, and with [`error`], [`raw`], [`hang`] or
/// [`reset`] for a failure.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Answer {
    pub(crate) kind: Kind,
    pub(crate) pieces: Vec<Piece>,
    pub(crate) stop_reason: Option<StopReason>,
    pub(crate) stop_details: Value,
    pub(crate) usage: Option<Tokens>,
    pub(crate) usage_fields: Vec<(String, Value)>,
    pub(crate) output_tokens: Option<u64>,
    pub(crate) overlapping: bool,
    pub(crate) delivery: Delivery,
}

#[derive(Clone, Debug, Default)]
pub(crate) enum Kind {
    #[default]
    Reply,
    Failure(Failure),
    Computed(Computed),
}

#[derive(Clone, Debug)]
pub(crate) enum Failure {
    Error(Rejection),
    Raw { status: u16, content_type: String, body: Bytes },
    Hang,
    Reset,
}

#[derive(Clone, derive_more::Debug)]
#[debug("a function of the request")]
pub(crate) struct Computed(pub(crate) Arc<dyn Fn(&Received) -> Answer + Send + Sync>);

#[derive(Clone, Debug)]
pub(crate) enum Piece {
    Block(Draft),
    Event(Value),
    Hold(Hold),
    Fault(Fault),
}

/// A block that may still lack its id or signature.
#[derive(Clone, Debug)]
pub(crate) struct Draft {
    pub(crate) block: Value,
    /// Streamed in place of a call's `input`.
    pub(crate) raw_input: Option<String>,
    pub(crate) fault: Option<Fault>,
}

#[derive(Clone, Debug)]
pub(crate) enum Hold {
    For(Duration),
    Until(Gate),
}

impl Hold {
    pub(crate) async fn pass(&self) {
        match self {
            Self::For(duration) => tokio::time::sleep(*duration).await,
            Self::Until(gate) => gate.pass().await,
        }
    }
}

/// How an answer travels, whatever it says.
#[derive(Clone, Debug, Default)]
pub(crate) struct Delivery {
    pub(crate) holds: Vec<Hold>,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) framing: Vec<Framing>,
    pub(crate) chunk_bytes: Option<usize>,
    pub(crate) drip: Option<Duration>,
    pub(crate) edit_event: Option<fn(&mut Value)>,
}

/// A way for a stream to end too early.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// The body ends properly, but without `message_stop`.
    Eof,
    /// The connection is reset.
    Reset,
    /// Nothing more comes, and the connection stays open.
    Stall,
    /// An `error` event of the type that goes with this HTTP status, such as 529 for `overloaded_error`.
    Error(u16),
    /// An event that is not JSON; on Bedrock, a frame with a wrong checksum.
    Garbage,
    /// The body ends in the middle of an event or frame.
    Cut,
}

/// A way in which gateways rewrite a stream without changing what it means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Framing {
    /// Lines end in CRLF.
    CrLf,
    /// There are no `event:` lines.
    NoEventNames,
    /// No space follows a field's colon.
    NoSpace,
    /// A comment precedes each event.
    Comments,
    /// Each event's JSON is spread over several `data:` lines.
    MultilineData,
    /// A byte order mark comes first.
    Bom,
    /// `data: [DONE]` comes last.
    DoneMarker,
    /// The reply is one JSON message, although a stream was asked for.
    Unstreamed,
}

/// A reply that starts with this text.
pub fn say(text: impl Into<String>) -> Answer {
    Answer::new().say(text)
}

/// A reply that starts with a call of this tool.
pub fn call(tool: &str, input: Value) -> Answer {
    Answer::new().call(tool, input)
}

/// A reply that starts with signed thinking.
pub fn think(thinking: impl Into<String>) -> Answer {
    Answer::new().think(thinking)
}

/// An HTTP error with the API's body for this status, and this message.
pub fn error(status: u16, message: impl Into<String>) -> Answer {
    Rejection::new(status, message).into()
}

/// An HTTP response of exactly these bytes, such as a gateway's HTML page or a recorded stream.
pub fn raw(status: u16, content_type: &str, body: impl Into<Vec<u8>>) -> Answer {
    Answer::failure(Failure::Raw { status, content_type: content_type.to_owned(), body: body.into().into() })
}

/// No response at all, on a connection that stays open.
pub fn hang() -> Answer {
    Answer::failure(Failure::Hang)
}

/// The connection is reset before any response.
pub fn reset() -> Answer {
    Answer::failure(Failure::Reset)
}

/// An answer that is worked out when its request comes. A panic in `answer` is logged as a rejection.
pub fn computed(answer: impl Fn(&Received) -> Answer + Send + Sync + 'static) -> Answer {
    Answer { kind: Kind::Computed(Computed(Arc::new(answer))), ..Answer::default() }
}

impl From<Rejection> for Answer {
    fn from(error: Rejection) -> Self {
        Self::failure(Failure::Error(error))
    }
}

impl Answer {
    /// A reply with no content.
    pub fn new() -> Self {
        Self::default()
    }

    fn failure(failure: Failure) -> Self {
        Self { kind: Kind::Failure(failure), ..Self::default() }
    }

    fn then(mut self, piece: Piece) -> Self {
        self.pieces.push(piece);
        self
    }

    /// Adds a text block.
    pub fn say(self, text: impl Into<String>) -> Self {
        self.block(json!({"type": "text", "text": text.into()}))
    }

    /// Adds a call with a new id.
    pub fn call(self, tool: &str, input: Value) -> Self {
        self.block(json!({"type": "tool_use", "name": tool, "input": input}))
    }

    /// Adds a call with this id.
    pub fn call_with_id(self, id: &str, tool: &str, input: Value) -> Self {
        self.block(json!({"type": "tool_use", "id": id, "name": tool, "input": input}))
    }

    /// Adds a call whose arguments are streamed as this text, which need not be JSON.
    pub fn call_raw(self, tool: &str, input: impl Into<String>) -> Self {
        let block = json!({"type": "tool_use", "name": tool, "input": {}});
        self.then(Piece::Block(Draft { block, raw_input: Some(input.into()), fault: None }))
    }

    /// Adds thinking, signed so that it is valid only after the conversation that it answers.
    pub fn think(self, thinking: impl Into<String>) -> Self {
        self.block(json!({"type": "thinking", "thinking": thinking.into()}))
    }

    /// Adds redacted thinking, bound like [`think`](Self::think).
    pub fn think_redacted(self) -> Self {
        self.block(json!({"type": "redacted_thinking"}))
    }

    /// Adds any block. A call without an id gets one, and thinking without a signature is signed.
    pub fn block(self, block: Value) -> Self {
        self.then(Piece::Block(Draft { block, raw_input: None, fault: None }))
    }

    /// Adds any event to the stream.
    pub fn event(self, event: Value) -> Self {
        self.then(Piece::Event(event))
    }

    /// Pauses the stream here.
    pub fn pause(self, duration: Duration) -> Self {
        self.then(Piece::Hold(Hold::For(duration)))
    }

    /// Holds the stream here until the gate is open.
    pub fn wait(self, gate: &Gate) -> Self {
        self.then(Piece::Hold(Hold::Until(gate.clone())))
    }

    /// Breaks the stream here, after `message_start` and the blocks so far.
    pub fn fail(self, fault: Fault) -> Self {
        self.then(Piece::Fault(fault))
    }

    /// Breaks the stream halfway through the block that was added last. Panics if there is none.
    #[track_caller]
    pub fn fail_mid_block(mut self, fault: Fault) -> Self {
        let Some(Piece::Block(draft)) = self.pieces.last_mut() else { panic!("`fail_mid_block` must follow a block") };
        draft.fault = Some(fault);
        self
    }

    /// Sets the stop reason, which is otherwise `tool_use` with calls and `end_turn` without.
    pub fn stop(mut self, reason: StopReason) -> Self {
        self.stop_reason = Some(reason);
        self
    }

    /// Sets the API's `stop_details`.
    pub fn stop_details(mut self, details: Value) -> Self {
        self.stop_details = details;
        self
    }

    /// Reports and bills exactly these counts, in place of the simulated ones.
    pub fn usage(mut self, tokens: Tokens) -> Self {
        self.usage = Some(tokens);
        self
    }

    /// Adds a field to the reported usage, such as `speed` or `iterations`.
    pub fn usage_field(mut self, name: &str, value: Value) -> Self {
        self.usage_fields.push((name.to_owned(), value));
        self
    }

    /// Counts the reply as so many tokens. Like any reply, it is cut if that passes the request's `max_tokens`.
    pub fn output_tokens(mut self, tokens: u64) -> Self {
        self.output_tokens = Some(tokens);
        self
    }

    /// Streams as llama.cpp does: all blocks stop at the end, calls start with no `input`, and thinking is unsigned.
    pub fn overlapping(mut self) -> Self {
        self.overlapping = true;
        self
    }

    /// Waits before the response's first byte.
    pub fn delay(mut self, duration: Duration) -> Self {
        self.delivery.holds.push(Hold::For(duration));
        self
    }

    /// Sends no byte of the response until the gate is open.
    pub fn hold(mut self, gate: &Gate) -> Self {
        self.delivery.holds.push(Hold::Until(gate.clone()));
        self
    }

    /// Sets a response header, such as `retry-after`.
    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.delivery.headers.push((name.to_ascii_lowercase(), value.to_string()));
        self
    }

    /// Rewrites the stream in one more way.
    pub fn framed(mut self, framing: Framing) -> Self {
        self.delivery.framing.push(framing);
        self
    }

    /// Changes each event of the stream, as a gateway may. The bill stays that of the reply as it was scripted.
    pub fn edit_events(mut self, edit: fn(&mut Value)) -> Self {
        self.delivery.edit_event = Some(edit);
        self
    }

    /// Sends the body so many bytes at a time, splitting lines and characters.
    pub fn split_every(mut self, bytes: usize) -> Self {
        self.delivery.chunk_bytes = Some(bytes.max(1));
        self
    }

    /// Waits before each event: a slow stream that keeps delivering.
    pub fn drip(mut self, interval: Duration) -> Self {
        self.delivery.drip = Some(interval);
        self
    }
}
