//! How findings are placed and written.

use agent_review::{Format, Review};
use serde_json::json;

use crate::support::{Repository, finding, rendered, reviewed, with};

#[tokio::test]
async fn a_finding_outside_the_diff_moves_to_the_summary() {
    let repository = Repository::with_one_changed_line();
    let change = repository.since_main().await;
    let findings = [
        finding(2, "Far above"),
        finding(-1, "Before the start"),
        finding(30, "Inside"),
        finding(30, "Inside"),
        with(finding(30, "No such file"), "path", "missing.py"),
        with(finding(30, "Another tree"), "path", "../app.py"),
    ];
    let review = reviewed(&change, &findings).await;
    let request = rendered(&review, Format::Github);
    assert_eq!(request["commit_id"], repository.git(&["rev-parse", "HEAD"]).trim());
    assert_eq!(request["comments"].as_array().unwrap().len(), 1);
    assert_eq!(request["comments"][0]["line"], 30);
    let (body, sarif) = (request["body"].as_str().unwrap(), review.render(Format::Sarif));
    for title in ["Far above", "Before the start", "No such file", "Another tree"] {
        assert!(
            body.contains(title) && sarif.contains(title) && review.render(Format::Gitlab).contains(title),
            "{title}"
        );
    }
    assert_eq!(rendered(&review, Format::Sarif)["runs"][0]["results"].as_array().unwrap().len(), 3);
}

#[tokio::test]
async fn paths_become_relative() {
    let repository = Repository::with_one_changed_line();
    let change = repository.since_main().await;
    for path in [&format!("{}/app.py", repository.top.display()), "./app.py", "b/app.py", "src/../app.py"] {
        let review = reviewed(&change, &[with(finding(30, "Fault"), "path", path)]).await;
        assert!(review.findings()[0].in_diff && review.findings()[0].path == "app.py", "{path}");
    }
}

#[tokio::test]
async fn a_suggestion_is_kept_only_on_the_lines_that_it_was_written_for() {
    let change_in = Repository::with_one_changed_line();
    let change = change_in.since_main().await;
    for (end_line, lines, is_kept) in [(31, (30, 31), true), (50, (30, 33), false), (29, (30, 30), false)] {
        let claim = with(with(finding(30, "Fault"), "end_line", end_line), "suggestion", "line_30 = 30\n");
        let review = reviewed(&change, &[claim]).await;
        let comment = &rendered(&review, Format::Github)["comments"][0];
        assert_eq!(
            (comment.get("start_line").unwrap_or(&comment["line"]), &comment["line"]),
            (&json!(lines.0), &json!(lines.1))
        );
        assert_eq!(comment["body"].as_str().unwrap().ends_with("```suggestion\nline_30 = 30\n```"), is_kept);
    }
}

#[tokio::test]
async fn text_reads_as_a_compiler_s_messages_do() {
    let repository = Repository::with_one_changed_line();
    let change = repository.since_main().await;
    let review = reviewed(&change, &[with(finding(30, "Division by zero"), "suggestion", "line_30 = 30")]).await;
    let expected = "One fault.\n\napp.py:30: high: Division by zero\n  This always raises.\n  Suggestion:\n    line_30 = 30\n\n1 finding.\n";
    assert_eq!(review.render(Format::Text), expected);
}

#[tokio::test]
async fn no_body_is_longer_than_github_allows() {
    let repository = Repository::with_one_changed_line();
    let change = repository.since_main().await;
    let long = |line| {
        let finding = with(finding(line, &"&".repeat(1000)), "body", "&".repeat(100_000));
        with(finding, "suggestion", "`".repeat(8000))
    };
    let findings: Vec<_> =
        (1..20).map(|line| with(finding(line, "Outside"), "body", "&".repeat(1000))).chain([long(30)]).collect();
    let mut review = Review::of(&change);
    let part = &change.parts(usize::MAX)[0];
    review.add_answer(part, json!({"summary": "&".repeat(100_000), "findings": findings})).await.unwrap();
    (0..100).for_each(|_| review.add_failure(part, &"&".repeat(1000)));
    let request = rendered(&review, Format::Github);
    for body in [&request["body"], &request["comments"][0]["body"]] {
        assert!((40_000..65_536).contains(&body.as_str().unwrap().len()));
    }
    assert!(request["body"].as_str().unwrap().contains("14 more did not fit"));
}

#[tokio::test]
async fn a_malformed_answer_leaves_its_part_not_reviewed() {
    let repository = Repository::with_one_changed_line();
    let change = repository.since_main().await;
    let mut review = Review::of(&change);
    assert!(review.add_answer(&change.parts(1000)[0], json!({"summary": "Fine."})).await.is_err());
    assert_eq!(review.not_reviewed()[0].path, "app.py");
}
