//! The difference between two contents, in a form that can be applied in both directions and holds no secret.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use agent_core::Secrets;
use serde::{Deserialize, Serialize};
use similar::{Algorithm, DiffOp, DiffTag};

use crate::{repo_path::Bytes, version::ObjectId};

/// After this long a comparison settles for a longer delta.
const DIFF_TIMEOUT: Duration = Duration::from_millis(500);
/// The largest content that is stored. It also bounds what a damaged session can make this process allocate.
pub(crate) const MAX_CONTENT: u64 = 32 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Delta {
    pub from: ObjectId,
    pub to: ObjectId,
    hunks: Vec<Hunk>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Hunk {
    /// How many unchanged bytes come before the hunk.
    keep: usize,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    old: Vec<Piece>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    new: Vec<Piece>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Piece {
    Bytes(Bytes),
    /// A part of the secret that has this mask and length.
    Secret {
        mask: String,
        length: usize,
        part: Range<usize>,
    },
}

impl Piece {
    fn len(&self) -> usize {
        match self {
            Self::Bytes(Bytes(bytes)) => bytes.len(),
            Self::Secret { part, .. } => part.len().min(MAX_CONTENT as usize),
        }
    }
}

pub(crate) fn lines(content: &[u8]) -> Vec<&[u8]> {
    content.split_inclusive(|byte| *byte == b'\n').collect()
}

pub(crate) fn compare(old: &[&[u8]], new: &[&[u8]]) -> Vec<DiffOp> {
    similar::capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(Instant::now() + DIFF_TIMEOUT))
}

impl Delta {
    pub(crate) fn between(from: (&ObjectId, &[u8]), to: (&ObjectId, &[u8]), secrets: &Secrets) -> Self {
        let (old, new) = (from.1, to.1);
        let (old_secrets, new_secrets) = (secrets.find_all(old), secrets.find_all(new));
        let mut done = 0;
        let hunks = differences(old, new).into_iter().map(|(removed, added)| Hunk {
            keep: removed.start - std::mem::replace(&mut done, removed.end),
            old: pieces(old, removed, &old_secrets),
            new: pieces(new, added, &new_secrets),
        });
        Self { from: from.0.clone(), to: to.0.clone(), hunks: hunks.collect() }
    }

    /// Roughly how many bytes the delta takes in a session.
    pub(crate) fn size(&self) -> u64 {
        let hunks = self.hunks.iter().map(|hunk| 32 + hunk.old.iter().chain(&hunk.new).map(Piece::len).sum::<usize>());
        hunks.sum::<usize>() as u64
    }

    /// Given the content `id` at one end, returns that at the other. A secret that is no longer known becomes zeros, so
    /// the caller must check the result's id.
    pub(crate) fn apply(&self, id: &ObjectId, mut content: &[u8], secrets: &Secrets) -> Option<Vec<u8>> {
        let mut result = Vec::with_capacity(content.len());
        for Hunk { keep, old, new } in &self.hunks {
            let (removed, added) = if *id == self.from { (old, new) } else { (new, old) };
            let (kept, rest) = content.split_at_checked(*keep)?;
            result.extend_from_slice(kept);
            content = rest.get(removed.iter().map(Piece::len).sum()..)?;
            for piece in added {
                match piece {
                    Piece::Bytes(Bytes(bytes)) => result.extend_from_slice(bytes),
                    Piece::Secret { mask, length, part } => match secrets.unmask(mask, *length) {
                        Some(secret) => result.extend_from_slice(secret.get(part.clone())?),
                        None => result.resize(result.len() + piece.len(), 0),
                    },
                }
                if result.len() as u64 > MAX_CONTENT {
                    return None;
                }
            }
        }
        result.extend_from_slice(content);
        Some(result)
    }
}

/// The ranges that differ: found line by line, and then cut down to the bytes, for the sake of very long lines.
fn differences(old: &[u8], new: &[u8]) -> Vec<(Range<usize>, Range<usize>)> {
    let (all_old, all_new) = trim_common(old, new, 0..old.len(), 0..new.len());
    if all_old.is_empty() || all_new.is_empty() {
        return vec![(all_old, all_new)];
    }
    let (old_lines, new_lines) = (lines(&old[all_old.clone()]), lines(&new[all_new.clone()]));
    let (mut old_at, mut new_at, mut found) = (all_old.start, all_new.start, Vec::new());
    for step in compare(&old_lines, &new_lines) {
        let advance = |at: &mut usize, lines: &[&[u8]]| {
            let end = *at + lines.iter().map(|line| line.len()).sum::<usize>();
            std::mem::replace(at, end)..end
        };
        let removed = advance(&mut old_at, &old_lines[step.old_range()]);
        let added = advance(&mut new_at, &new_lines[step.new_range()]);
        if step.tag() != DiffTag::Equal {
            found.push(trim_common(old, new, removed, added));
        }
    }
    found
}

/// Trims the common prefix and suffix from two ranges, without splitting a character.
fn trim_common(old: &[u8], new: &[u8], removed: Range<usize>, added: Range<usize>) -> (Range<usize>, Range<usize>) {
    const BLOCK: usize = 1024;
    let (old, new) = (&old[removed.clone()], &new[added.clone()]);
    let is_inside_character = |bytes: &[u8], at: usize| bytes.get(at).is_some_and(|byte| byte & 0xc0 == 0x80);

    let blocks = old.chunks_exact(BLOCK).zip(new.chunks_exact(BLOCK)).take_while(|(old, new)| old == new).count();
    let mut head = blocks * BLOCK;
    head += old[head..].iter().zip(&new[head..]).take_while(|(old, new)| old == new).count();
    head -= (0..head.min(3)).take_while(|back| is_inside_character(new, head - back)).count();

    let (old, new) = (&old[head..], &new[head..]);
    let blocks = old.rchunks_exact(BLOCK).zip(new.rchunks_exact(BLOCK)).take_while(|(old, new)| old == new).count();
    let mut tail = blocks * BLOCK;
    tail += old.iter().rev().skip(tail).zip(new.iter().rev().skip(tail)).take_while(|(old, new)| old == new).count();
    tail -= (0..tail.min(3)).take_while(|ahead| is_inside_character(new, new.len() - tail + ahead)).count();
    (removed.start + head..removed.end - tail, added.start + head..added.end - tail)
}

fn pieces(content: &[u8], range: Range<usize>, secrets: &[(Range<usize>, String)]) -> Vec<Piece> {
    let (mut pieces, mut at) = (Vec::new(), range.start);
    let plain = |part: Range<usize>| (!part.is_empty()).then(|| Piece::Bytes(Bytes(content[part].to_vec())));
    for (span, mask) in secrets.iter().take_while(|(span, _)| span.start < range.end) {
        let (start, end) = (span.start.max(at), span.end.min(range.end));
        if start < end {
            pieces.extend(plain(at..start));
            let part = start - span.start..end - span.start;
            pieces.push(Piece::Secret { mask: mask.clone(), length: span.len(), part });
            at = end;
        }
    }
    pieces.extend(plain(at..range.end));
    pieces
}
