use agent_core::{ModelError, ModelEvent, Reply};
use serde_json::{Value, json};

use super::{Frame, Framing, MAX_EVENT_BYTES, MAX_STREAM_BYTES, ReplyFormat, Translator, assembler::Assembler};
use crate::{errors, json::Decoder};

const BOM: &[u8] = "\u{feff}".as_bytes();
/// How the names of the events that carry a reply start.
const REPLY_EVENTS: [&str; 3] = ["message", "content_block", "response."];
/// How much of a body that is not a stream is kept, to quote in the error.
const MAX_HEAD_BYTES: usize = 16 << 10;

/// What the body is, judged by its first bytes: gateways get the content type wrong.
#[derive(Clone, Copy, PartialEq, Eq)]
enum BodyKind {
    Unknown,
    Stream,
    Json,
    Html,
}

/// Turns the bytes of a successful answer into events and a reply, without I/O.
pub(super) struct Parser<'a> {
    kind: BodyKind,
    /// The start of the body; all of it if it is one JSON document.
    head: Vec<u8>,
    received: usize,
    saw_frame: bool,
    framing: Box<dyn Framing>,
    decoder: Decoder,
    translator: Box<dyn Translator + 'a>,
    assembler: Assembler,
}

impl<'a> Parser<'a> {
    pub(super) fn new(format: ReplyFormat<'a>) -> Self {
        Self {
            kind: BodyKind::Unknown,
            head: Vec::new(),
            received: 0,
            saw_frame: false,
            framing: format.framing,
            decoder: Decoder::default(),
            translator: format.translator,
            assembler: Assembler::new(format.model, format.partial_events),
        }
    }

    /// Handles the next bytes, and returns the reply once it is complete.
    pub(super) fn push(&mut self, bytes: &[u8], events: &mut Vec<ModelEvent>) -> Result<Option<Reply>, ModelError> {
        self.received += bytes.len();
        if self.received > MAX_STREAM_BYTES {
            return Err(errors::too_large("the reply's stream", MAX_STREAM_BYTES));
        }
        if self.kind == BodyKind::Stream {
            let room = MAX_HEAD_BYTES.saturating_sub(self.head.len());
            self.head.extend_from_slice(&bytes[..bytes.len().min(room)]);
            return self.push_stream(bytes, events);
        }
        self.head.extend_from_slice(bytes);
        if self.kind == BodyKind::Unknown && !BOM.starts_with(&self.head) {
            self.head = self.head.strip_prefix(BOM).unwrap_or(&self.head).trim_ascii_start().to_vec();
            self.kind = match self.head.first() {
                None => BodyKind::Unknown,
                Some(b'{' | b'[') => BodyKind::Json,
                Some(b'<') => BodyKind::Html,
                Some(_) => BodyKind::Stream,
            };
        }
        match self.kind {
            BodyKind::Stream => self.push_stream(&self.head.clone(), events),
            BodyKind::Json if self.head.len() > MAX_EVENT_BYTES => Err(errors::too_large("the reply", MAX_EVENT_BYTES)),
            BodyKind::Html if self.head.len() > MAX_HEAD_BYTES => Err(self.unexpected_body()),
            _ => Ok(None),
        }
    }

    /// Handles the end of the body.
    pub(super) fn finish(&mut self, events: &mut Vec<ModelEvent>) -> Result<Reply, ModelError> {
        let mut frames = Vec::new();
        match self.kind {
            BodyKind::Stream => self.framing.finish(&mut frames),
            BodyKind::Json => frames.push(Frame { name: String::new(), data: self.head.clone() }),
            BodyKind::Unknown | BodyKind::Html => {}
        }
        if let Some(reply) = self.handle_frames(frames, events)? {
            return Ok(reply);
        }
        let last = self.translator.end(false)?;
        match self.assemble(last, events)? {
            Some(reply) => Ok(reply),
            None if self.assembler.has_started() || (self.saw_frame && self.kind == BodyKind::Stream) => {
                Err(errors::broken("the stream ended before the reply did"))
            }
            None => Err(self.unexpected_body()),
        }
    }

    fn push_stream(&mut self, bytes: &[u8], events: &mut Vec<ModelEvent>) -> Result<Option<Reply>, ModelError> {
        let mut frames = Vec::new();
        let framing_result = self.framing.push(bytes, &mut frames);
        match self.handle_frames(frames, events)? {
            None => framing_result.map(|()| None),
            reply => Ok(reply),
        }
    }

    fn handle_frames(&mut self, frames: Vec<Frame>, events: &mut Vec<ModelEvent>) -> Result<Option<Reply>, ModelError> {
        for frame in frames {
            self.saw_frame = true;
            let translated = self.translate(&frame)?;
            if let Some(reply) = self.assemble(translated, events)? {
                return Ok(Some(reply));
            }
        }
        Ok(None)
    }

    fn translate(&mut self, frame: &Frame) -> Result<Vec<Value>, ModelError> {
        if frame.data.trim_ascii() == b"[DONE]" {
            return self.translator.end(true);
        }
        let name = frame.name.as_str();
        let mut value = match self.decoder.parse(&frame.data) {
            Ok(value) => value,
            Err(_) if name == "error" => errors::plain_text(&frame.data).into(),
            // Keep-alives of a gateway's own making carry nothing of the reply.
            Err(_) if !name.is_empty() && !REPLY_EVENTS.iter().any(|start| name.starts_with(start)) => {
                return Ok(Vec::new());
            }
            Err(cause) => return Err(errors::broken(format!("the reply is cut short or is not JSON: {cause}"))),
        };
        let outer = value.get(0).unwrap_or(&value);
        if name == "error" || outer["type"] == "error" || !outer["error"].is_null() {
            return Err(errors::from_event(&value));
        }
        if let Some(fields) = value.as_object_mut().filter(|fields| !name.is_empty() && !fields.contains_key("type")) {
            fields.insert("type".to_owned(), json!(name));
        }
        self.translator.translate(value)
    }

    fn assemble(&mut self, translated: Vec<Value>, events: &mut Vec<ModelEvent>) -> Result<Option<Reply>, ModelError> {
        for event in translated {
            if let Some(mut reply) = self.assembler.push(event, self.decoder.rejoined(), events)? {
                self.translator.complete(&mut reply);
                return Ok(Some(reply));
            }
        }
        Ok(None)
    }

    fn unexpected_body(&self) -> ModelError {
        let words = errors::plain_text(&self.head[..self.head.len().min(MAX_HEAD_BYTES)]);
        errors::broken(match self.kind {
            BodyKind::Unknown => "the server's answer was empty".to_owned(),
            BodyKind::Html => format!("the server answered with an HTML page, not a model's reply: {words}"),
            BodyKind::Stream | BodyKind::Json => format!("the server's answer is not a model's reply: {words}"),
        })
    }
}
