//! Splits the host's input into lines of JSON.

use encoding_rs::{Decoder, UTF_8};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};

/// Twice what the API takes in one request.
const MAX_LINE_BYTES: usize = 64 << 20;
const READ_BYTES: usize = 64 << 10;

/// A message, or what is wrong with its line.
pub(super) type Line = Result<Value, String>;

pub(super) struct Lines<R> {
    reader: BufReader<R>,
    /// Switches to UTF-16 if the input starts with that byte-order mark.
    decoder: Decoder,
    /// The text that is decoded but not yet returned.
    text: String,
    count: u64,
    has_ended: bool,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub(super) fn new(reader: R) -> Self {
        let reader = BufReader::with_capacity(READ_BYTES, reader);
        Self { reader, decoder: UTF_8.new_decoder(), text: String::new(), count: 0, has_ended: false }
    }

    /// The next line that is not blank.
    pub(super) async fn next(&mut self) -> Option<Line> {
        while !(self.has_ended && self.text.is_empty()) {
            self.count += 1;
            let number = self.count;
            let Some(line) = self.take_line().await else {
                return Some(Err(format!("line {number} is longer than the limit of {} MiB", MAX_LINE_BYTES >> 20)));
            };
            let line = line.trim_start_matches('\u{feff}').trim();
            if !line.is_empty() {
                let message =
                    serde_json::from_str(line).or_else(|_| serde_json::from_str(&replace_lone_surrogates(line)));
                return Some(message.map_err(|error| format!("line {number} is not JSON ({error})")));
            }
        }
        None
    }

    /// The next line; `None` for one that is too long, which is dropped as it arrives.
    async fn take_line(&mut self) -> Option<String> {
        let (mut searched, mut dropped) = (0, 0);
        loop {
            let line_end = self.text[searched..].find('\n').map(|at| searched + at + 1);
            if let Some(end) = line_end.or(self.has_ended.then_some(self.text.len())) {
                let rest = self.text.split_off(end);
                let line = std::mem::replace(&mut self.text, rest);
                return (dropped + line.len() <= MAX_LINE_BYTES).then_some(line);
            }
            if dropped + self.text.len() > MAX_LINE_BYTES {
                dropped += std::mem::take(&mut self.text).len();
            }
            searched = self.text.len();
            self.read_more().await;
        }
    }

    /// Decodes the next bytes. A read error counts as the end of the input.
    async fn read_more(&mut self) {
        let bytes = self.reader.fill_buf().await.unwrap_or_default();
        self.has_ended = bytes.is_empty();
        let mut text = String::with_capacity(self.decoder.max_utf8_buffer_length(bytes.len()).unwrap_or(READ_BYTES));
        let (_, used, _) = self.decoder.decode_to_string(bytes, &mut text, self.has_ended);
        self.reader.consume(used);
        self.text += &text;
    }
}

/// Replaces each escaped half of a surrogate pair, which is what JavaScript writes for a string cut inside an emoji.
fn replace_lone_surrogates(mut json: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut mended = String::with_capacity(json.len());
    while let Some(at) = json.find('\\') {
        let (before, escape) = json.split_at(at);
        let (length, replacement) = match (unit(escape), escape.get(6..).and_then(unit)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => (12, None),
            (Some(0xD800..=0xDFFF), _) => (6, Some("\\ufffd")),
            _ => (escape.ceil_char_boundary(2), None),
        };
        mended.extend([before, replacement.unwrap_or(&escape[..length])]);
        json = &escape[length..];
    }
    mended + json
}
