//! The report as GitHub's Markdown.
//!
//! Text from outside appears only as code, and never in a table, so it can form no link, mention, image or markup.

use std::collections::BTreeSet;

use agent_core::Money;
use pulldown_cmark::{CodeBlockKind, Event, Tag, TagEnd};
use pulldown_cmark_to_cmark::{Options, calculate_code_block_token_count, cmark_with_options};

use crate::{
    Report,
    diff::Diff,
    overview::{OutcomeKind, Stat, TurnGroup, nonzero_counts},
    text,
    timeline::{LINE_BYTES, Step, StepKind, describe_check, describe_compaction},
};

const CHART_ROWS: usize = 20;
const BAR_WIDTH: u128 = 16;
/// A list may have one item for this many bytes of its section's limit.
const BYTES_PER_ITEM: usize = 200;

impl Report {
    /// The whole report as Markdown.
    pub fn markdown(&self) -> String {
        self.render_markdown(usize::MAX)
    }

    /// The Markdown report in at most `max_bytes`: long texts, the diff and the timeline are cut, and say so. Empty if
    /// not even the outcome fits.
    pub fn markdown_within(&self, max_bytes: usize) -> String {
        let halves = std::iter::successors(Some(max_bytes), |limit| (*limit > 0).then_some(limit / 2));
        let tries = std::iter::once(usize::MAX).chain(halves).map(|limit| self.render_markdown(limit));
        tries.into_iter().find(|markdown| markdown.len() <= max_bytes).unwrap_or_default()
    }

    /// Renders the report with each long section cut to about `limit` bytes.
    fn render_markdown(&self, limit: usize) -> String {
        let outcome = self.outcome();
        let sign = match outcome.kind {
            OutcomeKind::Succeeded => "✅",
            OutcomeKind::Failed => "❌",
            OutcomeKind::Unfinished => "⏸️",
        };
        let reason = outcome.reason.map(|reason| format!(": {}", code(&reason))).unwrap_or_default();
        let mut parts = vec![format!("## {sign} {}{reason}", outcome.headline)];
        parts.extend(outcome.error.map(|error| block("text", &text::excerpt(&error, limit))));
        parts.push(stats_table(&self.stats()));
        let session = self.session.map(|session| format!("Session `{session}`"));
        parts.push(
            session.into_iter().chain(self.models.iter().map(|model| code(model))).collect::<Vec<_>>().join(" · "),
        );
        parts.extend(self.notes.iter().map(|note| format!("**Warning:** {}", code(note))));
        for (title, prose) in [("Task", self.task().unwrap_or_default()), ("Answer", &self.answer)] {
            parts.extend(
                (!prose.is_empty()).then(|| format!("### {title}\n\n{}", block("text", &text::excerpt(prose, limit)))),
            );
        }
        let max_items = limit / BYTES_PER_ITEM;
        let denials = self
            .denials
            .iter()
            .map(|(denial, subject)| format!("{} {}: {}", code(&denial.tool), code(subject), code(&denial.reason)));
        parts.extend(list(denials.collect(), max_items).map(|list| format!("### Denied calls\n\n{list}")));
        parts.extend(changes(self.diff(), limit));
        parts.extend(self.chart());
        parts.extend(timeline(&self.steps, max_items));
        parts.join("\n\n") + "\n"
    }

    fn chart(&self) -> Option<String> {
        let turns = self.all_turns();
        let rows: Vec<_> = TurnGroup::split(&turns, CHART_ROWS).collect();
        let picos = |row: &TurnGroup| row.cost().map_or(0, Money::picos);
        let (max_context, max_cost) = (rows.iter().map(TurnGroup::peak_context).max()?, rows.iter().map(picos).max()?);
        let mut table =
            "### Context and cost by turn\n\n| Turn | Context | | Cost | | |\n|--:|--:|:--|--:|:--|:--|".to_owned();
        for row in &rows {
            let (context, cost) = (text::tokens(row.peak_context()), text::cost(row.cost()));
            let (context_bar, cost_bar) = (bar(row.peak_context(), max_context), bar(picos(row), max_cost));
            let compactions = nonzero_counts(&[(row.compactions(), "compaction", "compactions")]);
            table +=
                &format!("\n| {} | {context} | {context_bar} | {cost} | {cost_bar} | {compactions} |", row.numbers());
        }
        Some(table)
    }
}

fn bar(value: u64, max: u64) -> String {
    "█".repeat((u128::from(value) * BAR_WIDTH).div_ceil(max.max(1).into()) as usize)
}

