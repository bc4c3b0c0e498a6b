//! What both formats say at the top.

use agent_core::Tokens;

use crate::{
    Report,
    report::PROSE_BYTES,
    text,
    timeline::{LINE_BYTES, Status, Step, StepKind, Turn},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    Succeeded,
    Failed,
    /// A limit or a signal ended it, or its end is not on record. It can be resumed.
    Unfinished,
}

pub(crate) struct Outcome {
    pub verdict: Verdict,
    pub headline: &'static str,
    /// The result's `terminal_reason`, unless it is success.
    pub reason: Option<String>,
    pub error: Option<String>,
}

/// A label, a value and a remark, all in our own words.
pub(crate) struct Figure(pub &'static str, pub String, pub String);

impl Report {
    pub(crate) fn outcome(&self) -> Outcome {
        let Some(end) = &self.end else {
            let error = "The run was killed, is still going, or was written by another program.".to_owned();
            return Outcome {
                verdict: Verdict::Unfinished,
                headline: "No outcome on record",
                reason: None,
                error: Some(error),
            };
        };
        let (verdict, headline) = match end.reason.as_str() {
            "completed" => (Verdict::Succeeded, "Succeeded"),
            "max_turns" => (Verdict::Unfinished, "Out of turns"),
            "budget_exhausted" => (Verdict::Unfinished, "Out of budget"),
            "timeout" => (Verdict::Unfinished, "Out of time"),
            "blocking_limit" | "prompt_too_long" => (Verdict::Unfinished, "Out of context"),
            "aborted_streaming" | "aborted_tools" => (Verdict::Unfinished, "Interrupted"),
            _ => (Verdict::Failed, "Failed"),
        };
        let reason = (verdict != Verdict::Succeeded).then(|| text::line(&end.reason, LINE_BYTES));
        Outcome { verdict, headline, reason, error: end.error.as_ref().map(|error| text::excerpt(error, PROSE_BYTES)) }
    }

    /// The first prompt.
    pub(crate) fn task(&self) -> Option<&str> {
        self.steps.iter().find_map(|step| if let StepKind::Prompt(text) = &step.kind { Some(&**text) } else { None })
    }

    pub(crate) fn all_turns(&self) -> Vec<&Turn> {
        self.steps.iter().filter_map(Step::turn).collect()
    }

    pub(crate) fn figures(&self) -> [Figure; 6] {
        let mut tokens = Tokens::default();
        self.totals.iter().flat_map(|totals| totals.models.values()).for_each(|model| tokens += model.tokens);
        let cached = (u128::from(tokens.cache_read) * 100).checked_div(tokens.prompt().into());
        let (counts, diff) = (Counts::of(&self.steps), self.diff());
        let (added, removed) = diff.totals();
        let files = diff.files.len().max(self.end.as_ref().map_or(0, |end| end.files_changed.len()));
        let usage = format!("{} in, {} out", text::tokens(tokens.prompt()), text::tokens(tokens.output));
        let peak = self.all_turns().iter().map(|turn| turn.context).max().unwrap_or(0);
        [
            Figure("Cost", text::cost(self.cost()), usage),
            Figure("Time", text::duration(self.duration()), remarks(&[(counts.retries, "retry", "retries")])),
            Figure(
                "Turns",
                text::grouped(self.turns as u64),
                remarks(&[(counts.compactions, "compaction", "compactions")]),
            ),
            Figure(
                "Calls",
                text::grouped(counts.calls as u64),
                remarks(&[(counts.failed, "failed", "failed"), (self.denials.len(), "denied", "denied")]),
            ),
            Figure(
                "Peak context",
                text::tokens(peak),
                cached.map(|share| format!("{share}% read from cache")).unwrap_or_default(),
            ),
            Figure(
                "Files changed",
                text::grouped(files as u64),
                if diff.files.is_empty() {
                    String::new()
                } else {
                    format!("+{} −{}", text::grouped(added), text::grouped(removed))
                },
            ),
        ]
    }
}

/// How often things happened in a stretch of the timeline.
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
            failed: calls().filter(|call| call.status == Status::Failed).count(),
            denied: calls().filter(|call| call.status == Status::Denied).count(),
            retries: steps.iter().filter(|step| matches!(step.kind, StepKind::Retry(_))).count(),
            compactions: steps.iter().filter(|step| matches!(step.kind, StepKind::Compaction { .. })).count(),
        }
    }
}

/// The counts that are not zero, each with its word for one and for many.
pub(crate) fn remarks(counts: &[(usize, &str, &str)]) -> String {
    let said =
        counts.iter().filter(|(count, ..)| *count > 0).map(|(count, one, many)| text::counted(*count, one, many));
    said.collect::<Vec<_>>().join(", ")
}

/// Neighbouring turns that a chart shows as one.
pub(crate) struct Stretch<'a>(pub &'a [&'a Turn]);

impl<'a> Stretch<'a> {
    pub(crate) fn split(turns: &'a [&'a Turn], most: usize) -> impl Iterator<Item = Self> {
        turns.chunks(turns.len().div_ceil(most).max(1)).map(Self)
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
