//! The answers to all parts of a change, as one review.

use std::{cmp::Reverse, collections::BTreeSet};

use agent_core::Money;
use serde::Deserialize;
use serde_json::Value;

use crate::{Change, Error, Finding, Omission, Part, Previous, Severity, finding::Claim, fingerprint, text};

const MAX_SUMMARY_BYTES: usize = 2000;
const MAX_REASON_BYTES: usize = 300;

/// What was found in a change, and what was not looked at.
#[derive(Debug)]
pub struct Review<'a> {
    pub(crate) change: &'a Change,
    summaries: Vec<String>,
    findings: Vec<Finding>,
    /// The findings that an earlier review reported.
    pub(crate) known: Vec<Finding>,
    pub(crate) earlier_fingerprints: BTreeSet<String>,
    not_reviewed: Vec<Omission>,
    pub(crate) cost: Option<Money>,
}

#[derive(Deserialize)]
struct Answer {
    summary: String,
    findings: Vec<Claim>,
}

impl<'a> Review<'a> {
    /// A review with no findings yet. Give it an answer or a failure for each of the change's parts.
    pub fn of(change: &'a Change) -> Self {
        Self {
            change,
            summaries: Vec::new(),
            findings: Vec::new(),
            known: Vec::new(),
            earlier_fingerprints: BTreeSet::new(),
            not_reviewed: change.not_reviewed.clone(),
            cost: Some(Money::ZERO),
        }
    }

    /// Adds a model's answer. If it does not fit the schema, that is the error, and the part counts as not reviewed.
    pub async fn add_answer(&mut self, part: &Part<'_>, answer: Value) -> Result<(), Error> {
        let answer = Answer::deserialize(answer).map_err(Error::Answer);
        let answer = answer.inspect_err(|error| self.add_failure(part, &error.to_string()))?;
        let summary = text::paragraphs(&answer.summary, MAX_SUMMARY_BYTES);
        if !summary.is_empty() && !self.summaries.contains(&summary) {
            self.summaries.push(summary);
        }
        for claim in answer.findings {
            let mut finding = claim.check(self.change).await;
            let is_same = |other: &Finding| {
                (&other.path, other.line, &other.title) == (&finding.path, finding.line, &finding.title)
            };
            if !self.findings.iter().any(is_same) {
                finding.fingerprint = fingerprint::unique(&finding, &self.findings);
                self.findings.push(finding);
            }
        }
        self.findings.sort_by_cached_key(|it| (!it.in_diff, Reverse(it.severity), it.path.clone(), it.line));
        Ok(())
    }

    /// Names a part's files as not reviewed.
    pub fn add_failure(&mut self, part: &Part<'_>, reason: &str) {
        self.not_reviewed.extend(part.omissions(&text::line(reason, MAX_REASON_BYTES)));
    }

    /// Adds what a part cost, or `None` if its price is unknown.
    pub fn add_cost(&mut self, cost: Option<Money>) {
        self.cost = self.cost.zip(cost).map(|(before, cost)| before + cost);
    }

    /// Leaves out the findings that were reported before. Call it after the last answer.
    pub fn drop_known(&mut self, previous: &Previous) {
        let mut known = fingerprint::find_known(&self.findings, &previous.fingerprints).into_iter();
        self.known.extend(self.findings.extract_if(.., |_| known.next() == Some(true)));
        self.earlier_fingerprints.extend(previous.fingerprints.iter().cloned());
    }

    /// The new findings: those in the diff first, and then by severity.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// The highest severity of any finding. Known findings count, since reporting a fault does not mend it.
    pub fn worst(&self) -> Option<Severity> {
        self.findings.iter().chain(&self.known).map(|finding| finding.severity).max()
    }

    /// The files that need no review, such as lock files.
    pub fn left_out(&self) -> &[Omission] {
        &self.change.left_out
    }

    /// The files that needed a review and got none. The review is complete if there are none.
    pub fn not_reviewed(&self) -> &[Omission] {
        &self.not_reviewed
    }

    /// The model's summary of each part.
    pub(crate) fn summary(&self) -> String {
        self.summaries.join("\n\n")
    }

    /// The outcome in our own words.
    pub(crate) fn verdict(&self) -> String {
        if self.change.is_empty() && self.not_reviewed.is_empty() {
            return "There is nothing to review.".to_owned();
        }
        let mut verdict = match self.known.len() {
            0 => format!("{}.", text::counted(self.findings.len(), "finding")),
            known => format!("{}, and {known} reported before.", text::counted(self.findings.len(), "new finding")),
        };
        if !self.not_reviewed.is_empty() {
            verdict += " The review is incomplete.";
        }
        verdict
    }
}