pub(crate) fn stats_table(stats: &[Stat]) -> String {
    let row =
        |cell: fn(&Stat) -> String| stats.iter().map(|stat| format!("| {} ", cell(stat))).collect::<String>() + "|";
    let mut rows = vec![row(|stat| stat.0.to_owned()), row(|_| "---".to_owned())];
    rows.extend([row(|stat| format!("**{}**", stat.1)), row(|stat| stat.2.clone())]);
    rows.join("\n")
}

fn changes(diff: &Diff, limit: usize) -> Option<String> {
    let files = diff.files.iter().map(|file| format!("{} +{} −{}", code(&file.path), file.added, file.removed));
    let files = list(files.collect(), limit / BYTES_PER_ITEM)?;
    let hunks = diff.files.iter().map(|file| {
        let cut = if file.is_cut { "[… the rest is left out …]\n" } else { "" };
        format!("--- a/{0}\n+++ b/{0}\n{1}{cut}", file.path, file.lines)
    });
    let caveat = if diff.is_whole { String::new() } else { format!("{}\n\n", Diff::PARTIAL_NOTE) };
    let hunks = collapsible("Diff", &block("diff", &text::excerpt(&hunks.collect::<String>(), limit)));
    Some(format!("### Changes\n\n{caveat}{files}\n\n{hunks}"))
}

/// With too little room, problems are kept first, and then the newest steps.
fn timeline(steps: &[Step], max: usize) -> Option<String> {
    let mut by_priority: Vec<_> = (0..steps.len()).rev().collect();
    by_priority.sort_by_key(|index| !steps[*index].is_problem());
    let kept: BTreeSet<_> = by_priority.into_iter().take(max).collect();
    let items = list(kept.iter().map(|index| describe(&steps[*index])).collect(), max)?;
    let title = match steps.len() - kept.len() {
        0 => text::pluralize(steps.len(), "step", "steps"),
        more => {
            format!("{}; {} left out", text::pluralize(kept.len(), "step", "steps"), text::with_commas(more as u64))
        }
    };
    Some(format!("### Timeline\n\n{}", collapsible(&title, &items)))
}

fn describe(step: &Step) -> String {
    let what = match &step.kind {
        StepKind::Prompt(prompt) => format!("**Prompt** {}", code(prompt)),
        StepKind::Attempt(number, model) => format!("**Attempt {number}** {}", code(model)),
        StepKind::Turn(turn) => {
            let calls = turn.calls.iter().map(|call| {
                let remark = call.status.remark().map(|remark| format!(" **{remark}**")).unwrap_or_default();
                format!("{}{remark}", code(&format!("{} {}", call.tool, call.subject)))
            });
            let did = if turn.calls.is_empty() { code(&turn.words) } else { calls.collect::<Vec<_>>().join(", ") };
            format!("**Turn {}** {did}", turn.number)
        }
        StepKind::Compaction { trigger, before, after } => {
            format!("**Compaction** {}", describe_compaction(*trigger, *before, *after))
        }
        StepKind::Retry(retry) => match &retry.fell_back_to {
            Some(model) => format!("**Fallback** to {} after {}", code(model), code(&retry.error)),
            None => format!("**Retry** after {}", code(&retry.error)),
        },
        StepKind::Check(run) => format!("**Check** {} {}", code(&run.command), describe_check(run)),
        StepKind::Failure(why) => format!("**Stopped** {}", code(why)),
    };
    format!("{} {what}", step.at.strftime("%H:%M:%S"))
}

pub(crate) fn list(items: Vec<String>, max: usize) -> Option<String> {
    let mut lines: Vec<_> = items.iter().take(max).map(|item| format!("- {item}")).collect();
    lines.extend((items.len() > max).then(|| format!("- {} more", text::with_commas((items.len() - max) as u64))));
    (!lines.is_empty()).then(|| lines.join("\n"))
}

fn collapsible(title: &str, content: &str) -> String {
    format!("<details><summary>{title}</summary>\n\n{content}\n\n</details>")
}

/// The start of a text as a code span.
pub(crate) fn code(text: &str) -> String {
    let line = text::line(text, LINE_BYTES);
    if line.is_empty() { line } else { serialize(&[Event::Code(line.into())]) }
}

fn block(language: &str, text: &str) -> String {
    let start = Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language.into())));
    serialize(&[start, Event::Text(format!("{text}\n").into()), Event::End(TagEnd::CodeBlock)])
}

fn serialize(events: &[Event<'_>]) -> String {
    let code_block_token_count = calculate_code_block_token_count(events).unwrap_or(3);
    let (mut markdown, options) = (String::new(), Options { code_block_token_count, ..Options::default() });
    cmark_with_options(events.iter(), &mut markdown, pulldown_cmark::Options::ENABLE_TABLES, options)
        .expect("the events are balanced, and go to a string");
    markdown.trim().to_owned()
}
