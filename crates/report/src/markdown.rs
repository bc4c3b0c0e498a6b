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
    overview::{Figure, Stretch, Verdict, remarks},
    text,
    timeline::{LINE_BYTES, Step, StepKind, describe_check, describe_compaction},
};

const CHART_ROWS: usize = 20;
const BAR_WIDTH: u128 = 16;
/// A list may have one item for so many bytes of the room that a section has.
const BYTES_AN_ITEM: usize = 200;

impl Report {
    /// The whole report as Markdown.
    pub fn markdown(&self) -> String {
        self.markdown_with_room(usize::MAX)
    }

    /// The same in at most `max_bytes`: long texts, the diff and the timeline are cut, and say so. Empty if not even
    /// the outcome fits.
    pub fn markdown_within(&self, max_bytes: usize) -> String {
        let halves = std::iter::successors(Some(max_bytes), |room| (*room > 0).then_some(room / 2));
        let tries = std::iter::once(usize::MAX).chain(halves).map(|room| self.markdown_with_room(room));
        tries.into_iter().find(|markdown| markdown.len() <= max_bytes).unwrap_or_default()
    }

    fn markdown_with_room(&self, room: usize) -> String {
        let outcome = self.outcome();
        let sign = match outcome.verdict {
            Verdict::Succeeded => "✅",
            Verdict::Failed => "❌",
            Verdict::Unfinished => "⏸️",
        };
        let reason = outcome.reason.map(|reason| format!(": {}", code(&reason))).unwrap_or_default();
        let mut parts = vec![format!("## {sign} {}{reason}", outcome.headline)];
        parts.extend(outcome.error.map(|error| block("text", &text::excerpt(&error, room))));
        parts.push(figures(&self.figures()));
        let session = self.session.map(|session| format!("Session `{session}`"));
        parts.push(
            session.into_iter().chain(self.models.iter().map(|model| code(model))).collect::<Vec<_>>().join(" · "),
        );
        parts.extend(self.notes.iter().map(|note| format!("**Warning:** {}", code(note))));
        for (title, prose) in [("Task", self.task().unwrap_or_default()), ("Answer", &self.answer)] {
            parts.extend(
                (!prose.is_empty()).then(|| format!("### {title}\n\n{}", block("text", &text::excerpt(prose, room)))),
            );
        }
        let most_items = room / BYTES_AN_ITEM;
        let denials = self
            .denials
            .iter()
            .map(|(denial, subject)| format!("{} {}: {}", code(&denial.tool), code(subject), code(&denial.reason)));
        parts.extend(list(denials.collect(), most_items).map(|list| format!("### Denied calls\n\n{list}")));
        parts.extend(changes(self.diff(), room));
        parts.extend(self.chart());
        parts.extend(timeline(&self.steps, most_items));
        parts.join("\n\n") + "\n"
    }

    fn chart(&self) -> Option<String> {
        let turns = self.all_turns();
        let rows: Vec<_> = Stretch::split(&turns, CHART_ROWS).collect();
        let picos = |row: &Stretch| row.cost().map_or(0, Money::picos);
        let (most_context, most_cost) = (rows.iter().map(Stretch::peak_context).max()?, rows.iter().map(picos).max()?);
        let mut table =
            "### Context and cost by turn\n\n| Turn | Context | | Cost | | |\n|--:|--:|:--|--:|:--|:--|".to_owned();
        for row in &rows {
            let (context, cost) = (text::tokens(row.peak_context()), text::cost(row.cost()));
            let (context_bar, cost_bar) = (bar(row.peak_context(), most_context), bar(picos(row), most_cost));
            let compactions = remarks(&[(row.compactions(), "compaction", "compactions")]);
            table +=
                &format!("\n| {} | {context} | {context_bar} | {cost} | {cost_bar} | {compactions} |", row.numbers());
        }
        Some(table)
    }
}

fn bar(value: u64, most: u64) -> String {
    "█".repeat((u128::from(value) * BAR_WIDTH).div_ceil(most.max(1).into()) as usize)
}

fn figures(figures: &[Figure]) -> String {
    let row = |cell: fn(&Figure) -> String| {
        figures.iter().map(|figure| format!("| {} ", cell(figure))).collect::<String>() + "|"
    };
    let mut rows = vec![row(|figure| figure.0.to_owned()), row(|_| "---".to_owned())];
    rows.extend([row(|figure| format!("**{}**", figure.1)), row(|figure| figure.2.clone())]);
    rows.join("\n")
}

fn changes(diff: &Diff, room: usize) -> Option<String> {
    let files = diff.files.iter().map(|file| format!("{} +{} −{}", code(&file.path), file.added, file.removed));
    let files = list(files.collect(), room / BYTES_AN_ITEM)?;
    let hunks = diff.files.iter().map(|file| {
        let cut = if file.is_cut { "[… the rest is left out …]\n" } else { "" };
        format!("--- a/{0}\n+++ b/{0}\n{1}{cut}", file.path, file.lines)
    });
    let caveat = if diff.is_whole { String::new() } else { format!("{}\n\n", Diff::DERIVED) };
    let hunks = folded("Diff", &block("diff", &text::excerpt(&hunks.collect::<String>(), room)));
    Some(format!("### Changes\n\n{caveat}{files}\n\n{hunks}"))
}

/// With too little room, problems are kept first, and then the newest steps.
fn timeline(steps: &[Step], most: usize) -> Option<String> {
    let mut by_worth: Vec<_> = (0..steps.len()).rev().collect();
    by_worth.sort_by_key(|index| !steps[*index].is_problem());
    let kept: BTreeSet<_> = by_worth.into_iter().take(most).collect();
    let items = list(kept.iter().map(|index| describe(&steps[*index])).collect(), most)?;
    let title = match steps.len() - kept.len() {
        0 => text::counted(steps.len(), "step", "steps"),
        more => format!("{}; {} left out", text::counted(kept.len(), "step", "steps"), text::grouped(more as u64)),
    };
    Some(format!("### Timeline\n\n{}", folded(&title, &items)))
}

fn describe(step: &Step) -> String {
    let what = match &step.kind {
        StepKind::Prompt(prompt) => format!("**Prompt** {}", code(prompt)),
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

fn list(items: Vec<String>, most: usize) -> Option<String> {
    let mut lines: Vec<_> = items.iter().take(most).map(|item| format!("- {item}")).collect();
    lines.extend((items.len() > most).then(|| format!("- {} more", text::grouped((items.len() - most) as u64))));
    (!lines.is_empty()).then(|| lines.join("\n"))
}

fn folded(title: &str, content: &str) -> String {
    format!("<details><summary>{title}</summary>\n\n{content}\n\n</details>")
}

/// The start of a text as a code span.
fn code(text: &str) -> String {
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
