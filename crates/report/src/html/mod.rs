//! The report as one page, with no script and nothing to fetch.

mod batch;
mod chart;
mod comparison;
mod timeline;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::{
    Report,
    diff::{Diff, FileDiff},
    overview::{OutcomeKind, Stat},
    text,
    timeline::{DETAIL_BYTES, LINE_BYTES},
};

const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'";
const TITLE_BYTES: usize = 140;
/// Files are shown unfolded until so many lines are.
const UNFOLDED_DIFF_LINES: usize = 120;
const UNFOLDED_DENIALS: usize = 5;

impl Report {
    /// The report as a self-contained HTML page, light or dark as the reader's system is.
    pub fn html(&self) -> String {
        let (outcome, task) = (self.outcome(), self.task().unwrap_or_default());
        let title = text::line(task.lines().find(|line| !line.trim().is_empty()).unwrap_or("Session"), TITLE_BYTES);
        let (tone, sign) = match outcome.kind {
            OutcomeKind::Succeeded => ("good", "✓"),
            OutcomeKind::Failed => ("bad", "✕"),
            OutcomeKind::Unfinished => ("warn", "!"),
        };
        let body = html! {
            header {
                p.verdict {
                    span.badge.(tone) { span aria-hidden="true" { (sign) " " } (outcome.headline) }
                    @if let Some(reason) = &outcome.reason { code { (reason) } }
                }
                h1 { (title) }
                (self.facts())
                @if let Some(error) = &outcome.error { p.callout.(tone) { (error) } }
                @for note in &self.notes { p.callout.warn { (note) } }
            }
            (figures(&self.stats()))
            @if !task.is_empty() && task != title { (prose("Task", task)) }
            @if !self.answer.is_empty() {
                (prose(if outcome.kind == OutcomeKind::Succeeded { "Answer" } else { "Last reply" }, &self.answer))
            }
            (self.denied_calls())
            (changes(self.diff()))
            (chart::section(&self.all_turns()))
            (timeline::section(&self.steps))
        };
        page(&format!("{}: {title}", outcome.headline), &body)
    }

    fn facts(&self) -> Markup {
        html! {
            p.facts {
                @if let Some(first) = self.steps.first() { span { (first.at.strftime("%Y-%m-%d %H:%M UTC")) } }
                @for model in &self.models { span { (model) } }
                @if let Some(session) = self.session { span { "Session " code { (session) } } }
            }
        }
    }

    fn denied_calls(&self) -> Markup {
        let rows = html! {
            @for (denial, subject) in &self.denials {
                li {
                    p { b { (text::line(&denial.tool, LINE_BYTES)) } " " code { (subject) } }
                    p.muted { (text::line(&denial.reason, DETAIL_BYTES)) }
                }
            }
        };
        html! {
            @if !self.denials.is_empty() {
                section {
                    h2 { "Denied calls" }
                    details.card open[self.denials.len() <= UNFOLDED_DENIALS] {
                        summary { (text::pluralize(self.denials.len(), "call was", "calls were")) " not allowed to run" }
                        ul.denials { (rows) }
                    }
                }
            }
        }
    }
}

fn page(title: &str, body: &Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                link rel="icon" href="data:,";
                title { (title) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body { main { (body) } }
        }
    };
    page.into_string() + "\n"
}

fn figures(stats: &[Stat]) -> Markup {
    html! {
        dl.figures {
            @for Stat(label, value, remark) in stats { div { dt { (label) } dd.value { (value) } dd { (remark) } } }
        }
    }
}

fn prose(title: &str, text: &str) -> Markup {
    html! { section { h2 { (title) } div.card.prose tabindex="0" { (text) } } }
}

fn changes(diff: &Diff) -> Markup {
    let lines_so_far = diff.files.iter().scan(0, |lines, file| {
        *lines += file.lines.lines().count();
        Some(*lines)
    });
    html! {
        @if !diff.files.is_empty() {
            section {
                h2 { "Changes" }
                @if !diff.is_whole { p.caveat { (Diff::PARTIAL_NOTE) } }
                div.card.files {
                    @for (file, lines) in diff.files.iter().zip(lines_so_far) {
                        (file_diff(file, lines <= UNFOLDED_DIFF_LINES))
                    }
                }
            }
        }
    }
}

fn file_diff(file: &FileDiff, is_open: bool) -> Markup {
    let class = |line: &str| match line.chars().next() {
        Some('+') => Some("added"),
        Some('-') => Some("removed"),
        Some(' ') | None => None,
        Some(_) => Some("hunk"),
    };
    html! {
        details open[is_open] {
            summary {
                code.grow { (file.path) }
                span.plus { "+" (text::with_commas(file.added)) }
                span.minus { "−" (text::with_commas(file.removed)) }
            }
            pre.diff tabindex="0" { code {
                @for line in file.lines.lines() { span class=[class(line)] { (line) "\n" } }
                @if file.is_cut { span.hunk { "The rest is left out." } }
            } }
        }
    }
}
