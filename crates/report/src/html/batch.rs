//! A batch as one page: its outcomes by cause, which link to each task.

use maud::{Markup, html};

use super::{figures, page};
use crate::{
    BatchReport, TaskRun,
    batch::{MAX_TASKS, link_to},
    text,
    timeline::{DETAIL_BYTES, LINE_BYTES},
};

impl BatchReport {
    /// The report as a self-contained HTML page. Its links to patches and sessions start where the folder's name does.
    pub fn html(&self) -> String {
        let (causes, folder) = (self.causes(), text::line(&self.folder, LINE_BYTES));
        let firsts = causes.iter().scan(0, |next, cause| Some(std::mem::replace(next, *next + cause.runs.len())));
        let runs = causes.iter().flat_map(|cause| &cause.runs).take(MAX_TASKS);
        let body = html! {
            header {
                p.verdict { span.badge.(tone(Some(self.solved() == self.tasks.len()))) { (self.headline()) } }
                h1 { (folder) }
            }
            (figures(&self.stats()))
            section {
                h2 { "Outcomes" }
                ul.card.rows {
                    @for (cause, first) in causes.iter().zip(firsts) {
                        li {
                            div {
                                p { (badge(cause.is_solved, cause.reason)) }
                                p.muted { (text::pluralize(cause.runs.len(), "task", "tasks")) " · " (text::cost(cause.cost())) }
                            }
                            p.links {
                                @for (index, run) in (first..MAX_TASKS).zip(&cause.runs) {
                                    a href={ "#task-" (index) } { code { (text::line(&run.id, LINE_BYTES)) } }
                                }
                            }
                        }
                    }
                }
            }
            section {
                h2 { "Tasks" }
                @if self.tasks.len() > MAX_TASKS { p.caveat { "Only the first " (text::with_commas(MAX_TASKS as u64)) " are shown." } }
                div.card.tasks { @for (index, run) in runs.enumerate() { (task(index, run)) } }
            }
        };
        page(&format!("{}: {folder}", self.headline()), &body)
    }
}

fn tone(is_solved: Option<bool>) -> &'static str {
    is_solved.map_or("warn", |is_solved| if is_solved { "good" } else { "bad" })
}

fn badge(is_solved: Option<bool>, reason: &str) -> Markup {
    html! { span.badge.(tone(is_solved)) { (text::line(reason, 40)) } }
}

/// The link's target is inside the fold, so that following the link opens it.
fn task(index: usize, run: &TaskRun) -> Markup {
    html! {
        details {
            summary {
                code.grow { (text::line(&run.id, LINE_BYTES)) }
                @if let Some(model) = &run.model { span.muted { (text::line(model, LINE_BYTES)) } }
                span.muted { (run.usage()) }
                (badge(run.is_solved, &run.reason))
            }
            div.task id={ "task-" (index) } {
                @if let Some(error) = &run.error { pre { (text::excerpt(error, DETAIL_BYTES)) } }
                @if !run.answer.is_empty() { p.words { (text::excerpt(&run.answer, DETAIL_BYTES)) } }
                @for (number, (model, reason, cost)) in (1..).zip(&run.attempts) {
                    p.muted {
                        b { "Attempt " (number) } " " (text::line(model, LINE_BYTES)) " · " (text::line(reason, LINE_BYTES))
                        " · " (text::cost(*cost))
                    }
                }
                @if !run.files_changed.is_empty() {
                    p.muted { b { "Changed " } code { (text::line(&run.files_changed.join(", "), DETAIL_BYTES)) } }
                }
                p.links { @for (label, path) in &run.files { a href=(link_to(path)) { (text::line(label, LINE_BYTES)) } } }
            }
        }
    }
}
