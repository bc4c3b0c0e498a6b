use std::fmt;

use agent_core::Event;
use agent_transport::Client;

use crate::{
    Settings, Undelivered,
    compat::{Counters, Log},
    export::Exports,
    metrics::Metrics,
    settings::Plan,
    tracker::{Output, Tracker},
};

/// The telemetry of one run. End it with [`flush`](Self::flush): dropping it loses what has not been sent.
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
        let plan = settings.plan?;
        mask_header_tokens(&plan);
        let Plan { traces, metrics, logs, resource, disclosure: text, compat } = plan;
        let mut exports = Exports::new(client.clone(), resource);
        let traces = traces.map(|(to, batching, trace)| (exports.traces(to, batching), trace));
        let meter = metrics.map(|(to, interval, temporality)| exports.metrics(to, interval, temporality));
        let queue = logs.map(|(to, batching)| exports.logs(to, batching));
        let log = queue.zip(compat.as_ref()).map(|(queue, compat)| Log::new(queue, compat, text.clone()));
        let counters = meter.as_ref().zip(compat).map(|(meter, compat)| Counters::new(meter, &compat, text.clone()));
        let metrics = meter.as_ref().map(Metrics::new);
        let tracker = Tracker::new(Output { traces, metrics, log, text, providers: settings.providers });
        Some(Self { tracker, counters, exports })
    }

    /// Takes the engine's next event, a subagent's too. It never waits.
    pub fn see(&mut self, event: &Event) {
        self.tracker.see(event);
        if let Some(counters) = &mut self.counters {
            counters.see(event);
        }
    }

    /// Ends the spans that are open and sends all that is left, in under two seconds whatever the collector does.
    /// Gives the signals of which anything was lost, now or earlier.
    pub async fn flush(self) -> Vec<Undelivered> {
        self.tracker.close();
        self.exports.finish().await
    }
}

impl fmt::Debug for Telemetry {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Telemetry").finish_non_exhaustive()
    }
}

/// In its variable a token is percent-encoded, so only here is its real form known.
fn mask_header_tokens(plan: &Plan) {
    let values = plan.destinations().flat_map(|to| to.headers.values()).filter_map(|value| value.to_str().ok());
    for token in values.filter_map(|value| value.split_whitespace().next_back()) {
        plan.disclosure.secrets.add("OTEL_EXPORTER_OTLP_HEADERS", token);
    }
}
