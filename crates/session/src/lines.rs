//! A file as lines, and the fields that a line of any transcript may have.

use std::{
    borrow::Cow,
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
};

use agent_core::{Block, Id, StopReason, Timestamp};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

/// Eight times the largest request that the API takes.
const MAX_LINE: u64 = 256 << 20;

/// Reads a line at a time into one buffer.
pub(crate) struct Lines<'a> {
    reader: BufReader<io::Take<&'a File>>,
    buffer: Vec<u8>,
    number: u64,
    offset: u64,
}

pub(crate) struct Line<'a> {
    pub(crate) number: u64,
    pub(crate) offset: u64,
    pub(crate) bytes: &'a [u8],
}

impl<'a> Lines<'a> {
    pub(crate) fn of(file: &'a File) -> io::Result<Self> {
        Self::within(file, 0, u64::MAX)
    }

    pub(crate) fn within(mut file: &'a File, offset: u64, length: u64) -> io::Result<Self> {
        file.seek(SeekFrom::Start(offset))?;
        Ok(Self { reader: BufReader::with_capacity(1 << 16, file.take(length)), buffer: Vec::new(), number: 0, offset })
    }

    /// The next line that is not blank. One that is too long is cut, and so cannot be parsed.
    pub(crate) fn next(&mut self) -> io::Result<Option<Line<'_>>> {
        loop {
            let offset = self.offset;
            self.buffer.clear();
            let mut length = self.reader.by_ref().take(MAX_LINE).read_until(b'\n', &mut self.buffer)?;
            if length == 0 {
                return Ok(None);
            }
            if length as u64 == MAX_LINE && !self.buffer.ends_with(b"\n") {
                length += self.reader.skip_until(b'\n')?;
            }
            self.offset += length as u64;
            self.number += 1;
            if !self.buffer.trim_ascii().is_empty() {
                let bytes = self.buffer.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.buffer).trim_ascii();
                return Ok(Some(Line { number: self.number, offset, bytes }));
            }
        }
    }
}

/// A line's outer fields. The large ones are parsed only by those who need them.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Envelope<'a> {
    #[serde(rename = "type")]
    pub(crate) kind: String,
    pub(crate) subtype: Option<String>,
    pub(crate) agent_format: Option<u64>,
    pub(crate) uuid: Option<String>,
    pub(crate) parent_uuid: Option<String>,
    pub(crate) session_id: Option<String>,
    pub(crate) timestamp: Option<String>,
    pub(crate) cwd: Option<String>,
    pub(crate) request_id: Option<String>,
    pub(crate) custom_title: Option<String>,
    #[serde(rename = "costUSD")]
    pub(crate) cost_usd: Option<f64>,
    pub(crate) is_sidechain: bool,
    pub(crate) is_meta: bool,
    pub(crate) is_compact_summary: bool,
    pub(crate) is_api_error_message: bool,
    #[serde(borrow)]
    pub(crate) message: Option<&'a RawValue>,
    #[serde(borrow)]
    pub(crate) tool_use_result: Option<&'a RawValue>,
    #[serde(borrow)]
    pub(crate) compact_metadata: Option<&'a RawValue>,
    #[serde(borrow)]
    pub(crate) agent_record: Option<&'a RawValue>,
}

/// The `message` of an assistant line.
#[derive(Deserialize)]
pub(crate) struct ReplyPart {
    #[serde(default)]
    pub(crate) id: String,
    #[serde(default)]
    pub(crate) model: String,
    #[serde(deserialize_with = "agent_core::message::deserialize_content")]
    pub(crate) content: Vec<Block>,
    pub(crate) stop_reason: Option<StopReason>,
    #[serde(default)]
    pub(crate) usage: Value,
}

/// Why a line cannot be used.
pub(crate) type LineError = Cow<'static, str>;

/// Parses a field that the line must have.
pub(crate) fn required<'a, T: Deserialize<'a>>(field: Option<&'a RawValue>) -> Result<T, LineError> {
    serde_json::from_str(field.ok_or("a field is missing")?.get()).map_err(|error| error.to_string().into())
}

impl<'a> Envelope<'a> {
    pub(crate) fn parse(line: &'a [u8]) -> Result<Self, LineError> {
        match serde_json::from_slice(line) {
            Ok(envelope) if line.starts_with(b"{") => Ok(envelope),
            Err(error) if error.is_eof() => Err("it is cut short".into()),
            _ => Err("it is not a JSON record".into()),
        }
    }

    /// Whether this crate wrote the line. Either field is enough, in case the other is damaged.
    pub(crate) fn is_native(&self) -> bool {
        self.agent_format.is_some() || self.agent_record.is_some()
    }

    pub(crate) fn is_message(&self) -> bool {
        matches!(self.kind.as_str(), "user" | "assistant") && self.uuid.is_some()
    }

    pub(crate) fn id(&self) -> Option<Id> {
        self.uuid.as_ref()?.parse().ok()
    }

    pub(crate) fn time(&self) -> Timestamp {
        self.timestamp.as_ref().and_then(|time| time.parse().ok()).unwrap_or_default()
    }
}
