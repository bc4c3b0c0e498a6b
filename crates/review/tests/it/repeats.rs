//! A finding is reported once.

use std::fs;

use agent_review::{Format, Previous, Review, Severity};
use serde_json::json;

use crate::support::{Repository, finding, rendered, reviewed, with};

fn titles<'a>(review: &'a Review) -> Vec<&'a str> {
    review.findings().iter().map(|finding| &*finding.title).collect()
}

#[tokio::test]
async fn a_finding_is_known_after_its_line_moved_its_file_was_renamed_and_its_words_changed() {
    let repository = Repository::with_one_changed_line();
    let first_change = repository.since_main().await;
    let first = reviewed(&first_change, &[finding(30, "Division by zero"), finding(15, "Outside")]).await;

    let content = fs::read_to_string(repository.top.join("app.py")).unwrap();
    fs::remove_file(repository.top.join("app.py")).unwrap();
    repository.write("main.py", format!("import os\nimport sys\n{}", content.replace("line_30", "    line_30")));
    repository.commit();
    let change = repository.since_main().await;
    let claims = [with(finding(31, "Divides by 0"), "end_line", 33), finding(17, "Still outside"), finding(1, "New")];
    let claims = claims.map(|claim| with(claim, "path", "main.py"));

    let request = rendered(&first, Format::Github);
    let pages = format!("{}\n{}", json!([{"body": request["body"]}, {"body": null}]), json!([request["comments"]]));
    let results = [Format::Json, Format::Github, Format::Sarif, Format::Gitlab].map(|format| first.render(format));
    for earlier in results.iter().chain([&pages]) {
        let mut second = reviewed(&change, &claims).await;
        second.drop_known(&earlier.parse().unwrap());
        assert_eq!(titles(&second), ["New"], "{earlier}");

        let mut third = reviewed(&change, &claims).await;
        third.drop_known(&second.render(Format::Json).parse().unwrap());
        assert!(third.findings().is_empty() && third.worst() == Some(Severity::High));
    }
}

#[tokio::test]
async fn a_second_fault_on_the_same_line_is_new() {
    let repository = Repository::with_one_changed_line();
    let change = repository.since_main().await;
    let first = reviewed(&change, &[finding(30, "Division by zero")]).await;
    let mut second = reviewed(&change, &[finding(30, "Another fault"), finding(30, "Division by zero")]).await;
    second.drop_known(&first.render(Format::Json).parse().unwrap());
    assert_eq!(titles(&second), ["Another fault"]);
}

#[tokio::test]
async fn the_same_fault_on_equal_lines_has_two_fingerprints() {
    let repository = Repository::with_one_changed_line();
    repository.write("app.py", "x = 1 / 0\nx = 1 / 0\n");
    repository.commit();
    let change = repository.since_main().await;
    let review = reviewed(&change, &[finding(1, "Fault"), finding(2, "Fault")]).await;
    assert_ne!(review.findings()[0].fingerprint, review.findings()[1].fingerprint);
}

#[test]
fn what_is_no_earlier_review_is_an_error() {
    for text in ["app.py:30: high: Fault", r#"{"message": "Not Found"}"#, "[1]"] {
        assert!(text.parse::<Previous>().is_err(), "{text}");
    }
    for text in ["", "[]", "[[]]\n[]"] {
        assert_eq!(text.parse::<Previous>().unwrap(), Previous::default());
    }
}
