//! Reports on batches, and comparisons of them.

use std::time::Duration;

use agent_core::Money;
use agent_report::{BatchReport, Comparison, TaskRun};
use serde_json::Value;

fn run(task: impl ToString, is_solved: bool, cents: u64, seconds: u64) -> TaskRun {
    let mut run = TaskRun::default();
    (run.id, run.task, run.is_solved) = (task.to_string(), task.to_string(), Some(is_solved));
    (run.cost, run.duration) = (Money::from_dollars(cents as f64 / 100.0), Duration::from_secs(seconds));
    run
}

fn compare(first: Vec<TaskRun>, second: Vec<TaskRun>) -> Comparison {
    Comparison::of(&[BatchReport::new("first", first), BatchReport::new("second", second)]).unwrap()
}

/// The first batch runs each task once, and the second twice.
fn fixed_data(tasks: u64) -> Value {
    let first = (0..tasks).map(|i| run(i, i * 7 % 5 < 3, 10 + i * 37 % 11, 30 + i * 13 % 17));
    let second = (0..tasks)
        .flat_map(|i| [0, 1].map(|k| run(i, (i * 3 + k) % 7 < 6, 14 + (i + k) * 5 % 9, 28 + (i * 11 + k) % 23)));
    compare(first.collect(), second.collect()).json()["batches"][1].clone()
}

#[track_caller]
fn assert_interval(figure: &Value, expected: [f64; 2]) {
    let found = [0, 1].map(|end| figure["interval"][end].as_f64().unwrap());
    assert!((found[0] - expected[0]).abs() + (found[1] - expected[1]).abs() < 1e-8, "{found:?} is not {expected:?}");
}

/// The figures are from SciPy 1.17.1 and statsmodels 0.15.0, given each task's mean over its runs:
/// `proportion_confint(solved.sum(), tasks, method="wilson")`, and `ttest_rel(second, first).confidence_interval()` on
/// the solve rates, on the times, and on `R + (cost - R * solved) / solved.mean()`, where `R` is the cost per solved task.
#[test]
fn intervals_agree_with_scipy_and_statsmodels() {
    for (tasks, [wilson, solved, cost, time]) in [
        (
            12,
            [
                [0.551969138, 0.953034858],
                [-0.080650649, 0.413983982],
                [-0.102153261, 0.090653261],
                [-2.985784659, 7.735784659],
            ],
        ),
        (
            41,
            [
                [0.715565420, 0.931157519],
                [0.081716720, 0.406088158],
                [-0.098857405, 0.031143119],
                [-1.091077661, 3.798394734],
            ],
        ),
        (
            500,
            [
                [0.823589689, 0.884966532],
                [0.209844280, 0.304155720],
                [-0.058935000, -0.020645008],
                [0.355268054, 1.732731946],
            ],
        ),
    ] {
        let batch = fixed_data(tasks);
        assert_interval(&batch["solve_rate"], wilson);
        assert_interval(&batch["difference"]["solve_rate"], solved);
        assert_interval(&batch["difference"]["cost_per_solved_usd"], cost);
        assert_interval(&batch["difference"]["seconds_per_task"], time);
        assert_eq!(batch["difference"]["solve_rate"]["within_noise"], solved[0] < 0.0);
    }
    for (tasks, time) in [(2, [-15.206204736, 10.206204736]), (3, [-6.028669134, 2.695335801])] {
        assert_interval(&fixed_data(tasks)["difference"]["seconds_per_task"], time);
    }
}

#[test]
fn a_few_tasks_that_all_differ_are_still_within_noise() {
    for (tasks, verdict) in [(1, "within noise"), (5, "within noise"), (6, "solves more")] {
        let batch = |is_solved| (0..tasks).map(|task| run(task, is_solved, 1, 1)).collect();
        let text = compare(batch(false), batch(true)).text();
        assert!(text.contains(&format!("+100.0 points: {verdict}")), "{text}");
    }
}

#[test]
fn a_task_without_a_verdict_in_one_batch_counts_in_none() {
    let mut unfinished = run("b", false, 900, 1);
    unfinished.is_solved = None;
    let first = vec![run("a", true, 10, 1), run("b", true, 500, 1), run("c", false, 500, 1)];
    let json = compare(first, vec![run("a", true, 10, 1), unfinished]).json();
    assert_eq!((&json["tasks"], &json["tasks_left_out"]), (&1.into(), &2.into()));
    assert_eq!(json["batches"][0]["cost_per_solved_usd"]["value"], 0.1);
}

#[test]
fn ids_and_model_text_stay_text() {
    let markup = r#""><img src=x> [a](b)"#;
    let batch = |is_solved| {
        let (mut run, text) = (run(markup, is_solved, 1, 1), markup.to_owned());
        (run.reason, run.answer, run.error, run.model) =
            (text.clone(), text.clone(), Some(text.clone()), Some(text.clone()));
        (run.files_changed, run.attempts) = (vec![text.clone()], vec![(text.clone(), text.clone(), None)]);
        run.files = ["javascript:x", "//example.com/x", markup].map(|path| (text.clone(), path.to_owned())).into();
        BatchReport::new(markup, vec![run])
    };
    for page in [batch(false).html(), Comparison::of(&[batch(false), batch(true)]).unwrap().html()] {
        assert!(page.contains("&lt;img src=x&gt;"));
        assert!(!["<img", "href=\"javascript", "href=\"//"].iter().any(|markup| page.contains(markup)));
    }
    let markdown = batch(false).markdown();
    for event in pulldown_cmark::Parser::new(&markdown) {
        let is_outside_code = matches!(&event, pulldown_cmark::Event::Text(text) if text.contains("img"));
        assert!(!is_outside_code && !matches!(event, pulldown_cmark::Event::InlineHtml(_)), "{markdown}");
    }
}
