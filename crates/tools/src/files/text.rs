//! Text as a file stores it, and as a model is shown it.

use std::{borrow::Cow, ops::Range};

use agent_core::Secrets;
use encoding_rs::{Encoding, UTF_8, UTF_16LE};
use memchr::{memchr, memmem};

/// A NUL this early marks a file as binary.
pub(super) const SNIFF_BYTES: usize = 8 << 10;

/// A file's text, in a form from which the same bytes can be made again.
#[derive(Default)]
pub(super) struct Text<'a> {
    /// The encoding that a byte-order mark names.
    bom: Option<&'static Encoding>,
    /// The text as UTF-8. Bytes that were invalid in the file stay as they were.
    pub(super) body: Cow<'a, [u8]>,
}

impl<'a> Text<'a> {
    pub(super) fn decode(bytes: &'a [u8]) -> Result<Self, &'static str> {
        let (bom, body) = match Encoding::for_bom(bytes) {
            None => (None, bytes.into()),
            Some((encoding, mark)) if encoding == UTF_8 => (Some(encoding), bytes[mark..].into()),
            Some((encoding, mark)) => {
                let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..]);
                (Some(encoding), text.ok_or("it is damaged UTF-16")?.into_owned().into_bytes().into())
            }
        };
        let text = Self { bom, body };
        if is_binary(&text.body) { Err("it is a binary file") } else { Ok(text) }
    }

    /// The bytes of a file that is stored like this one and holds `body`.
    pub(super) fn encode(&self, body: &[u8]) -> Vec<u8> {
        match self.bom {
            None => body.to_vec(),
            Some(encoding) if encoding == UTF_8 => ["\u{feff}".as_bytes(), body].concat(),
            Some(encoding) => {
                let to_bytes = if encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
                [0xfeff].into_iter().chain(String::from_utf8_lossy(body).encode_utf16()).flat_map(to_bytes).collect()
            }
        }
    }

    /// Whether the whole text is valid Unicode. If not, the file's encoding is unknown.
    pub(super) fn is_unicode(&self) -> bool {
        str::from_utf8(&self.body).is_ok()
    }

    pub(super) fn has_bom(&self) -> bool {
        self.bom.is_some()
    }

    /// Whether the text has line ends, and all are CRLF.
    pub(super) fn is_crlf(&self) -> bool {
        let pairs = memmem::find_iter(&self.body, b"\r\n").count();
        pairs > 0 && pairs == memchr::memchr_iter(b'\n', &self.body).count()
    }
}

pub(super) fn is_binary(text: &[u8]) -> bool {
    memchr(0, &text[..text.len().min(SNIFF_BYTES)]).is_some()
}

/// Text with each CRLF as LF, which is how `Read` shows it.
pub(super) struct LfText {
    pub(super) bytes: Vec<u8>,
    /// The offsets in `bytes` of the line ends that were CRLF.
    crlf_offsets: Vec<usize>,
}

impl LfText {
    pub(super) fn new(text: &[u8]) -> Self {
        let (mut bytes, mut crlf_offsets, mut done) = (Vec::with_capacity(text.len()), Vec::new(), 0);
        for pair in memmem::find_iter(text, b"\r\n") {
            bytes.extend_from_slice(&text[done..pair]);
            crlf_offsets.push(bytes.len());
            done = pair + 1;
        }
        bytes.extend_from_slice(&text[done..]);
        Self { bytes, crlf_offsets }
    }

    /// Maps a range back to the original text. It never separates a CR from its LF.
    pub(super) fn original(&self, range: Range<usize>) -> Range<usize> {
        let place = |at: usize| at + self.crlf_offsets.partition_point(|&end| end < at);
        place(range.start)..place(range.end)
    }

    /// Whether the line end at this offset was CRLF.
    pub(super) fn was_crlf(&self, line_end: usize) -> bool {
        self.crlf_offsets.binary_search(&line_end).is_ok()
    }

    /// The number of the line that holds this offset.
    pub(super) fn line_of(&self, at: usize) -> usize {
        1 + memchr::memchr_iter(b'\n', &self.bytes[..at]).count()
    }
}

/// The first `limit` bytes of a text. It is masked first, since part of a secret would not be recognised.
pub(super) fn mask_and_truncate(text: &[u8], limit: usize, secrets: &Secrets) -> String {
    let text = String::from_utf8_lossy(text);
    let text = secrets.mask(&text);
    let end = text.floor_char_boundary(limit);
    if end == text.len() { text.into_owned() } else { format!("{}… [{} more bytes]", &text[..end], text.len() - end) }
}

/// "1 line" or "2 lines".
pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
