//! A comparison in words and as JSON.

use std::time::Duration;

use agent_core::Money;
use serde_json::{Value, json};

use super::{Compared, Comparison, Difference, Estimate, Measure};
use crate::{text, timeline::LINE_BYTES};

impl Measure {
    pub(crate) const ALL: [Self; 3] = [Self::SolveRate, Self::CostPerSolved, Self::Time];

    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::SolveRate => "Tasks solved",
            Self::CostPerSolved => "Cost per solved task",
            Self::Time => "Time per task",
        }
    }

    fn key(self) -> &'static str {
        match self {
            Self::SolveRate => "solve_rate",
            Self::CostPerSolved => "cost_per_solved_usd",
            Self::Time => "seconds_per_task",
        }
    }

    fn amount(self, value: f64) -> String {
        match self {
            Self::SolveRate => format!("{:.1}", value * 100.0),
            Self::CostPerSolved => text::cost(Money::from_dollars(value)),
            Self::Time => text::duration(Duration::try_from_secs_f64(value).unwrap_or(Duration::MAX)),
        }
    }

    pub(crate) fn describe(self, estimate: Option<Estimate>) -> String {
        let Some(Estimate { value, interval }) = estimate else { return "unknown".to_owned() };
        let amount = |value| self.amount(value) + if self == Self::SolveRate { "%" } else { "" };
        amount(value)
            + &interval.map(|[low, high]| format!(" ({} to {})", amount(low), amount(high))).unwrap_or_default()
    }

    pub(crate) fn describe_difference(self, Estimate { value, interval }: Estimate) -> String {
        let signed = |value: f64| format!("{}{}", if value < 0.0 { '−' } else { '+' }, self.amount(value.abs()));
        let range = interval.map(|[low, high]| format!(" ({} to {})", signed(low), signed(high))).unwrap_or_default();
        format!("{}{}{range}", signed(value), if self == Self::SolveRate { " points" } else { "" })
    }

    /// The difference in a few words, and whether it is for the better.
    pub(crate) fn verdict(self, difference: &Difference) -> (&'static str, Option<bool>) {
        match (self, difference.estimate.value > 0.0) {
            _ if difference.is_within_noise => ("within noise", None),
            (Self::SolveRate, true) => ("solves more", Some(true)),
            (Self::SolveRate, false) => ("solves fewer", Some(false)),
            (Self::CostPerSolved, true) => ("costs more", Some(false)),
            (Self::CostPerSolved, false) => ("costs less", Some(true)),
            (Self::Time, true) => ("is slower", Some(false)),
            (Self::Time, false) => ("is faster", Some(true)),
        }
    }
}

impl Compared {
    pub(crate) fn name(&self) -> String {
        text::line(&self.folder, LINE_BYTES)
    }

    /// How many runs it had, and with which models.
    pub(crate) fn facts(&self) -> String {
        let models = self.models.iter().map(|model| text::line(model, LINE_BYTES));
        [text::pluralize(self.runs, "run", "runs")].into_iter().chain(models).collect::<Vec<_>>().join(", ")
    }
}

impl Comparison {
    /// The comparison as plain text.
    pub fn text(&self) -> String {
        let mut lines = self.notes();
        for (index, batch) in self.batches.iter().enumerate() {
            lines.push(format!("\nBatch {}: {}", batch.name(), batch.facts()));
            for measure in Measure::ALL {
                lines.push(format!("  {:<22}{}", measure.title(), measure.describe(batch.estimate(measure))));
            }
            let differences = Measure::ALL.into_iter().filter_map(|it| Some((it, self.difference(batch, it)?)));
            lines.extend((index > 0).then(|| format!("Against {}:", self.batches[0].name())));
            for (measure, difference) in differences.filter(|_| index > 0) {
                let (amount, verdict) =
                    (measure.describe_difference(difference.estimate), measure.verdict(&difference).0);
                lines.push(format!("  {:<22}{amount}: {verdict}", measure.title()));
            }
        }
        lines.join("\n") + "\n"
    }

    /// The comparison as JSON. An interval is a list of its two ends, and a figure that is unknown is null.
    pub fn json(&self) -> Value {
        let figure = |estimate: Estimate| json!({"value": estimate.value, "interval": estimate.interval});
        let batches = self.batches.iter().enumerate().map(|(index, batch)| {
            let mut object = json!({"folder": batch.folder, "models": batch.models, "runs": batch.runs});
            for measure in Measure::ALL {
                object[measure.key()] = batch.estimate(measure).map(figure).into();
            }
            for measure in Measure::ALL.into_iter().filter(|_| index > 0) {
                let difference = self.difference(batch, measure).map(|Difference { estimate, is_within_noise }| {
                    let mut difference = figure(estimate);
                    difference["within_noise"] = is_within_noise.into();
                    difference
                });
                object["difference"][measure.key()] = difference.into();
            }
            object
        });
        let (tasks, batches) = (self.tasks.len(), batches.collect::<Vec<_>>());
        json!({"tasks": tasks, "tasks_left_out": self.left_out, "tasks_redefined": self.redefined, "batches": batches})
    }

    /// What was compared, and what was not.
    pub(crate) fn notes(&self) -> Vec<String> {
        let tasks = |count| text::pluralize(count, "task", "tasks");
        let left_out = format!("Left out, for want of a verdict in every batch: {}.", tasks(self.left_out));
        let redefined = format!("With another prompt, folder or check in some batch: {}.", tasks(self.redefined));
        let mut notes = vec![format!("Paired over {}. The ranges are 95% intervals.", tasks(self.tasks.len()))];
        notes.extend(
            (self.left_out > 0).then_some(left_out).into_iter().chain((self.redefined > 0).then_some(redefined)),
        );
        notes
    }
}
