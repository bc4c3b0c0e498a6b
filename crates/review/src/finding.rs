//! A model's finding, checked against the change.

use std::{
    fmt,
    path::{Component, Path},
    str::FromStr,
};

use agent_core::text::{UnknownName, from_name};
use serde::{Deserialize, Serialize};

use crate::{Change, fingerprint, text};

// With every character escaped, a comment stays within GitHub's 65,536.
const MAX_TITLE_BYTES: usize = 300;
const MAX_BODY_BYTES: usize = 6000;
const MAX_SUGGESTION_BYTES: usize = 8000;
const MAX_PATH_BYTES: usize = 4096;

/// How much a fault matters. `High` is the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// It is rare or does little harm.
    Low,
    /// It fails under conditions that occur now and then.
    Medium,
    /// It is a vulnerability, loses data or fails in ordinary use.
    High,
}

/// One fault.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The path from the top of the repository, or as the model gave it if there is no such file.
    pub path: String,
    /// Its first line in the new file.
    pub line: u32,
    /// Its last line.
    pub end_line: u32,
    /// How much it matters.
    pub severity: Severity,
    /// The fault in one line.
    pub title: String,
    /// What sets it off, and what goes wrong.
    pub body: String,
    /// Code to replace its lines.
    pub suggestion: Option<String>,
    /// Whether all its lines lie in one hunk, so that a code host can show it there.
    pub in_diff: bool,
    /// Identifies it in later reviews, wherever its line has moved.
    pub fingerprint: String,
    /// Whether the new tree has the file.
    #[serde(skip)]
    pub(crate) has_file: bool,
    /// The hash of each of its lines, the first first.
    #[serde(skip)]
    pub(crate) line_hashes: Vec<String>,
}

/// A finding as the model wrote it. JSON Schema counts `3.0` and `-1` as integers.
#[derive(Deserialize)]
pub(crate) struct Claim {
    path: String,
    line: f64,
    end_line: Option<f64>,
    severity: Severity,
    title: String,
    body: String,
    suggestion: Option<String>,
}

impl Claim {
    /// The finding's fingerprint is left empty, since it depends on the other findings.
    pub(crate) async fn check(self, change: &Change) -> Finding {
        let (path, content) = locate(change, &self.path).await;
        let file = change.file(&path);
        let line = self.line as u32;
        let claimed_end = self.end_line.map_or(line, |end| end as u32);
        let hunks = file.filter(|file| file.takes_comments).into_iter().flat_map(|file| &file.hunks);
        let hunk = hunks.filter_map(|hunk| hunk.range()).find(|range| range.contains(&line));
        let end_line = claimed_end.max(line).min(hunk.as_ref().map_or(u32::MAX, |range| *range.end()));

        // Applied to other lines than it was written for, a suggestion would break the code.
        let fits =
            |code: &String| end_line == claimed_end && code.len() <= MAX_SUGGESTION_BYTES && !code.trim().is_empty();
        let old_path = file.map_or(&path, |file| &file.old_path);
        Finding {
            line_hashes: fingerprint::line_hashes(old_path, content.as_deref().unwrap_or_default(), line..=end_line),
            path,
            line: line.max(1),
            end_line: end_line.max(1),
            severity: self.severity,
            title: text::line(&self.title, MAX_TITLE_BYTES),
            body: text::paragraphs(&self.body, MAX_BODY_BYTES),
            suggestion: self.suggestion.filter(fits),
            in_diff: hunk.is_some(),
            fingerprint: String::new(),
            has_file: content.is_some(),
        }
    }
}

/// The path that the model meant, and that file's new content.
async fn locate(change: &Change, given: &str) -> (String, Option<String>) {
    let path = Path::new(given);
    let path = path.strip_prefix(change.top()).unwrap_or(path);
    let mut names = Vec::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => names.push(name.to_string_lossy()),
            Component::CurDir => {}
            Component::ParentDir if names.pop().is_some() => {}
            _ => return (text::line(given, MAX_PATH_BYTES), None),
        }
    }
    let path = names.join("/");
    if path.len() > MAX_PATH_BYTES {
        return (text::line(&path, MAX_PATH_BYTES), None);
    }
    // Models copy the prefixes of git's own diffs.
    let unprefixed =
        path.strip_prefix("a/").or_else(|| path.strip_prefix("b/")).filter(|_| change.file(&path).is_none());
    for candidate in [&*path].into_iter().chain(unprefixed) {
        if let Some(content) = change.content(candidate).await {
            return (candidate.to_owned(), Some(content));
        }
    }
    (path, None)
}

impl Finding {
    /// Its place, such as `app.py:30-32`, as one line.
    pub(crate) fn place(&self) -> String {
        let end = if self.end_line > self.line { format!("-{}", self.end_line) } else { String::new() };
        format!("{}:{}{end}", text::with_escapes(&self.path), self.line)
    }
}

impl FromStr for Severity {
    type Err = UnknownName;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        from_name(name)
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
        })
    }
}
