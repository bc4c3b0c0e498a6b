//! A review as GitLab's Code Quality report, whose descriptions are plain text.

use serde_json::{Value, json};

use crate::{Finding, Omission, Review, Severity, fingerprint};

pub(super) fn render(review: &Review) -> Value {
    review.findings().iter().map(finding).chain(review.not_reviewed().iter().map(not_reviewed)).collect()
}

fn finding(finding: &Finding) -> Value {
    let severity = match finding.severity {
        Severity::High => "critical",
        Severity::Medium => "major",
        Severity::Low => "minor",
    };
    json!({
        "description": format!("{}: {}", finding.title, finding.body),
        "check_name": "agent-review",
        "fingerprint": finding.fingerprint,
        "severity": severity,
        "location": {"path": finding.path, "lines": {"begin": finding.line, "end": finding.end_line}},
    })
}

/// The format has no summary, and an empty report would read as a clean one.
fn not_reviewed(file: &Omission) -> Value {
    json!({
        "description": format!("Not reviewed: {}", file.reason),
        "check_name": "agent-review-incomplete",
        "fingerprint": fingerprint::hash(&[&file.path, &file.reason]),
        "severity": "info",
        "location": {"path": file.path, "lines": {"begin": 1}},
    })
}
