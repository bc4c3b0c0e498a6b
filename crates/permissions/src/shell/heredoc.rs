use std::mem;

use super::{ParseError, Step, Word, scanner::Scanner, word::WordChars};

const MAX_DELIMITER: usize = 64;
const UNCLEAR_END: ParseError = "the end of a here-document is missing or unclear";

/// A here-document whose body starts on the next line.
pub(super) struct Heredoc {
    delimiter: String,
    expands: bool,
    strips_tabs: bool,
    /// The index of the step that the here-document belongs to, once that command is complete.
    pub(super) step: Option<usize>,
}

impl Heredoc {
    pub(super) fn new(delimiter: &Word, strips_tabs: bool) -> Result<Self, ParseError> {
        let is_simple = delimiter.text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        if !is_simple || delimiter.raw.contains('$') || !(1..=MAX_DELIMITER).contains(&delimiter.text.len()) {
            return Err("a here-document has an unusual delimiter");
        }
        Ok(Self {
            delimiter: delimiter.text.clone(),
            expands: delimiter.raw == delimiter.text,
            strips_tabs,
            step: None,
        })
    }

    /// The lengths of the body and of the line that ends it.
    fn measure(&self, text: &str, is_nested: bool) -> Result<(usize, usize), ParseError> {
        let (mut length, mut is_continued) = (0, false);
        for whole_line in text.split_inclusive('\n') {
            let line = whole_line.strip_suffix('\n').unwrap_or(whole_line);
            let line = if self.strips_tabs { line.trim_start_matches('\t') } else { line };
            // Bash joins continued lines before it looks for the end, and in a substitution it accepts `EOF)`.
            let may_end_joined = is_continued && self.delimiter.ends_with(line);
            if may_end_joined || (is_nested && line.starts_with(&self.delimiter) && line != self.delimiter) {
                break;
            }
            if line == self.delimiter {
                return Ok((length, whole_line.len()));
            }
            is_continued = self.expands && line.ends_with('\\');
            length += whole_line.len();
        }
        Err(UNCLEAR_END)
    }
}

impl Scanner<'_> {
    /// Reads the bodies of the here-documents that the line just ended has opened.
    pub(super) fn heredoc_bodies(&mut self) -> Result<(), ParseError> {
        for heredoc in mem::take(&mut self.heredocs) {
            let (length, end_length) = heredoc.measure(self.rest(), self.depth > 1)?;
            let (whole, start, end) = (self.source, self.at, self.at + length);
            if heredoc.expands {
                self.source = &whole[..end];
                self.interpolated(&mut WordChars::default(), false)?;
                self.source = whole;
            }
            if let Some(Step::Run(command)) = heredoc.step.and_then(|step| self.steps.get_mut(step)) {
                command.input = Some(whole[start..end].to_owned());
                command.expanded_input.extend(command.input.clone().filter(|_| heredoc.expands));
            }
            self.outline[start..start + length.saturating_sub(1)].fill(b'.');
            self.at = end + end_length;
        }
        Ok(())
    }
}
