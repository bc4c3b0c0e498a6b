use agent_core::ModelError;

use super::{Frame, Framing, MAX_EVENT_BYTES};
use crate::errors;

/// Splits bytes into server-sent events, wherever the chunks end.
///
/// `sse-stream` is not used: it fails the whole stream on invalid UTF-8, an unknown field or a line with no colon, all of
/// which we tolerate from gateways. It also has no size limit and drops a last event that lacks its blank line.
#[derive(Default)]
pub(crate) struct SseFraming {
    line: Vec<u8>,
    after_cr: bool,
    event: Frame,
}

impl SseFraming {
    fn end_line(&mut self, frames: &mut Vec<Frame>) {
        let colon = memchr::memchr(b':', &self.line).unwrap_or(self.line.len());
        let value = self.line.get(colon + 1..).unwrap_or_default().trim_ascii_start();
        match &self.line[..colon] {
            b"data" => {
                self.event.data.extend_from_slice(value);
                self.event.data.push(b'\n');
            }
            b"event" => self.event.name = String::from_utf8_lossy(value.trim_ascii_end()).into_owned(),
            _ if self.line.is_empty() => {
                frames
                    .extend(Some(std::mem::take(&mut self.event)).filter(|event| !event.data.trim_ascii().is_empty()));
            }
            _ => {}
        }
        self.line.clear();
    }
}

impl Framing for SseFraming {
    fn push(&mut self, mut bytes: &[u8], frames: &mut Vec<Frame>) -> Result<(), ModelError> {
        while let Some(&first) = bytes.first() {
            if std::mem::take(&mut self.after_cr) && first == b'\n' {
                bytes = &bytes[1..];
                continue;
            }
            let end = memchr::memchr2(b'\r', b'\n', bytes);
            self.line.extend_from_slice(&bytes[..end.unwrap_or(bytes.len())]);
            if self.line.len() + self.event.data.len() > MAX_EVENT_BYTES {
                return Err(errors::too_large("an event of the stream", MAX_EVENT_BYTES));
            }
            let Some(end) = end else { break };
            self.after_cr = bytes[end] == b'\r';
            self.end_line(frames);
            bytes = &bytes[end + 1..];
        }
        Ok(())
    }

    /// Some gateways leave out the last blank line. An event that was really cut will not parse.
    fn finish(&mut self, frames: &mut Vec<Frame>) {
        self.end_line(frames);
        self.end_line(frames);
    }
}
