//! A review as SARIF 2.1.0.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::markdown;
use crate::{Finding, Omission, Review, Severity};

pub(crate) const FINGERPRINT: &str = "agentReview/v1";
const RULE: &str = "agent-review";
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

pub(super) fn render(review: &Review) -> Value {
    // GitHub refuses a whole file for one result that has no location.
    let (placed, unplaced): (Vec<_>, Vec<_>) = review.findings().iter().partition(|it| it.has_file || it.in_diff);
    let unplaced = unplaced.into_iter().map(|finding| {
        let text = format!("{}: {}\n\n{}", finding.place(), finding.title, finding.body);
        json!({"level": level(finding.severity), "message": message(&text)})
    });
    let notifications: Vec<_> = unplaced
        .chain(review.not_reviewed().iter().map(|file| omission("error", "Not reviewed", file)))
        .chain(review.left_out().iter().map(|file| omission("note", "Left out", file)))
        .collect();
    let rule = json!({"id": RULE, "shortDescription": {"text": "A fault that a model found in the change"}});
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "agent review", "version": env!("CARGO_PKG_VERSION"), "rules": [rule]}},
            "invocations": [{
                "executionSuccessful": review.not_reviewed().is_empty(),
                "toolExecutionNotifications": notifications,
            }],
            "results": placed.into_iter().map(result).collect::<Vec<_>>(),
            "properties": {"summary": review.summary()},
        }],
    })
}

fn result(finding: &Finding) -> Value {
    let mut location = location(&finding.path);
    location["physicalLocation"]["region"] = json!({"startLine": finding.line, "endLine": finding.end_line});
    let mut result = json!({
        "ruleId": RULE,
        "level": level(finding.severity),
        "message": message(&format!("{}\n\n{}", finding.title, finding.body)),
        "locations": [location],
        "partialFingerprints": {FINGERPRINT: finding.fingerprint},
    });
    if let Some(code) = &finding.suggestion {
        let place = &result["locations"][0]["physicalLocation"];
        // A region of whole lines does not include its last line break.
        let text = code.strip_suffix('\n').unwrap_or(code);
        let replacement = json!({"deletedRegion": place["region"], "insertedContent": {"text": text}});
        let change = json!({"artifactLocation": place["artifactLocation"], "replacements": [replacement]});
        result["fixes"] = json!([{"artifactChanges": [change]}]);
    }
    result
}

fn omission(level: &str, title: &str, file: &Omission) -> Value {
    json!({"level": level, "message": message(&format!("{title}: {}", file.reason)), "locations": [location(&file.path)]})
}

fn location(path: &str) -> Value {
    json!({"physicalLocation": {"artifactLocation": {"uri": utf8_percent_encode(path, ENCODED).to_string()}}})
}

/// In SARIF's plain text, brackets make a link, and in both kinds braces make a placeholder.
fn message(text: &str) -> Value {
    let without_placeholders = |text: &str| text.replace('{', "{{").replace('}', "}}");
    let plain = text.replace('\\', r"\\").replace('[', r"\[").replace(']', r"\]");
    json!({"text": without_placeholders(&plain), "markdown": without_placeholders(&markdown::prose(text))})
}

fn level(severity: Severity) -> &'static str {
    match severity {
        Severity::High => "error",
        Severity::Medium => "warning",
        Severity::Low => "note",
    }
}
