//! What the binary sends to an OpenTelemetry collector.

#[path = "../../../../telemetry/tests/it/collector.rs"]
mod collector;
mod content;
mod dashboards;
mod delivery;
mod propagation;
mod traces;

use crate::support::{Agent, Project};
use agent_testkit::Server;
use collector::{Collector, Record};

const MODEL: &str = "claude-opus-5-6";

/// A run that reports to this collector.
fn reporting<'a>(project: &Project, server: &'a Server, collector: &Collector) -> Agent<'a> {
    let agent = project.agent(server).args(["--model", MODEL]).json();
    agent.env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url).env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")
}

/// The same, with the `claude_code.*` counters and events.
fn reporting_all<'a>(project: &Project, server: &'a Server, collector: &Collector) -> Agent<'a> {
    reporting(project, server, collector).env("CLAUDE_CODE_ENABLE_TELEMETRY", "1").env("OTEL_LOGS_EXPORTER", "otlp")
}

#[track_caller]
fn assert_close(left: f64, right: f64) {
    assert!(right > 0.0 && (left - right).abs() < 1e-9, "{left} is not {right}");
}
