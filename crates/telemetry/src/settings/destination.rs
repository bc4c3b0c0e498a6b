use std::{path::PathBuf, time::Duration};

use http::{HeaderMap, HeaderName, HeaderValue, Uri};
use opentelemetry_otlp::Protocol;

use super::variables::Variables;

const DEFAULT_ENDPOINT: &str = "http://localhost:4318";

/// Where one signal goes.
#[derive(Clone)]
pub(crate) struct Destination {
    /// `traces`, `metrics` or `logs`.
    pub signal: &'static str,
    pub endpoint: Uri,
    pub protocol: Protocol,
    pub headers: HeaderMap,
    pub timeout: Duration,
    pub gzip: bool,
    /// A further CA to trust.
    pub ca_file: Option<PathBuf>,
    /// The files of the client's certificate and key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

impl Destination {
    /// `None` if the signal is off or cannot be sent. `implied` says whether the general endpoint alone turns it on.
    pub(super) fn read(variables: &mut Variables<'_>, signal: &'static str, implied: bool) -> Option<Self> {
        let has_endpoint = variables.get(&per_signal(signal, "ENDPOINT")).is_some()
            || (implied && variables.get(&general("ENDPOINT")).is_some());
        if !chooses_otlp(variables, signal).unwrap_or(has_endpoint) {
            return None;
        }
        let usable = Self::parse(variables, signal);
        usable.map_err(|problem| variables.notice(format!("Telemetry is not sent: {problem}."))).ok()
    }

    fn parse(variables: &mut Variables<'_>, signal: &'static str) -> Result<Self, String> {
        Ok(Self {
            signal,
            protocol: protocol(variables, signal)?,
            endpoint: endpoint(variables, signal)?,
            headers: headers(variables, signal)?,
            timeout: variables.milliseconds(&effective_name(variables, signal, "TIMEOUT"), 10_000),
            gzip: wants_gzip(variables, signal),
            ca_file: file(variables, signal, "CERTIFICATE"),
            identity: identity(variables, signal)?,
        })
    }
}

fn general(key: &str) -> String {
    format!("OTEL_EXPORTER_OTLP_{key}")
}

fn per_signal(signal: &str, key: &str) -> String {
    format!("OTEL_EXPORTER_OTLP_{}_{key}", signal.to_ascii_uppercase())
}

/// The name of the signal's own variable if that is set, and otherwise of the general one.
fn effective_name(variables: &Variables<'_>, signal: &str, key: &str) -> String {
    Some(per_signal(signal, key)).filter(|name| variables.get(name).is_some()).unwrap_or_else(|| general(key))
}

fn chooses_otlp(variables: &mut Variables<'_>, signal: &str) -> Option<bool> {
    let name = format!("OTEL_{}_EXPORTER", signal.to_ascii_uppercase());
    let list = variables.word(&name)?;
    let exporters = || list.split(',').map(str::trim);
    for other in exporters().filter(|exporter| !matches!(*exporter, "otlp" | "none" | "")) {
        variables.ignore(&format!("{other:?} in {name}"), "the only exporter is otlp");
    }
    Some(exporters().any(|exporter| exporter == "otlp"))
}

fn wants_gzip(variables: &mut Variables<'_>, signal: &str) -> bool {
    let name = effective_name(variables, signal, "COMPRESSION");
    let compression = variables.word(&name);
    if !matches!(compression.as_deref(), None | Some("gzip" | "none")) {
        variables.ignore(&name, "the only compression is gzip");
    }
    compression.as_deref() == Some("gzip")
}

fn file(variables: &Variables<'_>, signal: &str, key: &str) -> Option<PathBuf> {
    variables.get(&effective_name(variables, signal, key)).map(PathBuf::from)
}

fn identity(variables: &Variables<'_>, signal: &str) -> Result<Option<(PathBuf, PathBuf)>, String> {
    match (file(variables, signal, "CLIENT_CERTIFICATE"), file(variables, signal, "CLIENT_KEY")) {
        (Some(certificate), Some(key)) => Ok(Some((certificate, key))),
        (None, None) => Ok(None),
        _ => Err(format!("{} and {} must be set together", general("CLIENT_CERTIFICATE"), general("CLIENT_KEY"))),
    }
}

fn protocol(variables: &Variables<'_>, signal: &str) -> Result<Protocol, String> {
    let name = effective_name(variables, signal, "PROTOCOL");
    match variables.word(&name).as_deref() {
        None | Some("http/protobuf") => Ok(Protocol::HttpBinary),
        Some("http/json") => Ok(Protocol::HttpJson),
        Some("grpc") => Err(format!(
            "{name} asks for gRPC, which is not supported; use http/protobuf and the collector's HTTP port, usually 4318"
        )),
        Some(_) => Err(format!("{name} is neither http/protobuf nor http/json")),
    }
}

fn endpoint(variables: &Variables<'_>, signal: &str) -> Result<Uri, String> {
    let url = variables.get(&per_signal(signal, "ENDPOINT")).unwrap_or_else(|| {
        let base = variables.get(&general("ENDPOINT")).unwrap_or_else(|| DEFAULT_ENDPOINT.to_owned());
        let (base, query) = base.split_at(base.find('?').unwrap_or(base.len()));
        format!("{}/v1/{signal}{query}", base.trim_end_matches('/'))
    });
    let is_web = |uri: &Uri| matches!(uri.scheme_str(), Some("http" | "https"));
    let problem = || format!("{} is not an http:// or https:// URL", effective_name(variables, signal, "ENDPOINT"));
    url.parse().ok().filter(is_web).ok_or_else(problem)
}

fn headers(variables: &Variables<'_>, signal: &str) -> Result<HeaderMap, String> {
    let name = effective_name(variables, signal, "HEADERS");
    let parse = || {
        let mut headers = HeaderMap::new();
        for (name, value) in variables.pairs(&name)? {
            let mut value = HeaderValue::try_from(value).ok()?;
            value.set_sensitive(true);
            headers.try_insert(HeaderName::try_from(name).ok()?, value).ok()?;
        }
        Some(headers)
    };
    parse().ok_or_else(|| format!("{name} is not a list of headers in the form name=value,name=value"))
}
