//! Cuts a page of numbered lines out of a stream, holding no more than the page.

use std::{
    fmt::Write,
    io::{self, BufRead, BufReader, Cursor, Read},
};

use agent_core::{Secrets, secrets::MaskedStream};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::text::{SNIFF_BYTES, is_binary};

/// How far the end of a long line is looked for, in a stream that is not read to its end.
const MAX_SKIPPED: u64 = 64 << 20;
const CUT_MARK: &str = "…[cut]";

/// The lines that a `Read` call asks for.
#[derive(Clone, Copy)]
pub(super) struct LineRange {
    /// The first line, counted from 1.
    pub(super) first: usize,
    pub(super) max_lines: usize,
    pub(super) max_bytes: usize,
    pub(super) max_line_bytes: usize,
}

#[derive(Default)]
pub(super) struct Page {
    pub(super) numbered: String,
    pub(super) plain: String,
    pub(super) lines: usize,
    /// The number of the first line that was too long and was cut.
    pub(super) first_cut: Option<usize>,
    /// The lines in the whole stream, if it was read to its end.
    pub(super) total: Option<usize>,
}

/// Reads a page from `source`. With `count_all`, it reads on to count the remaining lines.
pub(super) fn page(source: impl Read, range: LineRange, count_all: bool, secrets: &Secrets) -> io::Result<Page> {
    let mut decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
    let mut head = Vec::new();
    decoded.by_ref().take(SNIFF_BYTES as u64).read_to_end(&mut head)?;
    if is_binary(&head) {
        return Err(io::Error::other("it is a binary file; inspect it with a command such as `file` or `xxd`"));
    }
    let source = BufReader::with_capacity(64 << 10, head.chain(decoded));
    let mut text = BufReader::new(Masked { source, masker: secrets.stream(), ready: Cursor::default() });

    let (mut page, mut seen, mut line) = (Page::default(), 0, Vec::new());
    while seen + 1 < range.first && text.skip_until(b'\n')? > 0 {
        seen += 1;
    }
    while page.lines < range.max_lines {
        line.clear();
        let limit = range.max_line_bytes;
        // Two more bytes, for the line end.
        if text.by_ref().take(limit as u64 + 2).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        seen += 1;
        let is_endless =
            !line.ends_with(b"\n") && text.by_ref().take(MAX_SKIPPED).skip_until(b'\n')? as u64 == MAX_SKIPPED;
        let content = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(&line);
        let content = String::from_utf8_lossy(content);
        let (shown, is_cut) = (&content[..content.floor_char_boundary(limit)], content.len() > limit);
        let fits = page.numbered.len() + shown.len() <= range.max_bytes;
        if fits {
            let _ = writeln!(page.numbered, "{seen}\t{shown}{}", if is_cut { CUT_MARK } else { "" });
            let _ = writeln!(page.plain, "{shown}");
            page.lines += 1;
            page.first_cut = page.first_cut.or(is_cut.then_some(seen));
        }
        if is_endless || !(fits || count_all) {
            return Ok(page);
        }
        if !fits {
            break;
        }
    }
    while count_all && text.skip_until(b'\n')? > 0 {
        seen += 1;
    }
    page.total = text.fill_buf()?.is_empty().then_some(seen);
    Ok(page)
}

/// A reader that masks secrets. It comes first, since a line number or a cut inside a secret would defeat masking.
struct Masked<R> {
    source: R,
    masker: MaskedStream,
    ready: Cursor<Vec<u8>>,
}

impl<R: BufRead> Read for Masked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.ready.fill_buf()?.is_empty() {
            let chunk = self.source.fill_buf()?;
            let length = chunk.len();
            if length == 0 {
                self.ready = Cursor::new(self.masker.finish());
                break;
            }
            self.ready = Cursor::new(self.masker.push(chunk).into_owned());
            self.source.consume(length);
        }
        self.ready.read(buffer)
    }
}
