//! Context size and cost by turn.
//!
//! The drawing is stretched to the page's width, one unit a turn. Its labels are HTML, so they keep their size.

use std::fmt::Write;

use agent_core::Money;
use maud::{Markup, html};

use crate::{
    overview::{TurnGroup, nonzero_counts},
    text,
    timeline::Turn,
};

const HEIGHT: f64 = 100.0;
/// With more turns than this, bars have no gaps, and neighbours share a tooltip.
const MAX_COLUMNS: usize = 100;
const MAX_TICKS: u64 = 6;

pub(super) fn section(turns: &[&Turn]) -> Markup {
    let contexts: Vec<_> = turns.iter().map(|turn| turn.context).collect();
    let costs: Vec<_> = turns.iter().map(|turn| turn.cost.map_or(0, Money::picos)).collect();
    let dollars = |picos| format!("${}", Money::from_picos(picos).dollars());
    let has = |values: &[u64]| values.iter().any(|value| *value > 0);
    html! {
        @if has(&contexts) || has(&costs) {
            section {
                h2 { "Context and cost by turn" }
                div.card.charts {
                    p.legend {
                        b { "Context size" } span.muted.grow { "tokens" }
                        @if turns.iter().any(|turn| turn.compacted_after) { span.key { "Compaction" } }
                    }
                    (plot("context", turns, &contexts, text::tokens))
                    @if has(&costs) {
                        p.legend { b { "Cost" } span.muted { "with subagents and summaries" } }
                        (plot("cost", turns, &costs, dollars))
                    }
                    (turn_axis(turns.len() as u64))
                }
            }
        }
    }
}

fn plot(name: &str, turns: &[&Turn], values: &[u64], label: impl Fn(u64) -> String) -> Markup {
    let peak = values.iter().copied().max().unwrap_or(0);
    let half = round_up(peak.div_ceil(2), &[10, 15, 20, 25, 30, 40, 50, 60, 80]);
    let top = half.saturating_mul(2);
    let description = format!("The {name} of each of {} turns. The scale ends at {}.", turns.len(), label(top));
    html! {
        div.plot.(name) {
            div.scale aria-hidden="true" { span { (label(top)) } span { (label(half)) } span { (label(0)) } }
            svg viewBox={ "0 0 " (turns.len()) " " (HEIGHT) } preserveAspectRatio="none" role="img" aria-label=(description) {
                path.grid d={ @for y in [0.0, HEIGHT / 2.0, HEIGHT] { "M0 " (y) "H" (turns.len()) } } {}
                path.bars d=(bars(values, top)) {}
                @for turn in turns.iter().filter(|turn| turn.compacted_after) {
                    path.compaction d={ "M" (turn.number) " 0V" (HEIGHT) } {}
                }
                @for group in TurnGroup::split(turns, MAX_COLUMNS) { (tooltip(&group)) }
            }
        }
    }
}

fn bars(values: &[u64], top: u64) -> String {
    let mut path = String::new();
    let heights = values.iter().map(|value| HEIGHT - HEIGHT * *value as f64 / top as f64);
    if values.len() > MAX_COLUMNS {
        // One outline, since bars narrower than a pixel would show seams.
        let steps: String = heights.map(|y| format!("V{y:.1}h1")).collect();
        return format!("M0 {HEIGHT}{steps}V{HEIGHT}z");
    }
    let width = (values.len() as f64 / 16.0).min(0.8);
    for (index, y) in heights.enumerate() {
        let _ = write!(path, "M{:.2} {HEIGHT}V{y:.1}h{width:.2}V{HEIGHT}z", index as f64 + (1.0 - width) / 2.0);
    }
    path
}

/// An invisible column that names its figures and leads to its place in the timeline.
fn tooltip(group: &TurnGroup<'_>) -> Markup {
    let (first, compactions) =
        (group.0[0].number, nonzero_counts(&[(group.compactions(), "compaction", "compactions")]));
    html! {
        a href={ "#turn-" (first) } tabindex="-1" {
            rect x=(first - 1) width=(group.0.len()) height=(HEIGHT) {
                title {
                    "Turn " (group.numbers()) ": " (text::tokens(group.peak_context())) " tokens, "
                    (text::cost(group.cost())) @if !compactions.is_empty() { ", " (compactions) }
                }
            }
        }
    }
}

fn turn_axis(turns: u64) -> Markup {
    let step = round_up(turns.div_ceil(MAX_TICKS), &[10, 20, 50]);
    let ticks = (1..=turns).filter(|turn| *turn == 1 || turn % step == 0);
    html! {
        div.axis aria-hidden="true" {
            @for turn in ticks {
                span style=(format!("left:{:.2}%", (turn as f64 - 0.5) * 100.0 / turns as f64)) { (text::with_commas(turn)) }
            }
        }
    }
}

/// The least round number that is at least `value` and at least 1. `tenths` are the round numbers from 1 to 10.
fn round_up(value: u64, tenths: &[u64]) -> u64 {
    let unit = 10_u64.pow(value.max(1).ilog10());
    let rounds = tenths.iter().chain(&[100]).map(|tenths| unit.saturating_mul(*tenths) / 10);
    rounds.into_iter().find(|round| *round >= value).unwrap_or(value)
}
