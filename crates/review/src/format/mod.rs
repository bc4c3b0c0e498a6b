//! A review as a file.

pub(crate) mod github;
mod gitlab;
mod markdown;
pub(crate) mod sarif;
mod terminal;

use std::str::FromStr;

use agent_core::{
    Money,
    text::{UnknownName, from_name},
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Review;

/// How a review is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Format {
    /// Text for a terminal.
    #[default]
    Text,
    /// Everything, as one JSON object.
    Json,
    /// The body of GitHub's request that creates a review.
    Github,
    /// SARIF 2.1.0.
    Sarif,
    /// GitLab's Code Quality report.
    Gitlab,
}

impl FromStr for Format {
    type Err = UnknownName;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        from_name(name)
    }
}

impl Review<'_> {
    /// The review in this format, ending with a line break.
    pub fn render(&self, format: Format) -> String {
        let value = match format {
            Format::Text => return terminal::render(self),
            Format::Json => everything(self),
            Format::Github => github::render(self),
            Format::Sarif => sarif::render(self),
            Format::Gitlab => gitlab::render(self),
        };
        format!("{value}\n")
    }
}

fn everything(review: &Review) -> Value {
    json!({
        "format": 1,
        "commit": review.change.range.commit,
        "complete": review.not_reviewed().is_empty(),
        "summary": review.summary(),
        "findings": review.findings(),
        "reported_before": review.known.len(),
        "earlier_fingerprints": review.earlier_fingerprints,
        "left_out": review.left_out(),
        "not_reviewed": review.not_reviewed(),
        "total_cost_usd": review.cost.map(Money::dollars),
    })
}
