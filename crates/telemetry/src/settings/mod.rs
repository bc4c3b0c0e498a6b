//! The `OTEL_*` variables as plain values.

mod destination;
mod trace;
mod variables;

use std::time::Duration;

use agent_core::{Id, Secrets};
pub(crate) use destination::Destination;
use http::Uri;
use opentelemetry::KeyValue;
use opentelemetry_sdk::{Resource, metrics::Temporality, resource::TelemetryResourceDetector};
pub(crate) use trace::Trace;
use variables::Variables;

use crate::redactor::Redactor;

const MAX_QUEUE_SIZE: u32 = 65_536;

/// Names the provider that serves a model.
pub(crate) type Providers = Box<dyn Fn(&str) -> &'static str + Send + Sync>;

/// Gives the address at which a model is served, if that is known.
pub(crate) type Servers = Box<dyn Fn(&str) -> Option<Uri> + Send + Sync>;

/// Which telemetry is sent, and where.
#[derive(derive_more::Debug)]
#[debug("Settings {{ signals: {:?}, .. }}", self.signals())]
#[must_use]
pub struct Settings {
    /// `None` if no signal is on.
    pub(crate) export: Option<ExportConfig>,
    pub(crate) providers: Providers,
    pub(crate) servers: Servers,
    notices: Vec<String>,
}

pub(crate) struct ExportConfig {
    pub traces: Option<(Destination, Batching, Trace)>,
    pub metrics: Option<(Destination, Duration, Temporality)>,
    pub logs: Option<(Destination, Batching)>,
    pub resource: Resource,
    pub redactor: Redactor,
    pub compat: Option<Compat>,
}

/// How records are queued and batched.
#[derive(Clone, Copy)]
pub(crate) struct Batching {
    pub delay: Duration,
    pub batch: usize,
    pub queue: usize,
}

/// The settings of the `claude_code.*` counters and events.
pub(crate) struct Compat {
    pub attributes: Vec<KeyValue>,
    pub session_on_metrics: bool,
}

impl Settings {
    /// Reads the `OTEL_*` variables, `TRACEPARENT` and `CLAUDE_CODE_ENABLE_TELEMETRY` through `lookup`.
    /// It never fails: what cannot be used becomes a [notice](Self::notices).
    pub fn from_variables(lookup: impl Fn(&str) -> Option<String>) -> Self {
        let mut variables = Variables::new(&lookup);
        let export = ExportConfig::read(&mut variables);
        Self { export, providers: Box::new(|_| "anthropic"), servers: Box::new(|_| None), notices: variables.notices }
    }

    /// Masks these values in all text that is sent. The tokens in the collector's headers are added to them.
    pub fn secrets(mut self, secrets: Secrets) -> Self {
        if let Some(export) = &mut self.export {
            export.redactor.secrets = secrets;
        }
        self
    }

    /// Gives `gen_ai.provider.name` for a model's name. The default is `anthropic` for all.
    pub fn providers(self, name_for_model: impl Fn(&str) -> &'static str + Send + Sync + 'static) -> Self {
        Self { providers: Box::new(name_for_model), ..self }
    }

    /// Gives the URL at which a model is served, for `server.address` and `server.port`. Nothing else of it is sent.
    pub fn servers(self, url_for_model: impl Fn(&str) -> Option<String> + Send + Sync + 'static) -> Self {
        Self { servers: Box::new(move |model| url_for_model(model)?.parse().ok()), ..self }
    }

    /// What the user should know of variables that cannot be used. No endpoint or header is quoted.
    pub fn notices(&self) -> &[String] {
        &self.notices
    }

    /// The signals that will be sent, of `traces`, `metrics` and `logs`.
    pub fn signals(&self) -> Vec<&'static str> {
        self.export.iter().flat_map(ExportConfig::destinations).map(|destination| destination.signal).collect()
    }
}

