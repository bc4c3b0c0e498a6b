//! Events in, OTLP out, over a real socket.

mod collector;
mod content;
mod counters;
mod delivery;
mod events;
mod settings;
mod spans;

use agent_core::Event;
use agent_telemetry::{Settings, Telemetry};
use agent_transport::Client;
use collector::Collector;

type Variables<'a> = &'a [(&'a str, &'a str)];

/// Of two variables with one name, the last holds.
fn settings(variables: Variables<'_>) -> Settings {
    Settings::from_variables(|name| variables.iter().rfind(|(key, _)| *key == name).map(|(_, value)| (*value).into()))
}

fn settings_for(collector: &Collector, more: Variables<'_>) -> Settings {
    let own = [("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url.as_str()), ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")];
    settings(&[&own, more].concat())
}

fn feed(settings: Settings, events: impl IntoIterator<Item = impl Into<Told>>) -> Telemetry {
    let mut telemetry = Telemetry::start(settings, &Client::new()).expect("a signal is on");
    events.into_iter().for_each(|event| telemetry.see(&event.into().0));
    telemetry
}

/// What a collector has after these events.
async fn collect(variables: Variables<'_>, events: impl IntoIterator<Item = impl Into<Told>>) -> Collector {
    let collector = Collector::start();
    deliver(feed(settings_for(&collector, variables), events)).await;
    collector
}

async fn deliver(telemetry: Telemetry) {
    assert_eq!(unhurried(telemetry.flush()).await, []);
}

/// Runs it with the clock stopped, so that no timeout fires on a loaded machine.
async fn unhurried<T>(work: impl Future<Output = T>) -> T {
    tokio::time::pause();
    // A stopped clock jumps to the next timer, unless a blocking task is running.
    let (_running, ended) = std::sync::mpsc::channel::<()>();
    tokio::task::spawn_blocking(move || ended.recv());
    let output = work.await;
    tokio::time::resume();
    output
}

/// An event, or the kind of one that happens now.
struct Told(Event);

impl From<Event> for Told {
    fn from(event: Event) -> Self {
        Self(event)
    }
}

impl From<agent_core::EventKind> for Told {
    fn from(kind: agent_core::EventKind) -> Self {
        Self(Event::now(kind))
    }
}
