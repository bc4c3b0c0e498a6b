//! Tells the model why an edit matched nothing or too much, and what to try next.

use std::{fmt::Write, ops::Range, path::Path};

use agent_core::Secrets;
use memchr::{memchr, memmem, memmem::Finder, memrchr};

use super::{
    look_alike,
    notebook::is_notebook,
    text::{LfText, mask_and_truncate},
};

const MATCHES_SHOWN: usize = 8;
const MATCH_BYTES: usize = 160;
const QUOTE_BYTES: usize = 2_000;

pub(super) fn ambiguous(text: &LfText, finder: &Finder, secrets: &Secrets) -> String {
    let count = finder.find_iter(&text.bytes).count().max(2);
    let mut message = format!(
        "old_string matches in {count} places, so nothing was changed. Add nearby lines to single one out, or set \
         replace_all. Matches start in these lines:"
    );
    let mut from = 0;
    for _ in 0..MATCHES_SHOWN {
        let Some(start) = text.bytes.get(from..).and_then(|rest| finder.find(rest)).map(|at| from + at) else { break };
        let line = whole_lines(text, start..start);
        from = line.end + 1;
        let shown = mask_and_truncate(&text.bytes[line], MATCH_BYTES, secrets);
        let _ = write!(message, "\n{}\t{shown}", text.line_of(start));
    }
    message
}

pub(super) fn not_found(text: &LfText, wanted: &str, path: &Path, secrets: &Secrets) -> String {
    let quote = |range: Range<usize>| {
        let first = text.line_of(range.start);
        format!(
            "From line {first} the file has:\n{}",
            mask_and_truncate(&text.bytes[whole_lines(text, range)], QUOTE_BYTES, secrets)
        )
    };
    let advice = if let Some(mask) = secrets.find_mask(wanted) {
        format!("{mask} stands for a secret and is not in the file. Match only the text before or after it.")
    } else if wanted.contains('\u{fffd}') && str::from_utf8(&text.bytes).is_err() {
        "\u{fffd} stands for bytes that are not UTF-8. Match only the text before or after it.".to_owned()
    } else if let Some(range) = find_ignoring_whitespace(&text.bytes, wanted) {
        format!("It differs only in whitespace (tabs, spaces or line breaks). {}", quote(range))
    } else if let Some((range, codes)) = find_look_alike(&text.bytes, wanted) {
        format!("The file's text only looks the same{codes}. Copy it exactly, or match around it. {}", quote(range))
    } else if is_notebook(path) {
        "Edit sees a notebook's raw JSON, in which each line of a cell is a quoted string.".to_owned()
    } else if wanted.lines().all(is_numbered) {
        "Leave out the number and the tab that Read puts before each line.".to_owned()
    } else if let Some(range) = find_by_one_line(&text.bytes, wanted) {
        format!("Part of it does match. {}", quote(range))
    } else {
        "Read the part again and copy the text exactly.".to_owned()
    };
    format!("old_string was not found, so nothing was changed. {advice}")
}

fn whole_lines(text: &LfText, range: Range<usize>) -> Range<usize> {
    let start = memrchr(b'\n', &text.bytes[..range.start]).map_or(0, |end| end + 1);
    start..memchr(b'\n', &text.bytes[range.end..]).map_or(text.bytes.len(), |ahead| range.end + ahead)
}

fn is_numbered(line: &str) -> bool {
    line.split_once('\t').is_some_and(|(number, _)| number.trim_start().parse::<u64>().is_ok())
}

fn find_ignoring_whitespace(text: &[u8], wanted: &str) -> Option<Range<usize>> {
    let strip = |bytes: &[u8]| bytes.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect::<Vec<_>>();
    let wanted = strip(wanted.as_bytes());
    let last = wanted.len().checked_sub(1)?;
    let found = memmem::find(&strip(text), &wanted)?;
    let mut places = (0..text.len()).filter(|&at| !text[at].is_ascii_whitespace()).skip(found).peekable();
    Some(*places.peek()?..places.nth(last)? + 1)
}

/// Where the text differs from `wanted` only in look-alike characters and whitespace, and which those are.
fn find_look_alike(text: &[u8], wanted: &str) -> Option<(Range<usize>, String)> {
    fn plain(text: &str) -> impl Iterator<Item = (usize, char)> {
        let parts = text.char_indices().flat_map(|(at, whole)| look_alike::plain(whole).map(move |part| (at, part)));
        parts.filter(|(_, part)| !part.is_whitespace())
    }
    let text = str::from_utf8(text).ok().filter(|text| !(text.is_ascii() && wanted.is_ascii()))?;
    let [plain_text, plain_wanted]: [String; 2] =
        [text, wanted].map(|text| plain(text).map(|(_, part)| part).collect());
    let skipped = plain_text[..plain_text.find(&plain_wanted)?].chars().count();
    let mut places = plain(text).map(|(at, _)| at).skip(skipped).peekable();
    let (start, last) = (*places.peek()?, places.nth(plain_wanted.chars().count().checked_sub(1)?)?);
    // Up to the next character that counts, so that an accent on the last one is named too.
    let end = places.find(|at| *at > last).unwrap_or(text.len());
    Some((start..last, look_alike::name_differences(&text[start..end], wanted)))
}

/// Where `wanted` would lie, going by one of its first lines that the file holds exactly once.
fn find_by_one_line(text: &[u8], wanted: &str) -> Option<Range<usize>> {
    wanted.lines().take(20).map(str::trim).filter(|line| line.len() >= 8).find_map(|line| {
        let mut places = memmem::find_iter(text, line);
        let place = places.next().filter(|_| places.next().is_none())?;
        let start = place.saturating_sub(wanted.find(line)?);
        Some(start..text.len().min(start + wanted.len()))
    })
}