impl ExportConfig {
    fn read(variables: &mut Variables<'_>) -> Option<Self> {
        if variables.flag("OTEL_SDK_DISABLED") == Some(true) {
            return None;
        }
        let compatible = variables.flag("CLAUDE_CODE_ENABLE_TELEMETRY") == Some(true);
        let traces = Destination::read(variables, "traces", true)
            .and_then(|to| Some((to, Batching::read(variables, "BSP", 5_000), Trace::read(variables)?)));
        let metrics = Destination::read(variables, "metrics", true).map(|to| {
            (to, variables.milliseconds("OTEL_METRIC_EXPORT_INTERVAL", 60_000), temporality(variables, compatible))
        });
        let logs = compatible.then(|| Destination::read(variables, "logs", false)).flatten();
        let logs = logs.map(|to| (to, Batching::read(variables, "BLRP", 1_000)));
        if traces.is_none() && metrics.is_none() && logs.is_none() {
            return None;
        }
        variables.name_unsupported();
        let resource = resource(variables, if compatible { "claude-code" } else { "agent" });
        let all = captures_all_content(variables);
        let redactor = Redactor {
            prompts: variables.flag("OTEL_LOG_USER_PROMPTS").unwrap_or(all),
            arguments: variables.flag("OTEL_LOG_TOOL_DETAILS").unwrap_or(all),
            replies: all,
            results: all,
            secrets: Secrets::default(),
        };
        let compat = compatible.then(|| Compat::read(variables, &resource));
        Some(Self { traces, metrics, logs, resource, redactor, compat })
    }

    pub(crate) fn destinations(&self) -> impl Iterator<Item = &Destination> {
        let Self { traces, metrics, logs, .. } = self;
        traces.iter().map(|(to, ..)| to).chain(metrics.iter().map(|(to, ..)| to)).chain(logs.iter().map(|(to, _)| to))
    }
}

impl Batching {
    fn read(variables: &mut Variables<'_>, processor: &str, delay: u32) -> Self {
        let queue = variables.count(&format!("OTEL_{processor}_MAX_QUEUE_SIZE"), 2_048).min(MAX_QUEUE_SIZE);
        let batch = variables.count(&format!("OTEL_{processor}_MAX_EXPORT_BATCH_SIZE"), 512).min(queue);
        let delay = variables.milliseconds(&format!("OTEL_{processor}_SCHEDULE_DELAY"), delay);
        Self { delay, batch: batch as usize, queue: queue as usize }
    }
}

impl Compat {
    fn read(variables: &Variables<'_>, resource: &Resource) -> Self {
        let terminal = variables.get("TERM_PROGRAM").unwrap_or_else(|| "non-interactive".to_owned());
        let user = resource.get(&"user.id".into()).map(|id| KeyValue::new("user.id", id));
        Self {
            attributes: [KeyValue::new("terminal.type", terminal)].into_iter().chain(user).collect(),
            session_on_metrics: variables.flag("OTEL_METRICS_INCLUDE_SESSION_ID") != Some(false),
        }
    }
}

fn captures_all_content(variables: &mut Variables<'_>) -> bool {
    const NAME: &str = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT";
    match variables.word(NAME).as_deref() {
        Some("span_only" | "span_and_event") => true,
        None | Some("no_content" | "false") => false,
        // Other programs' instrumentation takes `true`, and may have it set for every process on a machine.
        Some(_) => {
            variables.ignore(NAME, "content is sent only on spans, and only with span_only or span_and_event");
            false
        }
    }
}

fn temporality(variables: &mut Variables<'_>, compatible: bool) -> Temporality {
    const NAME: &str = "OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE";
    let default = if compatible { Temporality::Delta } else { Temporality::Cumulative };
    match variables.word(NAME).as_deref() {
        None => default,
        Some("cumulative") => Temporality::Cumulative,
        Some("delta") => Temporality::Delta,
        Some("lowmemory") => Temporality::LowMemory,
        Some(_) => {
            variables.ignore(NAME, "it is not cumulative, delta or lowmemory");
            default
        }
    }
}

fn resource(variables: &mut Variables<'_>, service: &'static str) -> Resource {
    let given = variables.pairs("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_else(|| {
        variables.ignore("OTEL_RESOURCE_ATTRIBUTES", "it is not a list in the form name=value,name=value");
        Vec::new()
    });
    // `Resource::builder` would read this process's variables.
    Resource::builder_empty()
        .with_detector(Box::new(TelemetryResourceDetector))
        .with_attributes([
            KeyValue::new("service.name", service),
            KeyValue::new("service.version", env!("CARGO_PKG_VERSION")),
            // Without it, a backend takes the counters of parallel jobs for one series that jumps about.
            KeyValue::new("service.instance.id", Id::random().to_string()),
        ])
        .with_attributes(given.into_iter().map(|(name, value)| KeyValue::new(name, value)))
        .with_attributes(variables.get("OTEL_SERVICE_NAME").map(|name| KeyValue::new("service.name", name)))
        .build()
}
