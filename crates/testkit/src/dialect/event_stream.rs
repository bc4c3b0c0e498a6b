use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::Encoder;
use crate::prompt::string;

const STRING_HEADER: u8 = 7;
/// Two lengths and two checksums.
const OVERHEAD: usize = 16;

/// AWS's binary event stream.
pub(super) struct EventStream;

fn frame(kind: &str, name: &str, payload: &Value) -> Vec<u8> {
    let mut headers = Vec::new();
    for (key, value) in
        [(&*format!(":{kind}-type"), name), (":content-type", "application/json"), (":message-type", kind)]
    {
        headers.push(key.len() as u8);
        headers
            .extend(key.bytes().chain([STRING_HEADER]).chain((value.len() as u16).to_be_bytes()).chain(value.bytes()));
    }
    let payload = payload.to_string();
    let lengths = [OVERHEAD + headers.len() + payload.len(), headers.len()];
    let mut frame: Vec<u8> = lengths.into_iter().flat_map(|length| (length as u32).to_be_bytes()).collect();
    frame.extend(crc32fast::hash(&frame).to_be_bytes());
    frame.extend(headers.into_iter().chain(payload.bytes()));
    frame.extend(crc32fast::hash(&frame).to_be_bytes());
    frame
}

fn chunk(event: &Value) -> Vec<u8> {
    // Bedrock pads its chunks with a field `p`.
    frame("event", "chunk", &json!({"bytes": BASE64_STANDARD.encode(event.to_string()), "p": "abcdefgh"}))
}

impl Encoder for EventStream {
    fn content_type(&self) -> &'static str {
        "application/vnd.amazon.eventstream"
    }

    fn event(&mut self, event: &Value) -> Vec<u8> {
        let exception = match (string(&event["type"]), string(&event["error"]["type"])) {
            ("ping", _) => return Vec::new(),
            ("error", "rate_limit_error") => "throttlingException",
            ("error", "overloaded_error") => "serviceUnavailableException",
            ("error", "invalid_request_error") => "validationException",
            ("error", "timeout_error") => "modelTimeoutException",
            ("error", "api_error") => "internalServerException",
            ("error", _) => "modelStreamErrorException",
            _ => return chunk(event),
        };
        frame("exception", exception, &json!({"message": event["error"]["message"]}))
    }

    fn garbage(&mut self) -> Vec<u8> {
        let mut frame = chunk(&json!({"type": "ping"}));
        frame.iter_mut().rev().take(1).for_each(|checksum| *checksum ^= 1);
        frame
    }
}
