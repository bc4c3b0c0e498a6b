use agent_core::{Charge, Event, EventKind, ModelEvent, Money, Tokens};
use agent_telemetry::{Settings, Telemetry};
use agent_transport::Client;
use std::collections::HashMap;

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::io::Result<()> {
    // A collector that takes connections and never answers.
    let collector = std::net::TcpListener::bind("127.0.0.1:0")?;
    let variables = HashMap::from([
        ("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", format!("http://{}/v1/metrics", collector.local_addr()?)),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "100".to_owned()),
    ]);
    let settings = Settings::from_variables(|name| variables.get(name).cloned());
    assert_eq!(settings.signals(), ["metrics"]);
    assert!(settings.notices().is_empty());

    let mut telemetry = Telemetry::start(settings, &Client::new()).expect("a signal is on");
    // Show it every event of the engine, in order.
    let tokens = Tokens::new(1_000, 200);
    let charge = Charge::new("claude-opus-5-6", tokens, Money::from_dollars(0.01));
    telemetry.see(&Event::now(EventKind::Model(ModelEvent::Charged(charge))));

    let lost = telemetry.flush().await;
    assert!(lost[0].to_string().starts_with("OpenTelemetry metrics were lost"));
    Ok(())
}
