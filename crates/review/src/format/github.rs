//! The body of `POST /repos/{owner}/{repo}/pulls/{number}/reviews`.

use serde_json::{Value, json};

use super::markdown::{block, code, inline, prose};
use crate::{Finding, Omission, Review, text};

/// A body that reports findings starts with this, then their fingerprints. It counts nowhere else in a body, so no
/// text from a model can forge it.
const MARKER_START: &str = "<!-- agent-review:";
const MARKER_END: &str = " -->";

// The shares of GitHub's 65,536 characters.
const SUMMARY_BYTES: usize = 2500;
const OUTSIDE_BYTES: usize = 30_000;
const NOT_REVIEWED_BYTES: usize = 12_000;
const LEFT_OUT_BYTES: usize = 3000;

pub(super) fn render(review: &Review) -> Value {
    let comments: Vec<_> = review.findings().iter().filter(|finding| finding.in_diff).map(comment).collect();
    let mut request = json!({"event": "COMMENT", "body": body(review), "comments": comments});
    if let Some(commit) = &review.change.range.commit {
        request["commit_id"] = commit.as_str().into();
    }
    request
}

pub(crate) fn marked_fingerprints(body: &str) -> impl Iterator<Item = &str> {
    let marked = body.lines().next().and_then(|line| line.strip_prefix(MARKER_START)?.strip_suffix(MARKER_END));
    marked.unwrap_or_default().split_whitespace()
}

fn marker<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> String {
    let fingerprints: String = findings.into_iter().map(|finding| format!(" {}", finding.fingerprint)).collect();
    format!("{MARKER_START}{fingerprints}{MARKER_END}")
}

fn comment(finding: &Finding) -> Value {
    let mut comment = json!({
        "path": finding.path,
        "line": finding.end_line,
        "side": "RIGHT",
        "body": format!("{}\n\n{}", marker([finding]), describe(finding)),
    });
    if finding.line < finding.end_line {
        comment["start_line"] = finding.line.into();
        comment["start_side"] = "RIGHT".into();
    }
    comment
}

fn describe(finding: &Finding) -> String {
    let place = if finding.in_diff { String::new() } else { format!(" {}", code(&finding.place())) };
    let mut sections =
        vec![format!("**{}**{place}: {}", finding.severity, inline(&finding.title)), prose(&finding.body)];
    let language = if finding.in_diff { "suggestion" } else { "text" };
    sections.extend(finding.suggestion.as_ref().map(|suggestion| block(language, suggestion)));
    sections.join("\n\n")
}

fn body(review: &Review) -> String {
    let outside: Vec<_> = review.findings().iter().filter(|finding| !finding.in_diff).collect();
    // Each finding's fingerprint takes room too.
    let described = fitting(outside.iter().map(|finding| describe(finding)), OUTSIDE_BYTES, 40);
    let mut sections = Vec::new();
    sections.extend((!described.is_empty()).then(|| marker(outside[..described.len()].iter().copied())));
    sections.extend([format!("**{}**", review.verdict()), prose(&text::paragraphs(&review.summary(), SUMMARY_BYTES))]);
    sections.push(section("Outside the diff", &described, outside.len(), "\n\n"));
    sections.push(files("Not reviewed", review.not_reviewed(), NOT_REVIEWED_BYTES));
    sections.push(files("Left out", review.left_out(), LEFT_OUT_BYTES));
    sections.retain(|section| !section.is_empty());
    sections.join("\n\n")
}

fn files(title: &str, files: &[Omission], room: usize) -> String {
    let item = |file: &Omission| format!("- {}: {}", code(&text::with_escapes(&file.path)), inline(&file.reason));
    section(title, &fitting(files.iter().map(item), room, 1), files.len(), "\n")
}

fn section(title: &str, shown: &[String], total: usize, separator: &str) -> String {
    match (total, total - shown.len()) {
        (0, _) => String::new(),
        (_, 0) => format!("### {title}\n\n{}", shown.join(separator)),
        (_, more) => format!("### {title}\n\n{}\n\n{more} more did not fit here.", shown.join(separator)),
    }
}

/// The first items that fit the room, if each takes `overhead` more than its length.
fn fitting(items: impl Iterator<Item = String>, room: usize, overhead: usize) -> Vec<String> {
    let mut used = 0;
    let fits = |item: &String| {
        used += item.len() + overhead;
        used <= room
    };
    items.take_while(fits).collect()
}
