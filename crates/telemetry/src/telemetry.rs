use agent_core::{Event, TraceContext};
use agent_transport::Client;

use crate::{
    Settings, Undelivered,
    compat::{Counters, Log},
    export::Exports,
    metrics::Metrics,
    settings::ExportConfig,
    tracker::{Sinks, Tracker},
};

/// The telemetry of one run. End it with [`flush`](Self::flush): dropping it loses what has not been sent.
#[derive(derive_more::Debug)]
#[debug("Telemetry {{ .. }}")]
pub struct Telemetry {
    tracker: Tracker,
    counters: Option<Counters>,
    exports: Exports,
}

impl Telemetry {
    /// Starts the run's span and a task for each signal, or does nothing if the settings send none. It connects only
    /// once it has something to send.
    ///
    /// # Panics
    /// If there is a signal to send and no tokio runtime.
    pub fn start(settings: Settings, client: &Client) -> Option<Self> {
        let export = settings.export?;
        mask_header_tokens(&export);
        let ExportConfig { traces, metrics, logs, resource, redactor, compat } = export;
        let mut exports = Exports::new(client.clone(), resource);
        let traces = traces.map(|(to, batching, trace)| (exports.traces(to, batching), trace));
        let meter = metrics.map(|(to, interval, temporality)| exports.metrics(to, interval, temporality));
        let queue = logs.map(|(to, batching)| exports.logs(to, batching));
        let log = queue.zip(compat.as_ref()).map(|(queue, compat)| Log::new(queue, compat, redactor.clone()));
        let counters =
            meter.as_ref().zip(compat).map(|(meter, compat)| Counters::new(meter, &compat, redactor.clone()));
        let metrics = meter.as_ref().map(Metrics::new);
        let tracker = Tracker::new(Sinks {
            traces,
            metrics,
            log,
            redactor,
            providers: settings.providers,
            servers: settings.servers,
        });
        Some(Self { tracker, counters, exports })
    }

    /// The run's span, if spans are sent. Give it to the engine, so that the spans of its commands and servers join.
    pub fn trace(&self) -> Option<TraceContext> {
        self.tracker.trace()
    }

    /// Records the engine's next event, a subagent's too. It never waits.
    pub fn see(&mut self, event: &Event) {
        self.tracker.observe(event);
        if let Some(counters) = &mut self.counters {
            counters.observe(event);
        }
    }

    /// Ends the spans that are open and sends all that is left, in under two seconds whatever the collector does.
    /// Gives the signals of which anything was lost, now or earlier.
    pub async fn flush(self) -> Vec<Undelivered> {
        self.tracker.close();
        self.exports.finish().await
    }
}

/// Adds the collector's tokens to the secrets. Their variable holds them percent-encoded, so only we know this form.
fn mask_header_tokens(export: &ExportConfig) {
    let values = export.destinations().flat_map(|to| to.headers.values()).filter_map(|value| value.to_str().ok());
    for token in values.filter_map(|value| value.split_whitespace().next_back()) {
        export.redactor.secrets.add("OTEL_EXPORTER_OTLP_HEADERS", token);
    }
}
