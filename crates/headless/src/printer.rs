//! Writes messages in one of the three formats.

use std::{collections::VecDeque, io};

use agent_core::{Event, EventKind};
use tokio::io::{AsyncWrite, AsyncWriteExt};

use crate::{Encoder, defuse, line::to_line, protocol::StreamMessage, result::final_text};

/// The shape of a run's output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Each turn's last text. An error is left for the caller to report.
    #[default]
    Text,
    /// Each turn's result on one line.
    Json,
    /// Each turn's messages as one array, on one line.
    JsonArray,
    /// Every message on a line of its own.
    StreamJson,
}

/// Writes a conversation's events, and flushes after each.
///
/// Its methods are safe to cancel: what a dropped call left unwritten goes out first on the next.
#[derive(Debug)]
pub struct Printer<W> {
    writer: W,
    format: Format,
    encoder: Encoder,
    unwritten: VecDeque<u8>,
    array: TurnArray,
    defuses_text: bool,
}

/// Writes a turn's messages as one JSON array while they come, so that a long turn is not held in memory.
#[derive(Debug, Default)]
struct TurnArray {
    is_open: bool,
    /// Messages between turns wait, since only a turn is sure to close the array.
    waiting: Vec<StreamMessage>,
}

impl TurnArray {
    fn add(&mut self, messages: Vec<StreamMessage>, starts: bool, ends: bool, output: &mut VecDeque<u8>) {
        self.waiting.extend(messages);
        if !(self.is_open || starts || ends) {
            return;
        }
        for message in self.waiting.drain(..) {
            output.push_back(if self.is_open { b',' } else { b'[' });
            output.extend(to_line(&message).as_bytes());
            self.is_open = true;
        }
        if ends {
            output.extend(b"]\n");
            self.is_open = false;
        }
    }
}

impl<W: AsyncWrite + Unpin> Printer<W> {
    /// A printer that writes `encoder`'s messages in this format.
    pub fn new(writer: W, format: Format, encoder: Encoder) -> Self {
        Self { writer, format, encoder, unwritten: VecDeque::new(), array: TurnArray::default(), defuses_text: false }
    }

    /// Sets whether text passes through [`defuse`], for output that a CI runner reads. JSON is always defused.
    #[must_use]
    pub fn defuse_text(mut self, wanted: bool) -> Self {
        self.defuses_text = wanted;
        self
    }

    /// The encoder, for replacing its facts.
    pub fn encoder_mut(&mut self) -> &mut Encoder {
        &mut self.encoder
    }

    /// Writes what the format shows of this event. It waits while the reader is behind.
    pub async fn print(&mut self, event: &Event) -> io::Result<()> {
        let result = event.turn_result();
        match (self.format, result) {
            (Format::StreamJson, _) => {
                self.encoder.encode(event).iter().for_each(|message| self.queue_line(&to_line(message)));
            }
            (Format::JsonArray, _) => {
                let starts = event.parent_call.is_none() && matches!(event.kind, EventKind::TurnStarted(_));
                self.array.add(self.encoder.encode(event), starts, result.is_some(), &mut self.unwritten);
            }
            (Format::Json, Some(_)) => {
                self.encoder.encode(event).last().iter().for_each(|message| self.queue_line(&to_line(message)));
            }
            (Format::Text, Some(result)) => {
                let text = final_text(result);
                if result.is_success() || !text.is_empty() {
                    self.queue_line(&if self.defuses_text { defuse(&text) } else { text.as_str().into() });
                }
            }
            _ => {}
        }
        if self.unwritten.is_empty() { Ok(()) } else { self.flush().await }
    }

    /// Writes whatever a cancelled call left over.
    pub async fn flush(&mut self) -> io::Result<()> {
        self.writer.write_all_buf(&mut self.unwritten).await?;
        self.writer.flush().await
    }

    fn queue_line(&mut self, line: &str) {
        self.unwritten.extend(line.as_bytes());
        self.unwritten.push_back(b'\n');
    }
}
