//! A comparison as one page: a chart for each measure, and the tasks whose outcomes differ.

use maud::{Markup, html};

use super::page;
use crate::{
    Comparison,
    batch::MAX_TASKS,
    comparison::{Estimate, Measure},
    text,
    timeline::LINE_BYTES,
};

impl Comparison {
    /// The comparison as a self-contained HTML page, light or dark as the reader's system is.
    pub fn html(&self) -> String {
        let later: Vec<_> = self.batches[1..].iter().map(|batch| batch.name()).collect();
        let title = format!("{} against {}", later.join(", "), self.batches[0].name());
        let body = html! {
            header {
                h1 { (title) }
                p.facts { @for note in self.notes() { span { (note) } } }
                @for batch in &self.batches { p.muted { b { (batch.name()) } " " (batch.facts()) } }
            }
            @for measure in Measure::ALL { section { h2 { (measure.title()) } (self.bars(measure)) (self.differences(measure)) } }
            (self.differing_tasks())
        };
        page(&title, &body)
    }

    fn bars(&self, measure: Measure) -> Markup {
        let values = self.batches.iter().filter_map(|batch| batch.estimate(measure)).map(|estimate| estimate.value);
        let top = if measure == Measure::SolveRate { 1.0 } else { values.fold(f64::MIN_POSITIVE, f64::max) };
        html! {
            ul.card.rows.measure {
                @for batch in &self.batches {
                    @let estimate = batch.estimate(measure);
                    li {
                        b { (batch.name()) }
                        div.track aria-hidden="true" {
                            @if let Some(estimate) = estimate {
                                span.bar style=(format!("width:{:.2}%", estimate.value / top * 100.0)) {}
                                (range(estimate, |value| value / top))
                            }
                        }
                        span { (measure.describe(estimate)) }
                    }
                }
            }
        }
    }

    /// Each difference as a point and its interval, around a line at zero.
    fn differences(&self, measure: Measure) -> Markup {
        let rows: Vec<_> =
            self.batches[1..].iter().filter_map(|it| Some((it, self.difference(it, measure)?))).collect();
        let ends = rows.iter().flat_map(|(_, it)| it.estimate.interval.unwrap_or([it.estimate.value; 2]));
        let reach = ends.map(f64::abs).fold(f64::MIN_POSITIVE, f64::max);
        let place = |value: f64| 0.5 + value / reach * 0.48;
        html! {
            @if !rows.is_empty() {
                p.muted.caption { "The difference from " (self.batches[0].name()) ". The dashed line is zero." }
                ul.card.rows.measure {
                    @for (batch, difference) in &rows {
                        @let (verdict, is_better) = measure.verdict(difference);
                        @let tone = is_better.map_or("plain", |is_better| if is_better { "good" } else { "bad" });
                        li {
                            span { b { (batch.name()) } " " span.badge.(tone) { (verdict) } }
                            div.track aria-hidden="true" {
                                span.zero {}
                                (range(difference.estimate, place))
                                span.point style=(format!("left:{:.2}%", place(difference.estimate.value) * 100.0)) {}
                            }
                            span { (measure.describe_difference(difference.estimate)) }
                        }
                    }
                }
            }
        }
    }

    fn differing_tasks(&self) -> Markup {
        let differs =
            |task: &usize| self.batches.iter().any(|batch| batch.solved[*task] != self.batches[0].solved[*task]);
        let differing: Vec<_> = (0..self.tasks.len()).filter(differs).collect();
        html! {
            @if !differing.is_empty() {
                section {
                    h2 { "Tasks whose outcomes differ" }
                    p.caveat {
                        "The share of each task's runs that succeeded."
                        @if differing.len() > MAX_TASKS { " Only the first " (text::with_commas(MAX_TASKS as u64)) " are shown." }
                    }
                    ul.card.rows {
                        @for task in differing.into_iter().take(MAX_TASKS) {
                            li {
                                code { (text::line(&self.tasks[task], LINE_BYTES)) }
                                p.links {
                                    @for batch in &self.batches {
                                        @let rate = batch.solved[task];
                                        @let tone = if rate >= 1.0 { "good" } else if rate > 0.0 { "warn" } else { "bad" };
                                        span.muted { (batch.name()) " " span.badge.(tone) { (format!("{:.0}%", rate * 100.0)) } }
                                    }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}

/// `place` gives a value's position on the track, from 0 to 1.
fn range(estimate: Estimate, place: impl Fn(f64) -> f64) -> Markup {
    html! {
        @if let Some([low, high]) = estimate.interval.map(|ends| ends.map(|end| place(end) * 100.0)) {
            span.range style=(format!("left:{low:.2}%;width:{:.2}%", high - low)) {}
        }
    }
}
