//! Figures side by side, as Markdown.

use std::fmt;

/// Measures that only `agent` takes, each with its result in words.
pub(crate) type Findings = Vec<(String, String)>;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unit {
    Milliseconds,
    Seconds,
    Megabytes,
    Dollars,
    Count,
    /// The one unit in which more is better.
    Share,
}

impl Unit {
    pub(crate) fn show(self, value: f64) -> String {
        let places = usize::from(value < 100.0);
        match self {
            _ if value.is_nan() => "none".to_owned(),
            Self::Milliseconds => format!("{value:.places$} ms"),
            Self::Seconds => format!("{value:.2} s"),
            Self::Megabytes => format!("{value:.places$} MB"),
            Self::Dollars => format!("${value:.*}", 2 + usize::from(value < 1.0)),
            Self::Count => grouped(value as u64),
            Self::Share => format!("{:.1}%", value * 100.0),
        }
    }
}

pub(crate) fn grouped(count: u64) -> String {
    if count < 1_000 { count.to_string() } else { format!("{},{:03}", grouped(count / 1_000), count % 1_000) }
}

pub(crate) struct Figure {
    measure: &'static str,
    unit: Unit,
    value: f64,
}

impl Figure {
    pub(crate) fn new(measure: &'static str, unit: Unit, value: f64) -> Self {
        Self { measure, unit, value }
    }
}

pub(crate) struct Row {
    pub(crate) measure: &'static str,
    pub(crate) unit: Unit,
    /// In the order of the programs. NaN for one that did not finish.
    pub(crate) values: Vec<f64>,
}

/// The first program is `agent`.
#[derive(Default)]
pub(crate) struct Comparison {
    pub(crate) programs: Vec<String>,
    pub(crate) rows: Vec<Row>,
}

impl Comparison {
    pub(crate) fn add(&mut self, program: &str, figures: Vec<Figure>) {
        if !self.programs.iter().any(|known| known == program) {
            self.programs.push(program.to_owned());
        }
        for Figure { measure, unit, value } in figures {
            match self.rows.iter_mut().find(|row| row.measure == measure) {
                Some(row) => row.values.push(value),
                None => self.rows.push(Row { measure, unit, values: vec![value] }),
            }
        }
        let count = self.programs.iter().take_while(|known| *known != program).count() + 1;
        self.rows.iter_mut().filter(|row| row.values.len() < count).for_each(|row| row.values.push(f64::NAN));
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "| Measure | {} | agent ÷ best peer |", self.programs.join(" | "))?;
        writeln!(formatter, "|---|{}", "---:|".repeat(self.programs.len() + 1))?;
        for Row { measure, unit, values } in &self.rows {
            let best = values[1..].iter().copied().reduce(f64::min).filter(|_| *unit != Unit::Share);
            let ratio = best.map(|best| format!("{:.3}", values[0] / best)).unwrap_or_default();
            let shown = Vec::from_iter(values.iter().map(|value| unit.show(*value)));
            writeln!(formatter, "| {measure} | {} | {ratio} |", shown.join(" | "))?;
        }
        Ok(())
    }
}
