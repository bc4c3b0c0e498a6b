use agent_core::{ModelError, ModelEvent, Reply};
use serde_json::{Value, json};

use super::{Dialect, Frame, Framing, MAX_EVENT_BYTES, MAX_STREAM_BYTES, Reading, assembler::Assembler};
use crate::{failure, json::Decoder};

const BOM: &[u8] = "\u{feff}".as_bytes();
/// How much of an answer that is no stream is kept, to say what it was.
const MAX_HEAD_BYTES: usize = 16 << 10;

/// What the body is, judged by its first bytes: gateways get the content type wrong.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    Unknown,
    Stream,
    Json,
    Page,
}

/// Turns the bytes of a successful answer into events and a reply, without I/O.
pub(super) struct Parser<'a> {
    shape: Shape,
    /// The start of the body; all of it if it is one JSON document.
    head: Vec<u8>,
    received: usize,
    framed: bool,
    framing: Box<dyn Framing>,
    decoder: Decoder,
    dialect: Box<dyn Dialect + 'a>,
    assembler: Assembler,
}

impl<'a> Parser<'a> {
    pub(super) fn new(reading: Reading<'a>) -> Self {
        Self {
            shape: Shape::Unknown,
            head: Vec::new(),
            received: 0,
            framed: false,
            framing: reading.framing,
            decoder: Decoder::default(),
            dialect: reading.dialect,
            assembler: Assembler::new(reading.model, reading.partial_events),
        }
    }

    /// Takes the next bytes. Gives the reply once it is complete.
    pub(super) fn push(&mut self, bytes: &[u8], events: &mut Vec<ModelEvent>) -> Result<Option<Reply>, ModelError> {
        self.received += bytes.len();
        if self.received > MAX_STREAM_BYTES {
            return Err(failure::too_large("the reply's stream", MAX_STREAM_BYTES));
        }
        if self.shape == Shape::Stream {
            let room = MAX_HEAD_BYTES.saturating_sub(self.head.len());
            self.head.extend_from_slice(&bytes[..bytes.len().min(room)]);
            return self.push_stream(bytes, events);
        }
        self.head.extend_from_slice(bytes);
        if self.shape == Shape::Unknown && !BOM.starts_with(&self.head) {
            self.head = self.head.strip_prefix(BOM).unwrap_or(&self.head).trim_ascii_start().to_vec();
            self.shape = match self.head.first() {
                None => Shape::Unknown,
                Some(b'{' | b'[') => Shape::Json,
                Some(b'<') => Shape::Page,
                Some(_) => Shape::Stream,
            };
        }
        match self.shape {
            Shape::Stream => self.push_stream(&self.head.clone(), events),
            Shape::Json if self.head.len() > MAX_EVENT_BYTES => Err(failure::too_large("the reply", MAX_EVENT_BYTES)),
            Shape::Page if self.head.len() > MAX_HEAD_BYTES => Err(self.not_a_reply()),
            _ => Ok(None),
        }
    }

    /// Takes the end of the body.
    pub(super) fn finish(&mut self, events: &mut Vec<ModelEvent>) -> Result<Reply, ModelError> {
        let mut frames = Vec::new();
        match self.shape {
            Shape::Stream => self.framing.finish(&mut frames),
            Shape::Json => frames.push(Frame { name: String::new(), data: self.head.clone() }),
            Shape::Unknown | Shape::Page => {}
        }
        if let Some(reply) = self.take_frames(frames, events)? {
            return Ok(reply);
        }
        let last = self.dialect.end(false)?;
        match self.assemble(last, events)? {
            Some(reply) => Ok(reply),
            None if self.assembler.has_started() || (self.framed && self.shape == Shape::Stream) => {
                Err(failure::broken("the stream ended before the reply did"))
            }
            None => Err(self.not_a_reply()),
        }
    }

    fn push_stream(&mut self, bytes: &[u8], events: &mut Vec<ModelEvent>) -> Result<Option<Reply>, ModelError> {
        let mut frames = Vec::new();
        let cutting = self.framing.push(bytes, &mut frames);
        match self.take_frames(frames, events)? {
            None => cutting.map(|()| None),
            reply => Ok(reply),
        }
    }

    fn take_frames(&mut self, frames: Vec<Frame>, events: &mut Vec<ModelEvent>) -> Result<Option<Reply>, ModelError> {
        for frame in frames {
            self.framed = true;
            let translated = self.translate(&frame)?;
            if let Some(reply) = self.assemble(translated, events)? {
                return Ok(Some(reply));
            }
        }
        Ok(None)
    }

    fn translate(&mut self, frame: &Frame) -> Result<Vec<Value>, ModelError> {
        if frame.data.trim_ascii() == b"[DONE]" {
            return self.dialect.end(true);
        }
        let name = frame.name.as_str();
        let mut value = match self.decoder.parse(&frame.data) {
            Ok(value) => value,
            Err(_) if name == "error" => failure::readable(&frame.data).into(),
            // Keep-alives of a gateway's own making carry nothing of the reply.
            Err(_) if !name.is_empty() && !name.starts_with("message") && !name.starts_with("content_block") => {
                return Ok(Vec::new());
            }
            Err(cause) => return Err(failure::broken(format!("the reply is cut short or is not JSON: {cause}"))),
        };
        let outer = value.get(0).unwrap_or(&value);
        if name == "error" || outer["type"] == "error" || !outer["error"].is_null() {
            return Err(failure::from_event(&value));
        }
        if let Some(fields) = value.as_object_mut().filter(|fields| !name.is_empty() && !fields.contains_key("type")) {
            fields.insert("type".to_owned(), json!(name));
        }
        self.dialect.translate(value)
    }

    fn assemble(&mut self, translated: Vec<Value>, events: &mut Vec<ModelEvent>) -> Result<Option<Reply>, ModelError> {
        for event in translated {
            if let Some(reply) = self.assembler.take(event, self.decoder.rejoined(), events)? {
                return Ok(Some(reply));
            }
        }
        Ok(None)
    }

    fn not_a_reply(&self) -> ModelError {
        let words = failure::readable(&self.head[..self.head.len().min(MAX_HEAD_BYTES)]);
        failure::broken(match self.shape {
            Shape::Unknown => "the server's answer was empty".to_owned(),
            Shape::Page => format!("the server answered with an HTML page, not a model's reply: {words}"),
            Shape::Stream | Shape::Json => format!("the server's answer is not a model's reply: {words}"),
        })
    }
}
