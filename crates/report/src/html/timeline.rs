//! Every step, folded so that a long run still fits a few screens.

use agent_core::turn::CheckRun;
use maud::{Markup, html};

use crate::{
    overview::{Counts, TurnGroup, nonzero_counts},
    text,
    timeline::{Call, CallStatus, DETAIL_BYTES, LINE_BYTES, Step, StepKind, Turn, describe_check, describe_compaction},
};

const TURNS_PER_GROUP: usize = 50;

pub(super) fn section(steps: &[Step]) -> Markup {
    let starts_group =
        |step: &Step| step.turn().is_some_and(|turn| turn.number > 1 && turn.number % TURNS_PER_GROUP == 1);
    let groups: Vec<_> = steps.chunk_by(|_, next| !starts_group(next)).collect();
    html! {
        @if !steps.is_empty() {
            section.timeline {
                div.heading {
                    h2 { "Timeline" }
                    @if steps.iter().any(Step::is_problem) { label { input type="checkbox"; " Only problems" } }
                }
                div.card {
                    @if let [only] = groups[..] { (rows(only)) } @else { @for steps in groups { (collapsed_rows(steps)) } }
                }
            }
        }
    }
}

fn collapsed_rows(steps: &[Step]) -> Markup {
    let (turns, counts): (Vec<_>, _) = (steps.iter().filter_map(Step::turn).collect(), Counts::of(steps));
    let group = TurnGroup(&turns);
    let badges = [
        ("bad", nonzero_counts(&[(counts.failed, "failed", "failed")])),
        ("warn", nonzero_counts(&[(counts.denied, "denied", "denied")])),
        ("warn", nonzero_counts(&[(counts.retries, "retry", "retries")])),
        ("info", nonzero_counts(&[(counts.compactions, "compaction", "compactions")])),
    ];
    html! {
        details.group.fine[!steps.iter().any(Step::is_problem)] {
            summary {
                b { "Turns " (group.numbers()) }
                span.grow.badges {
                    @for (tone, words) in badges { @if !words.is_empty() { span.badge.(tone) { (words) } } }
                }
                span.muted { (text::cost(group.cost())) }
            }
            (rows(steps))
        }
    }
}

fn rows(steps: &[Step]) -> Markup {
    html! {
        ol {
            @for step in steps {
                li.fine[!step.is_problem()] id=[step.turn().map(|turn| format!("turn-{}", turn.number))] {
                    div.when {
                        @if let Some(turn) = step.turn() { b { "Turn " (turn.number) } }
                        time datetime=(step.at) { (step.at.strftime("%H:%M:%S")) }
                        @if let Some(turn) = step.turn() {
                            span.use { (text::tokens(turn.context)) " · " (text::cost(turn.cost)) }
                        }
                    }
                    div.what { (what(&step.kind)) }
                }
            }
        }
    }
}

fn what(kind: &StepKind) -> Markup {
    let event = |tone: &str, name: &str, words: Markup| html! { p { span.badge.(tone) { (name) } " " (words) } };
    match kind {
        StepKind::Turn(turn) => reply(turn),
        StepKind::Prompt(prompt) => event("plain", "Prompt", html! { (text::line(prompt, DETAIL_BYTES / 4)) }),
        StepKind::Attempt(number, model) => event("info", &format!("Attempt {number}"), html! { (model) }),
        StepKind::Compaction { trigger, before, after } => {
            event("info", "Compaction", html! { (describe_compaction(*trigger, *before, *after)) })
        }
        StepKind::Retry(retry) => {
            let error = text::line(&retry.error, DETAIL_BYTES);
            match &retry.fell_back_to {
                Some(model) => {
                    event("warn", "Fallback", html! { "to " (text::line(model, LINE_BYTES)) " after " (error) })
                }
                None => event("warn", "Retry", html! { (error) }),
            }
        }
        StepKind::Check(run) => check(run),
        StepKind::Failure(why) => event("bad", "Stopped", html! { (why) }),
    }
}

fn check(run: &CheckRun) -> Markup {
    html! {
        details.call {
            summary {
                span.badge.(if run.passed() { "good" } else { "bad" }) { "Check" }
                code.grow { (text::line(&run.command, LINE_BYTES)) }
                span.muted { (describe_check(run)) }
            }
            pre { (text::excerpt(&run.command, DETAIL_BYTES)) }
            @if !run.output.is_empty() { pre { (text::excerpt(&run.output, 2 * DETAIL_BYTES)) } }
        }
    }
}

fn reply(turn: &Turn) -> Markup {
    html! {
        @if !turn.words.is_empty() { p.words { (turn.words) } }
        @for one in &turn.calls { (call(one)) }
    }
}

fn call(call: &Call) -> Markup {
    html! {
        details.call {
            summary {
                b { (call.tool) }
                code.grow { (call.subject) }
                @if let Some(remark) = call.status.remark() {
                    span.badge.(if call.status == CallStatus::Failed { "bad" } else { "warn" }) { (remark) }
                }
            }
            pre { (call.input) }
            @if !call.output.is_empty() { pre { (call.output) } }
        }
    }
}
