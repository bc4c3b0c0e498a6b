//! A review as text for a terminal.

use crate::{Finding, Omission, Review, text::with_escapes};

pub(super) fn render(review: &Review) -> String {
    let mut sections = vec![review.summary()];
    let (inside, outside): (Vec<_>, Vec<_>) = review.findings().iter().partition(|finding| finding.in_diff);
    sections.extend(inside.into_iter().map(describe));
    sections.extend((!outside.is_empty()).then(|| "Outside the diff:".to_owned()));
    sections.extend(outside.into_iter().map(describe));
    sections.extend([list("Left out:", review.left_out()), list("Not reviewed:", review.not_reviewed())]);
    sections.push(review.verdict());
    sections.retain(|section| !section.is_empty());
    sections.join("\n\n") + "\n"
}

fn describe(finding: &Finding) -> String {
    let suggestion = finding.suggestion.as_ref().map(|code| format!("\n  Suggestion:{}", indented(code, "    ")));
    let (body, suggestion) = (indented(&finding.body, "  "), suggestion.unwrap_or_default());
    format!("{}: {}: {}{body}{suggestion}", finding.place(), finding.severity, finding.title)
}

fn indented(text: &str, indent: &str) -> String {
    text.lines().map(|line| format!("\n{indent}{}", with_escapes(line))).collect()
}

fn list(title: &str, files: &[Omission]) -> String {
    let lines: String =
        files.iter().map(|file| format!("\n  {} ({})", with_escapes(&file.path), file.reason)).collect();
    if lines.is_empty() { lines } else { format!("{title}{lines}") }
}
