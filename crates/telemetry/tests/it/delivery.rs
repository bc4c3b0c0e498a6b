use std::{process::Command, time::Duration};

use agent_core::{End, Event};
use tokio::time::{Instant, sleep};

use crate::{Collector, collect, deliver, events::*, feed, settings, settings_for, unhurried};

const NO_METRICS: (&str, &str) = ("OTEL_METRICS_EXPORTER", "none");

async fn until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(180), "gave up waiting");
        sleep(Duration::from_millis(2)).await;
    }
}

#[tokio::test]
async fn a_signals_own_variables_replace_the_general_ones() {
    let collector = Collector::start();
    let (base, own) = (format!("{}/otlp/?tenant=a", collector.url), format!("{}/spans", collector.url));
    let variables = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", base.as_str()),
        ("OTEL_EXPORTER_OTLP_HEADERS", " Authorization = Basic%20YQ== , team=a%2Cb,"),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &own),
        ("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "team=c"),
        ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/json"),
    ];
    deliver(feed(settings(&variables), [charged("big")])).await;
    let describe = |request: &crate::collector::Export| {
        let headers =
            ["content-type", "team", "authorization"].map(|name| request.headers.get(name).map_or("-", |v| v));
        format!("{} {}", request.target, headers.join(" "))
    };
    let mut requests: Vec<_> = collector.requests().iter().map(describe).collect();
    requests.sort();
    assert_eq!(
        requests,
        ["/otlp/v1/metrics?tenant=a application/x-protobuf a,b Basic YQ==", "/spans application/json c -"]
    );
}

#[tokio::test]
async fn the_processes_own_variables_change_nothing() {
    if std::env::var_os("OTEL_SERVICE_NAME").is_none_or(|name| name != "leaked") {
        let variables = [
            ("OTEL_SERVICE_NAME", "leaked"),
            ("OTEL_RESOURCE_ATTRIBUTES", "leaked=1"),
            ("OTEL_EXPORTER_OTLP_HEADERS", "leaked=1,content-type=leaked"),
            ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "leaked"),
            ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
            ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip"),
            ("OTEL_TRACES_SAMPLER", "always_off"),
        ];
        let mut again = Command::new(std::env::current_exe().unwrap());
        let output = again.arg("the_processes_own_variables").env_clear().envs(variables).output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        return assert!(printed.contains("ok. 1 passed"), "{printed}");
    }
    let variables = [("CLAUDE_CODE_ENABLE_TELEMETRY", "1"), ("OTEL_LOGS_EXPORTER", "otlp")];
    let collector = collect(&variables, [started(), charged("big")]).await;
    assert_eq!((collector.requests().len(), collector.spans().len()), (3, 3));
    assert!(!format!("{:?} {}", collector.requests(), collector.text()).contains("leaked"));
}

#[tokio::test]
async fn spans_and_metrics_go_out_while_the_run_goes_on() {
    let collector = Collector::start();
    let variables = [("OTEL_BSP_SCHEDULE_DELAY", "1"), ("OTEL_METRIC_EXPORT_INTERVAL", "20")];
    let _running = feed(settings_for(&collector, &variables), [started(), finished(End::Completed)]);
    until(|| collector.spans().len() == 1 && !collector.metrics().is_empty()).await;
}

#[tokio::test]
async fn a_busy_collector_is_asked_again() {
    let collector = Collector::answering(|earlier| Some(if earlier == 0 { 503 } else { 200 }));
    let variables = [NO_METRICS, ("OTEL_BSP_SCHEDULE_DELAY", "1"), ("OTEL_EXPORTER_OTLP_TIMEOUT", "180000")];
    let telemetry = feed(settings_for(&collector, &variables), [charged("big")]);
    until(|| collector.requests().len() == 2).await;
    deliver(telemetry).await;
    assert_eq!(collector.requests()[0].body, collector.requests()[1].body);
}

#[tokio::test]
async fn a_rejection_is_reported_by_its_status_alone() {
    let collector = Collector::answering(|_| Some(401));
    let settings = settings_for(&collector, &[NO_METRICS, ("OTEL_EXPORTER_OTLP_HEADERS", "authorization=hunter2")]);
    let lost = unhurried(feed(settings, [started()]).flush()).await;
    assert_eq!(lost[0].to_string(), "OpenTelemetry traces were lost: the collector answered 401 Unauthorized");
}

#[tokio::test(start_paused = true)]
async fn a_silent_collector_holds_the_end_up_for_under_two_seconds() {
    let collector = Collector::answering(|_| None);
    let telemetry = feed(settings_for(&collector, &[]), (0..5_000).map(|_| charged("big")));
    let simulated = Instant::now();
    let lost = telemetry.flush().await;
    assert!(simulated.elapsed() < Duration::from_secs(2));
    assert_eq!(lost.iter().map(|lost| lost.signal).collect::<Vec<_>>(), ["traces", "metrics"]);
}

#[tokio::test]
async fn a_full_queue_loses_spans_but_no_counts() {
    let collector = Collector::start();
    let variables = [("OTEL_BSP_MAX_QUEUE_SIZE", "100"), ("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "40")];
    let mut telemetry = feed(settings_for(&collector, &variables), [started()]);
    for kind in (0..3_000).flat_map(|_| [request(), charged("big"), replied()]) {
        telemetry.see(&Event::now(kind));
    }
    let lost = unhurried(telemetry.flush()).await;
    assert_eq!(lost.len(), 1);
    assert_eq!(lost[0].cause, "they came faster than the collector took them");
    assert_eq!(collector.spans().len(), 100);
    assert_eq!(collector.requests().iter().filter(|request| request.target == "/v1/traces").count(), 3);
    assert_eq!(collector.total("agent.cost.usage", &[]), 750.0);
}

#[tokio::test]
async fn what_a_collector_rejects_with_a_200_is_reported() {
    for (protocol, body, causes) in [
        ("http/json", r#"{"partialSuccess": {"rejectedSpans": "2", "errorMessage": "old"}}"#, 1),
        ("http/protobuf", "\n\x07\x08\x02\x12\x03old", 1),
        ("http/json", r#"{"partialSuccess": {}}"#, 0),
        ("http/protobuf", "\n\0", 0),
    ] {
        let collector = Collector::accepting_with(body);
        let settings = settings_for(&collector, &[NO_METRICS, ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)]);
        let lost: Vec<_> =
            unhurried(feed(settings, [started()]).flush()).await.into_iter().map(|lost| lost.cause).collect();
        assert_eq!(lost, vec!["the collector rejected 2 of them"; causes]);
    }
}

#[tokio::test]
async fn bodies_are_compressed_if_that_is_asked_for() {
    let sent =
        collect(&[NO_METRICS, ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")], [started()]).await.requests().remove(0);
    assert_eq!(sent.headers["content-encoding"], "gzip");
    assert!(std::io::read_to_string(flate2::read::GzDecoder::new(&sent.body[..])).unwrap().contains("agent run"));
}
