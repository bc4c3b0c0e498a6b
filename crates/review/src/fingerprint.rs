//! Fingerprints. One is the hash of a finding's first line, followed by the hash of its title.
//!
//! A model words the same fault differently each time, so the first half alone decides whether a finding is known. The
//! second half tells apart findings on equal lines.

use std::{collections::BTreeSet, ops::RangeInclusive};

use sha2::{Digest, Sha256};

use crate::Finding;

const HALF_DIGITS: usize = 16;
/// How many of a finding's lines are compared with earlier findings.
const MAX_LINES: usize = 20;
/// How many lines above one such as `}` may serve to tell it from its like.
const MAX_LINES_ABOVE: usize = 5;

pub(crate) fn hash(parts: &[&str]) -> String {
    Sha256::digest(parts.join("\0"))[..HALF_DIGITS / 2].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Hashes of the path with each of these lines' text, whatever their numbers and white space. There is at least one.
pub(crate) fn line_hashes(path: &str, content: &str, numbers: RangeInclusive<u32>) -> Vec<String> {
    let lines: Vec<_> = content.lines().collect();
    let of_line = |number: u32| {
        let mut text = String::new();
        for line in lines.get(..number as usize).unwrap_or_default().iter().rev().take(1 + MAX_LINES_ABOVE) {
            text.extend(line.split_whitespace());
            if line.contains(char::is_alphanumeric) {
                break;
            }
        }
        hash(&[path, &text])
    };
    numbers.take(MAX_LINES).map(of_line).collect()
}

/// A fingerprint for this finding that none of the others has.
pub(crate) fn unique(finding: &Finding, others: &[Finding]) -> String {
    let title = finding.title.to_lowercase();
    (0_u32..)
        .map(|repeat| format!("{}{}", finding.line_hashes[0], hash(&[&title, &repeat.to_string()])))
        .find(|fingerprint| others.iter().all(|other| other.fingerprint != *fingerprint))
        .expect("there are fewer findings than numbers")
}

pub(crate) fn is_well_formed(text: &str) -> bool {
    text.len() == 2 * HALF_DIGITS && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Whether each finding is among the earlier ones. Each of those accounts for one finding at most, so that a second
/// fault on the same line is new.
pub(crate) fn find_known(findings: &[Finding], earlier: &BTreeSet<String>) -> Vec<bool> {
    let mut unused = earlier.clone();
    let mut known: Vec<_> = findings.iter().map(|finding| unused.remove(&finding.fingerprint)).collect();
    for lines in [1, MAX_LINES] {
        for (finding, is_known) in findings.iter().zip(&mut known).filter(|(_, is_known)| !**is_known) {
            let is_on_its_lines =
                |old: &&String| finding.line_hashes.iter().take(lines).any(|hash| old.starts_with(hash));
            *is_known = unused.iter().find(is_on_its_lines).cloned().is_some_and(|old| unused.remove(&old));
        }
    }
    known
}
