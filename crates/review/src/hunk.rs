//! The hunks of one file's diff.

use std::ops::RangeInclusive;

#[derive(Debug, Default)]
pub(crate) struct Hunk {
    pub lines: Vec<Line>,
}

#[derive(Debug)]
pub(crate) struct Line {
    /// `+`, `-` or a space.
    pub sign: char,
    /// Its number in the new file, unless it was removed.
    pub number: Option<u32>,
    pub text: String,
}

impl Hunk {
    /// Reads the hunks of a patch for one file.
    pub(crate) fn parse(patch: &str) -> Vec<Self> {
        let (mut hunks, mut next) = (Vec::<Self>::new(), 0);
        for line in patch.lines() {
            if let Some(start) = first_new_line(line) {
                hunks.push(Self::default());
                next = start;
            } else if let (Some(hunk), Some(sign @ ('+' | '-' | ' '))) = (hunks.last_mut(), line.chars().next()) {
                let number = (sign != '-').then_some(next);
                next += u32::from(number.is_some());
                hunk.lines.push(Line { sign, number, text: line[1..].to_owned() });
            }
        }
        hunks
    }

    /// The hunk of a file that was added (`+`) or deleted (`-`).
    pub(crate) fn of_whole_file(sign: char, content: &str) -> Self {
        let line =
            |(number, text): (u32, &str)| Line { sign, number: (sign == '+').then_some(number), text: text.into() };
        Self { lines: (1..).zip(content.lines()).map(line).collect() }
    }

    /// The lines of the new file that it shows.
    pub(crate) fn range(&self) -> Option<RangeInclusive<u32>> {
        let numbers = || self.lines.iter().filter_map(|line| line.number);
        Some(numbers().next()?..=numbers().next_back()?)
    }
}

/// Reads `C` from a header such as `@@ -A,B +C,D @@`.
fn first_new_line(header: &str) -> Option<u32> {
    header.strip_prefix("@@ -")?.split_once(" +")?.1.split([',', ' ']).next()?.parse().ok()
}
