//! What Grep does with the matches in one file.

use std::{fs, io, path::Path};

use agent_core::{Secrets, permission::ReadFilter};
use grep_matcher::Matcher;
use grep_regex::RegexMatcher;
use grep_searcher::{Searcher, Sink, SinkContext, SinkMatch};

use super::listing::Listing;
use crate::files::{disk, operation::FileContext, text::mask_and_truncate};

const MAX_LINE: usize = 500;
/// How much of a long line is shown before its first match.
const LEADING_BYTES: usize = 100;

/// Searches one file. With `may_read`, links are resolved first, and a forbidden file is skipped.
pub(super) fn search(
    searcher: &mut Searcher,
    matcher: &RegexMatcher,
    path: &Path,
    may_read: Option<&ReadFilter>,
    sink: impl Sink<Error = io::Error>,
    context: &FileContext,
) -> io::Result<()> {
    let file = match may_read {
        None => disk::open_unchecked(path)?,
        Some(may_read) => match fs::canonicalize(path)? {
            real if may_read(&real) => disk::open(&real)?.0,
            _ => return Ok(()),
        },
    };
    searcher.search_reader(matcher, context.cancellable(file), sink)
}

pub(super) struct Counter {
    pub(super) matches: u64,
    pub(super) one_is_enough: bool,
}

impl Sink for Counter {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        self.matches += found.lines().count().max(1) as u64;
        Ok(!self.one_is_enough)
    }
}

/// Lists lines as grep prints them.
pub(super) struct Printer<'a> {
    pub(super) name: Option<String>,
    pub(super) matcher: &'a RegexMatcher,
    pub(super) only_matching: bool,
    pub(super) secrets: &'a Secrets,
    pub(super) listing: &'a mut Listing,
}

impl Printer<'_> {
    fn print(&mut self, text: &str, first_number: Option<u64>, separator: char) -> bool {
        text.lines().zip(0..).all(|(line, index)| {
            self.listing.push(|| {
                let number = first_number.map(|first| (first + index).to_string());
                let labels: String =
                    self.name.iter().chain(&number).map(|label| format!("{label}{separator}")).collect();
                let first_match = (line.len() > MAX_LINE).then(|| self.matcher.find(line.as_bytes()).ok()?).flatten();
                let start = line
                    .floor_char_boundary(first_match.map_or(0, |found| found.start().saturating_sub(LEADING_BYTES)));
                let ellipsis = if start > 0 { "…" } else { "" };
                format!("{labels}{ellipsis}{}", mask_and_truncate(&line.as_bytes()[start..], MAX_LINE, self.secrets))
            })
        })
    }
}

impl Sink for Printer<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        // Mask before cutting, since part of a secret would not be recognised.
        let text = String::from_utf8_lossy(found.bytes());
        let text = self.secrets.mask(&text);
        if !self.only_matching {
            return Ok(self.print(&text, found.line_number(), ':'));
        }
        let (matcher, bytes, mut number, mut counted) = (self.matcher, text.as_bytes(), found.line_number(), 0);
        let each = |part: grep_matcher::Match| {
            number = number.map(|line| line + memchr::memchr_iter(b'\n', &bytes[counted..part.start()]).count() as u64);
            counted = part.start();
            self.print(&String::from_utf8_lossy(&bytes[part]), number, ':')
        };
        matcher.find_iter(bytes, each).map_err(io::Error::other)?;
        Ok(!self.listing.overflowed)
    }

    fn context(&mut self, _: &Searcher, context: &SinkContext<'_>) -> io::Result<bool> {
        let text = String::from_utf8_lossy(context.bytes());
        Ok(self.print(&self.secrets.mask(&text), context.line_number(), '-'))
    }

    fn context_break(&mut self, _: &Searcher) -> io::Result<bool> {
        Ok(self.listing.push(|| "--".to_owned()))
    }
}
