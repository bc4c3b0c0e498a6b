use agent_core::{End, EventKind, Id};
use serde_json::json;

use crate::{collect, events::*};

const COMPATIBLE: (&str, &str) = ("CLAUDE_CODE_ENABLE_TELEMETRY", "1");

#[tokio::test]
async fn commits_and_pull_requests_are_counted_from_the_command() {
    for (command, commits, pull_requests) in [
        ("git add -A && git commit -m 'Fix it' && gh pr create --fill", 1.0, 1.0),
        ("GIT_AUTHOR_NAME=x git -C sub -c a.b=c commit -q\ngit commit --amend", 2.0, 0.0),
        ("(cd sub; glab mr create)", 0.0, 1.0),
        ("git log --grep commit; echo git commit; git commit-tree HEAD; gh pr view", 0.0, 0.0),
        ("git commit --dry-run", 0.0, 0.0),
    ] {
        let collector = collect(&[COMPATIBLE], [started(), called("Bash", json!({"command": command}))]).await;
        let counted = ["commit", "pull_request"].map(|what| collector.total(&format!("claude_code.{what}.count"), &[]));
        assert_eq!(counted, [commits, pull_requests], "{command}");
    }
}

#[tokio::test]
async fn a_session_counts_once_however_many_turns_it_has() {
    let events = [started(), finished(End::Completed), started(), EventKind::Cleared(Id::from_bits(8))];
    let collector = collect(&[COMPATIBLE], events).await;
    assert_eq!(collector.total("claude_code.session.count", &[("session.id", &SESSION.to_string())]), 1.0);
    assert_eq!(collector.total("claude_code.session.count", &[]), 2.0);
}

#[tokio::test]
async fn the_session_can_be_left_off_metrics() {
    let collector = collect(&[COMPATIBLE, ("OTEL_METRICS_INCLUDE_SESSION_ID", "false")], [started()]).await;
    assert!(!format!("{:?}", collector.metrics()).contains(&SESSION.to_string()));
    assert_eq!(collector.total("claude_code.session.count", &[]), 1.0);
}

#[tokio::test]
async fn temporality_follows_the_preference() {
    const PREFERENCE: &str = "OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE";
    let (delta, cumulative) = (1, 2);
    for (variables, expected) in [
        (vec![], cumulative),
        (vec![(PREFERENCE, "Delta")], delta),
        (vec![COMPATIBLE], delta),
        (vec![COMPATIBLE, (PREFERENCE, "cumulative")], cumulative),
    ] {
        let metrics = collect(&variables, [charged("big")]).await.metrics();
        let cost = metrics.iter().find(|metric| metric.name == "agent.cost.usage").unwrap();
        assert_eq!(cost.raw["sum"]["aggregationTemporality"], expected, "{variables:?}");
    }
}
