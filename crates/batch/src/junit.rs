//! Results as JUnit XML, which CI systems show as tests.

use crate::{Status, Summary, TaskResult};

/// CI systems refuse large reports, and the whole text is in the result.
const MAX_TEXT_CHARACTERS: usize = 4_000;

pub(crate) fn render(summary: &Summary) -> String {
    let (tests, failures) = (summary.results.len(), summary.count(Status::Failed));
    let errors = tests - failures - summary.count(Status::Succeeded);
    let time = summary.results.iter().map(seconds).fold(0.0, |sum, more| sum + more);
    let totals =
        format!(r#"name="agent batch" tests="{tests}" failures="{failures}" errors="{errors}" time="{time:.3}""#);
    let cases: String = summary.results.iter().map(case).collect();
    let declaration = r#"<?xml version="1.0" encoding="UTF-8"?>"#;
    format!("{declaration}\n<testsuites {totals}>\n<testsuite {totals}>\n{cases}</testsuite>\n</testsuites>\n")
}

fn case(result: &TaskResult) -> String {
    let (reason, error) = (text(&result.terminal_reason), result.error.as_deref().unwrap_or_default());
    let (message, error) = (text(error.lines().next().unwrap_or_default()), text(error));
    let problem = |tag| format!(r#"<{tag} type="{reason}" message="{message}">{error}</{tag}>"#);
    let problem = match result.status {
        Status::Succeeded => String::new(),
        Status::Failed => problem("failure"),
        // Not `skipped`, which would show a batch that is not done as green.
        Status::Unfinished | Status::Missing => problem("error"),
    };
    let (name, time, words) = (text(&result.id), seconds(result), text(&result.result));
    let opening = format!(r#"<testcase classname="agent.batch" name="{name}" time="{time:.3}">"#);
    format!("{opening}{problem}<system-out>{words}</system-out></testcase>\n")
}

fn seconds(result: &TaskResult) -> f64 {
    result.duration_ms as f64 / 1000.0
}

fn text(text: &str) -> String {
    let mut escaped = String::new();
    let mut characters = text.chars();
    for character in characters.by_ref().take(MAX_TEXT_CHARACTERS) {
        match character {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '"' => escaped.push_str("&quot;"),
            '\t' | '\n' | '\r' => escaped.push(character),
            // XML 1.0 has no way to write these.
            '\0'..='\u{1f}' | '\u{fffe}' | '\u{ffff}' => escaped.push('\u{fffd}'),
            _ => escaped.push(character),
        }
    }
    escaped.extend(characters.next().map(|_| '…'));
    // Jenkins and GitLab would publish the file that this marker names.
    escaped.replace("[[ATTACHMENT|", "[[ATTACHMENT |")
}
