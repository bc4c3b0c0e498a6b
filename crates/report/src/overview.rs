//! The outcome and the statistics, which both formats show at the top.

use agent_core::{CostReport, Tokens};

use crate::{
    Report,
    report::MESSAGE_BYTES,
    text,
    timeline::{CallStatus, LINE_BYTES, Step, StepKind, Turn},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OutcomeKind {
    Succeeded,
    Failed,
    /// A limit or a signal ended the run, or its end was not recorded. It can be resumed.
    Unfinished,
}

pub(crate) struct Outcome {
    pub kind: OutcomeKind,
    pub headline: &'static str,
    /// The result's `terminal_reason`, unless it is success.
    pub reason: Option<String>,
    pub error: Option<String>,
}

/// A statistic's label, value and note. None of them holds outside text, so they need no escaping.
pub(crate) struct Stat(pub &'static str, pub String, pub String);

impl Report {
    pub(crate) fn outcome(&self) -> Outcome {
        let Some(end) = &self.end else {
            let error = "The run was killed, is still going, or was written by another program.".to_owned();
            return Outcome {
                kind: OutcomeKind::Unfinished,
                headline: "No outcome on record",
                reason: None,
                error: Some(error),
            };
        };
        let (kind, headline) = match end.reason.as_str() {
            "completed" => (OutcomeKind::Succeeded, "Succeeded"),
            "max_turns" => (OutcomeKind::Unfinished, "Out of turns"),
            "budget_exhausted" => (OutcomeKind::Unfinished, "Out of budget"),
            "timeout" => (OutcomeKind::Unfinished, "Out of time"),
            "blocking_limit" | "prompt_too_long" => (OutcomeKind::Unfinished, "Out of context"),
            "aborted_streaming" | "aborted_tools" => (OutcomeKind::Unfinished, "Interrupted"),
            _ => (OutcomeKind::Failed, "Failed"),
        };
        let reason = (kind != OutcomeKind::Succeeded).then(|| text::line(&end.reason, LINE_BYTES));
        Outcome { kind, headline, reason, error: end.error.as_ref().map(|error| text::excerpt(error, MESSAGE_BYTES)) }
    }

    /// The first prompt.
    pub(crate) fn task(&self) -> Option<&str> {
        self.steps.iter().find_map(|step| if let StepKind::Prompt(text) = &step.kind { Some(&**text) } else { None })
    }

    pub(crate) fn all_turns(&self) -> Vec<&Turn> {
        self.steps.iter().filter_map(Step::turn).collect()
    }

    pub(crate) fn stats(&self) -> [Stat; 6] {
        let mut tokens = Tokens::default();
        self.totals.iter().flat_map(|totals| totals.models.values()).for_each(|model| tokens += model.tokens);
        let cached = (u128::from(tokens.cache_read) * 100).checked_div(tokens.prompt().into());
        let (counts, diff) = (Counts::of(&self.steps), self.diff());
        let (added, removed) = diff.totals();
        let files = diff.files.len().max(self.end.as_ref().map_or(0, |end| end.files_changed.len()));
        let mark = if self.totals.as_ref().is_some_and(CostReport::is_estimate) { ", partly estimated" } else { "" };
        let usage = format!("{} in, {} out{mark}", text::tokens(tokens.prompt()), text::tokens(tokens.output));
        let peak = self.all_turns().iter().map(|turn| turn.context).max().unwrap_or(0);
        [
            Stat("Cost", text::cost(self.cost()), usage),
            Stat("Time", text::duration(self.duration()), nonzero_counts(&[(counts.retries, "retry", "retries")])),
            Stat(
                "Turns",
                text::with_commas(self.turns as u64),
                nonzero_counts(&[(counts.compactions, "compaction", "compactions")]),
            ),
            Stat(
                "Calls",
                text::with_commas(counts.calls as u64),
                nonzero_counts(&[(counts.failed, "failed", "failed"), (self.denials.len(), "denied", "denied")]),
            ),
            Stat(
                "Peak context",
                text::tokens(peak),
                cached.map(|share| format!("{share}% read from cache")).unwrap_or_default(),
            ),
            Stat(
                "Files changed",
                text::with_commas(files as u64),
                if diff.files.is_empty() {
                    String::new()
                } else {
                    format!("+{} −{}", text::with_commas(added), text::with_commas(removed))
                },
            ),
        ]
    }
}

/// How often things happened in a part of the timeline.
#[derive(Default)]
pub(crate) struct Counts {
    pub calls: usize,
    pub failed: usize,
    pub denied: usize,
    pub retries: usize,
    pub compactions: usize,
}

impl Counts {
    pub(crate) fn of(steps: &[Step]) -> Self {
        let calls = || steps.iter().filter_map(Step::turn).flat_map(|turn| &turn.calls);
        Self {
            calls: calls().count(),
            failed: calls().filter(|call| call.status == CallStatus::Failed).count(),
            denied: calls().filter(|call| call.status == CallStatus::Denied).count(),
            retries: steps.iter().filter(|step| matches!(step.kind, StepKind::Retry(_))).count(),
            compactions: steps.iter().filter(|step| matches!(step.kind, StepKind::Compaction { .. })).count(),
        }
    }
}

/// The counts that are not zero, each with its singular or plural noun.
pub(crate) fn nonzero_counts(counts: &[(usize, &str, &str)]) -> String {
    let said =
        counts.iter().filter(|(count, ..)| *count > 0).map(|(count, one, many)| text::pluralize(*count, one, many));
    said.collect::<Vec<_>>().join(", ")
}

/// Neighbouring turns that a chart shows as one.
pub(crate) struct TurnGroup<'a>(pub &'a [&'a Turn]);

impl<'a> TurnGroup<'a> {
    pub(crate) fn split(turns: &'a [&'a Turn], max: usize) -> impl Iterator<Item = Self> {
        turns.chunks(turns.len().div_ceil(max).max(1)).map(Self)
    }

    pub(crate) fn numbers(&self) -> String {
        match self.0 {
            [first, .., last] => format!("{}–{}", first.number, last.number),
            turns => turns.iter().map(|turn| turn.number.to_string()).collect(),
        }
    }

    pub(crate) fn peak_context(&self) -> u64 {
        self.0.iter().map(|turn| turn.context).max().unwrap_or(0)
    }

    pub(crate) fn cost(&self) -> Option<agent_core::Money> {
        self.0.iter().map(|turn| turn.cost).sum()
    }

    pub(crate) fn compactions(&self) -> usize {
        self.0.iter().filter(|turn| turn.compacted_after).count()
    }
}
