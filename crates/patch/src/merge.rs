//! A three-way merge of lines.

use similar::{DiffOp, DiffTag};

use crate::delta::{compare, lines};

/// How much of the original must be found around each changed place.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum MergeContext {
    /// The line before and the line after, as in a merge by git.
    Neighbours,
    /// Only the lines that are replaced.
    None,
}

/// Applies the change from `from` to `to` to the text `onto`. `None` on a conflict, or if any of them is binary.
pub(crate) fn merge3(from: &[u8], to: &[u8], onto: &[u8], context: MergeContext) -> Option<Vec<u8>> {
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
    let mut positions = vec![None; from.len() + 2];
    (positions[0], positions[from.len() + 1]) = (Some(0), Some(onto.len() + 1));
    for step in compare(&from, &onto) {
        if let DiffOp::Equal { old_index, new_index, len } = step {
            (1..=len).for_each(|line| positions[old_index + line] = Some(new_index + line));
        }
    }
    let (mut merged, mut done, mut at) = (Vec::new(), 0, 0);
    for step in compare(&from, &to) {
        let (start, length) = (at, step.old_range().len());
        at += length;
        if step.tag() == DiffTag::Equal {
            continue;
        }
        let margin = usize::from(context == MergeContext::Neighbours || length == 0);
        let needed = &positions[start + 1 - margin..=at + margin];
        let first = needed[0]?;
        if !needed.iter().zip(first..).all(|(position, expected)| *position == Some(expected)) {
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
