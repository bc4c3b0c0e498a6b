//! Divides a change into prompts that each fit one request.

use std::fmt::Write;

use crate::{Change, Omission, change::File, hunk::Line, text};

/// The most of a prompt that the names of the other parts' files take.
const MAX_OTHER_FILES_BYTES: usize = 4000;

/// As much of a change as one request holds.
#[derive(Debug)]
pub struct Part<'a> {
    change: &'a Change,
    pieces: Vec<Piece<'a>>,
    /// Its place among the parts, from 1.
    number: usize,
    total: usize,
}

/// A file's diff, or some lines of it.
#[derive(Debug)]
struct Piece<'a> {
    file: &'a File,
    text: String,
    /// The first and last line of the new file that it shows.
    lines: Option<(u32, u32)>,
    is_whole_file: bool,
}

impl Change {
    /// Parts that together show every line once, each with at most `max_bytes` of diff. A file is divided only if it is
    /// larger than that, and a line never is.
    pub fn parts(&self, max_bytes: usize) -> Vec<Part<'_>> {
        let (mut groups, mut room) = (Vec::<Vec<Piece>>::new(), 0);
        for piece in self.files.iter().flat_map(|file| pieces(file, max_bytes)) {
            let size = piece.text.len();
            match groups.last_mut() {
                Some(group) if size <= room => group.push(piece),
                _ => {
                    groups.push(vec![piece]);
                    room = max_bytes;
                }
            }
            room = room.saturating_sub(size);
        }
        let total = groups.len();
        (1..).zip(groups).map(|(number, pieces)| Part { change: self, pieces, number, total }).collect()
    }
}

impl Part<'_> {
    /// The diff with line numbers, and what the caller wants the review to focus on. The diff is a stranger's text, so
    /// send the prompt verbatim, without expanding `@file` or commands in it.
    pub fn prompt(&self, focus: Option<&str>) -> String {
        let mut paragraphs = vec!["Review this change. Paths start at the top of the repository.".to_owned()];
        if !self.change.range.is_checked_out {
            paragraphs.push(format!(
                "The change is commit {}, but the checkout is at another commit. Where they differ, trust the diff.",
                self.change.range.new
            ));
        }
        if self.total > 1 {
            paragraphs.push(format!(
                "The change is large, and this is part {} of {}. Report only on the lines below, since the other parts \
                 have their own reviews. {}",
                self.number,
                self.total,
                self.other_files()
            ));
        }
        paragraphs.push(format!("<diff>\n{}</diff>", self.pieces.iter().map(|piece| &*piece.text).collect::<String>()));
        paragraphs.extend(focus.map(|focus| format!("The person who asked for this review adds: {focus}")));
        paragraphs.join("\n\n")
    }

    fn other_files(&self) -> String {
        let is_here = |file: &File| self.pieces.iter().any(|piece| std::ptr::eq(piece.file, file));
        let mut names = String::new();
        for file in self.change.files.iter().filter(|file| !is_here(file)) {
            if names.len() > MAX_OTHER_FILES_BYTES {
                names += " and more";
                break;
            }
            let _ = write!(names, " {:?}", file.path);
        }
        if names.is_empty() { names } else { format!("They hold:{names}") }
    }

    /// Its files, as not reviewed for this reason.
    pub(crate) fn omissions(&self, reason: &str) -> impl Iterator<Item = Omission> {
        self.pieces.iter().map(move |piece| Omission {
            path: piece.file.path.clone(),
            reason: match piece.lines.filter(|_| !piece.is_whole_file) {
                Some((first, last)) => format!("lines {first} to {last}: {reason}"),
                None => reason.to_owned(),
            },
        })
    }
}

fn pieces(file: &File, max_bytes: usize) -> Vec<Piece<'_>> {
    let notes = if file.notes.is_empty() { String::new() } else { format!(" ({})", file.notes.join(", ")) };
    let header = format!("File {}{notes}\n", serde_json::Value::from(&*file.path));
    let start = || Piece { file, text: header.clone(), lines: None, is_whole_file: false };
    let (mut pieces, mut piece) = (Vec::new(), start());
    for (index, hunk) in file.hunks.iter().enumerate() {
        for (place, line) in hunk.lines.iter().enumerate() {
            let gap = if index > 0 && place == 0 { "   ...\n" } else { "" };
            let row = format!("{gap}{}", row(line));
            if piece.text.len() + row.len() > max_bytes && piece.text.len() > header.len() {
                pieces.push(std::mem::replace(&mut piece, start()));
            }
            piece.text += &row;
            if let Some(number) = line.number {
                piece.lines = Some((piece.lines.map_or(number, |(first, _)| first), number));
            }
        }
    }
    piece.is_whole_file = pieces.is_empty();
    pieces.push(piece);
    pieces
}

/// Every row starts with our own columns, so a file's content cannot pass for a header or for the end of the diff.
fn row(line: &Line) -> String {
    let number = line.number.map(|number| number.to_string()).unwrap_or_default();
    format!("{number:>6} {}{}\n", line.sign, text::with_escapes(&line.text))
}
