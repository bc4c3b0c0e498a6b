use agent_core::ModelError;
use aws_smithy_eventstream::frame::read_message_from;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::BytesMut;

use crate::{
    errors, json,
    stream::{Frame, Framing, MAX_EVENT_BYTES},
};

/// AWS's binary event stream, in which each chunk wraps one event of the Messages API.
#[derive(Default)]
pub(super) struct EventStreamFraming {
    buffer: BytesMut,
}

impl Framing for EventStreamFraming {
    fn push(&mut self, bytes: &[u8], frames: &mut Vec<Frame>) -> Result<(), ModelError> {
        self.buffer.extend_from_slice(bytes);
        while let Some(prefix) = self.buffer.first_chunk() {
            let length = u32::from_be_bytes(*prefix) as usize;
            if length > MAX_EVENT_BYTES {
                return Err(damaged("its length is past the limit of 32 MiB"));
            }
            if self.buffer.len() < length {
                break;
            }
            frames.extend(decode_frame(self.buffer.split_to(length))?);
        }
        Ok(())
    }
}

fn decode_frame(frame: BytesMut) -> Result<Option<Frame>, ModelError> {
    let message = read_message_from(frame).map_err(damaged)?;
    let header = |name: &str| {
        let found = message.headers().iter().find(|header| header.name().as_str() == name);
        found.and_then(|header| header.value().as_string().ok()).map_or("", |value| value.as_str())
    };
    match header(":message-type") {
        "exception" => Err(exception(header(":exception-type"), message.payload())),
        "error" => Err(exception(header(":error-code"), header(":error-message").as_bytes())),
        "event" if header(":event-type") == "chunk" => {
            let chunk = json::parse(message.payload()).map_err(damaged)?;
            let encoded = chunk["bytes"].as_str().ok_or_else(|| damaged("it holds no bytes"))?;
            Ok(Some(Frame { name: String::new(), data: BASE64_STANDARD.decode(encoded).map_err(damaged)? }))
        }
        _ => Ok(None),
    }
}

fn exception(name: &str, payload: &[u8]) -> ModelError {
    let status = match name.to_ascii_lowercase().trim_end_matches("exception") {
        "validation" => 400,
        "throttling" => 429,
        _ => 500,
    };
    let body = json::parse(payload).unwrap_or_else(|_| errors::plain_text(payload).into());
    let mut error = errors::from_json(Some(status), &body);
    error.kind = errors::aws_kind(name).unwrap_or(error.kind);
    error.message = format!("{name}: {}", error.message);
    error
}

fn damaged(cause: impl std::fmt::Display) -> ModelError {
    errors::broken(format!("a frame of the stream is damaged: {cause}"))
}
