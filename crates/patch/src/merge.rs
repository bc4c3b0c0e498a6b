//! Makes one text's change in another text.

use similar::{DiffOp, DiffTag};

use crate::delta::{compare, lines};

/// How much of the original must be found around each changed place.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Context {
    /// The line before and the line after, as in a merge by git.
    Neighbours,
    /// Only the lines that are replaced.
    None,
}

/// `onto` with the change that turns `from` into `to`; `None` if it has its own at such a place, or any is binary.
pub(crate) fn carry(from: &[u8], to: &[u8], onto: &[u8], context: Context) -> Option<Vec<u8>> {
    if from == onto {
        return Some(to.to_vec());
    }
    if from == to {
        return Some(onto.to_vec());
    }
    if [from, to, onto].iter().any(|text| text.contains(&0)) {
        return None;
    }
    let (from, to, onto) = (lines(from), lines(to), lines(onto));
    // Where each line of `from` is in `onto`, counted from 1. The two ends count as lines.
    let mut places = vec![None; from.len() + 2];
    (places[0], places[from.len() + 1]) = (Some(0), Some(onto.len() + 1));
    for step in compare(&from, &onto) {
        if let DiffOp::Equal { old_index, new_index, len } = step {
            (1..=len).for_each(|line| places[old_index + line] = Some(new_index + line));
        }
    }
    let (mut merged, mut done, mut at) = (Vec::new(), 0, 0);
    for step in compare(&from, &to) {
        let (start, length) = (at, step.old_range().len());
        at += length;
        if step.tag() == DiffTag::Equal {
            continue;
        }
        let margin = usize::from(context == Context::Neighbours || length == 0);
        let needed = &places[start + 1 - margin..=at + margin];
        let first = needed[0]?;
        if !needed.iter().zip(first..).all(|(place, expected)| *place == Some(expected)) {
            return None;
        }
        let begin = first + margin - 1;
        merged.extend(onto.get(done..begin)?.iter().chain(&to[step.new_range()]).copied());
        done = begin + length;
    }
    merged.extend(&onto[done..]);
    // Only the last line may lack its line break.
    merged.iter().rev().skip(1).all(|line| line.ends_with(b"\n")).then(|| merged.concat())
}
