//! The comparison as an SVG of small bar charts, for a light or a dark page.

use crate::table::{Comparison, Row, Unit};

const PANEL_WIDTH: usize = 420;
const LABEL_WIDTH: f64 = 135.0;
const LONGEST_BAR: f64 = 200.0;
const LINE_HEIGHT: usize = 20;
const STYLE: &str = "svg{font:13px system-ui,sans-serif;fill:#1f2328}.page{fill:#fff}.peer{fill:#8c959f}\
    .agent{fill:#0969da}.title{font-weight:600}@media(prefers-color-scheme:dark){svg{fill:#e6edf3}\
    .page{fill:#0d1117}.peer{fill:#6e7681}.agent{fill:#4493f8}}";

pub(crate) fn draw(comparison: &Comparison) -> String {
    let rows = comparison.rows.iter().filter(|row| !matches!(row.unit, Unit::Share | Unit::Count));
    let panel_height = (comparison.programs.len() + 2) * LINE_HEIGHT;
    let panels = Vec::from_iter(rows.enumerate().map(|(index, row)| {
        let (x, y) = (index % 2 * PANEL_WIDTH + 12, index / 2 * panel_height + 24);
        format!("<g transform=\"translate({x} {y})\">\n{}</g>\n", panel(row, &comparison.programs))
    }));
    let (width, height) = (2 * PANEL_WIDTH, panels.len().div_ceil(2) * panel_height);
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" viewBox=\"0 0 {width} {height}\" role=\"img\">\n\
         <title>agent beside its peers. Shorter is better.</title>\n<style>{STYLE}</style>\n\
         <rect class=\"page\" width=\"100%\" height=\"100%\"/>\n{}</svg>\n",
        panels.concat()
    )
}

fn panel(row: &Row, programs: &[String]) -> String {
    let largest = row.values.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    let bars = programs.iter().zip(&row.values).enumerate().map(|(index, (program, value))| {
        let (y, length) = ((index + 1) * LINE_HEIGHT, (value / largest * LONGEST_BAR).max(1.0));
        let (class, top, end) = (if index == 0 { "agent" } else { "peer" }, y - 12, LABEL_WIDTH + length + 6.0);
        format!(
            "<text y=\"{y}\">{program}</text>\
             <rect class=\"{class}\" x=\"{LABEL_WIDTH}\" y=\"{top}\" width=\"{length:.1}\" height=\"14\"/>\
             <text x=\"{end:.1}\" y=\"{y}\">{}</text>\n",
            row.unit.show(*value)
        )
    });
    format!("<text class=\"title\">{}</text>\n{}", row.measure, String::from_iter(bars))
}
