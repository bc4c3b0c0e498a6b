use agent_core::compaction::{CompactedHistory, CompactionTrigger};

use super::*;

fn compaction() -> Entry {
    Entry::Compaction(CompactedHistory::new(CompactionTrigger::Pressure, 40_000, 9_000, Vec::new()))
}

#[test]
fn a_turn_costs_all_that_was_spent_before_the_next() {
    let entries = [prompt("Go")].into_iter().chain(turn("a", "ls", 40_000, false));
    let entries = entries.chain([total(Some(0.1)), compaction(), total(Some(0.4))]);
    let report = report(entries.chain(turn("b", "ls", 10_000, false)).chain([total(Some(0.5))]));

    let rows = "| 1 | 40k | ████████████████ | $0.4000 | ████████████████ | 1 compaction |\n| 2 | 10k | ████ | $0.1000 | ████ |  |";
    assert!(report.markdown().contains(rows), "{}", report.markdown());
    let page = report.html();
    assert!(page.contains("<title>Turn 1: 40k tokens, $0.4000, 1 compaction</title>"));
    assert_eq!(page.matches(r#"<path class="compaction" d="M1 0V100">"#).count(), 2);
}

#[test]
fn an_unknown_price_is_not_shown_as_nothing() {
    let markdown = report(turn("a", "ls", 10, false).into_iter().chain([total(None)])).markdown();
    assert!(markdown.contains("| **unknown** |") && !markdown.contains('$'), "{markdown}");
}

#[test]
fn an_earlier_success_does_not_speak_for_work_that_was_cut_off() {
    let diff = "diff --git a/old.txt b/old.txt\n--- a/old.txt\n+++ b/old.txt\n@@ -1 +1 @@\n--- a\n+++ b\n";
    let first = [prompt("One"), end(End::Completed, |end| end.diff = Some(diff.to_owned()))];
    assert!(report(first.clone()).markdown().contains("`old.txt` +1 −1"));

    let markdown = report(first.into_iter().chain([prompt("Two")])).markdown();
    assert!(markdown.starts_with("## ⏸️ No outcome on record") && !markdown.contains("old.txt"), "{markdown}");
}

#[test]
fn a_long_run_is_folded_and_its_problems_survive_a_cut() {
    let turns =
        (1..=1000).flat_map(|number| turn(&format!("c{number}"), &format!("step {number}"), number, number == 7));
    let report = report(turns.chain([end(End::Completed, |_| {})]));

    let page = report.html();
    assert_eq!((page.matches("<details class=\"group").count(), page.matches("id=\"turn-").count()), (20, 1000));
    assert!(page.len() < 1 << 20);

    let short = report.markdown_within(8_000);
    assert!(
        short.contains("`Bash step 7` **failed**") && short.contains("**Turn 1000**") && short.contains("left out")
    );
    for limit in [0, 100, 3_000, 8_000, 40_000] {
        assert!(report.markdown_within(limit).len() <= limit);
    }
    assert_eq!(report.markdown_within(1 << 20), report.markdown());
}

#[test]
fn an_empty_session_has_a_report() {
    let report = Report::default();
    assert!(report.markdown().contains("No outcome on record") && report.html().contains("No outcome on record"));
}
