use std::{sync::Arc, time::Duration};

use agent_core::Catalog;
use agent_transport::{Client, Timeouts};
use serde_json::{Value, json};

use crate::{
    Credential, CredentialSource,
    auth::{Authorize, CredentialCache, HeaderAuth},
    quirks::{Quirk, Quirks},
};

/// A setting that a provider cannot use. The message never holds a credential.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub(crate) String);

/// How long the server keeps a prompt for the next request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Caching {
    /// No markers are sent, for a gateway that rejects them.
    Off,
    /// Five minutes from the last use.
    #[default]
    FiveMinutes,
    /// An hour from the last use, at a higher price for writes.
    OneHour,
}

impl Caching {
    /// What is left of this choice on a server with these quirks.
    pub(crate) fn within(self, quirks: &Quirks) -> Self {
        match self {
            _ if quirks.has(Quirk::NoCacheMarkers) => Self::Off,
            Self::OneHour if quirks.has(Quirk::NoCacheTtl) => Self::FiveMinutes,
            _ => self,
        }
    }

    /// The value of `cache_control`.
    pub(crate) fn marker(self) -> Option<Value> {
        match self {
            Self::Off => None,
            Self::FiveMinutes => Some(json!({"type": "ephemeral"})),
            Self::OneHour => Some(json!({"type": "ephemeral", "ttl": "1h"})),
        }
    }

    pub(crate) fn lifetime(self) -> Option<Duration> {
        match self {
            Self::Off => None,
            Self::FiveMinutes => Some(Duration::from_secs(5 * 60)),
            Self::OneHour => Some(Duration::from_secs(60 * 60)),
        }
    }
}

/// The settings that every provider takes. Mistakes in them are reported when the provider is made.
///
/// With no credential none is sent, which suits a local server, or a gateway that adds its own.
#[derive(Clone, derive_more::Debug)]
#[debug("Options {{ timeouts: {timeouts:?}, .. }}")]
#[must_use]
pub struct Options {
    pub(crate) client: Client,
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) base_url: Option<String>,
    pub(crate) auth: Option<Arc<dyn Authorize>>,
    pub(crate) header_lines: Vec<String>,
    pub(crate) betas: Vec<String>,
    pub(crate) timeouts: Timeouts,
    pub(crate) caching: Caching,
    pub(crate) streams_tool_input: bool,
    pub(crate) server_fallback: bool,
}

impl Options {
    /// Sends through `client`, and fits each request to what `catalog` knows of its model.
    pub fn new(client: Client, catalog: Arc<Catalog>) -> Self {
        Self {
            client,
            catalog,
            base_url: None,
            auth: None,
            header_lines: Vec::new(),
            betas: Vec::new(),
            timeouts: Timeouts::silence(Duration::from_secs(600)),
            caching: Caching::default(),
            streams_tool_input: true,
            server_fallback: false,
        }
    }

    /// Replaces the provider's own address. It may have a path, a trailing slash and a query.
    pub fn base_url(mut self, url: impl Into<String>) -> Self {
        self.base_url = Some(url.into());
        self
    }

    /// A credential that never changes.
    pub fn credential(mut self, credential: Credential) -> Self {
        self.auth = Some(Arc::new(HeaderAuth::Fixed(credential)));
        self
    }

    /// A credential that is fetched when first needed, again before it expires, and once after it is rejected.
    pub fn credential_source(mut self, source: Arc<dyn CredentialSource>) -> Self {
        self.auth = Some(Arc::new(HeaderAuth::Fetched(source, Box::new(CredentialCache::new()))));
        self
    }

    /// Adds headers, one `Name: Value` a line. They replace ours, except that `anthropic-beta` is added to.
    pub fn headers(mut self, lines: &str) -> Self {
        let lines = lines.lines().map(trim).filter(|line| !line.is_empty());
        self.header_lines.extend(lines.map(str::to_owned));
        self
    }

    /// Asks for these beta features, beside those that a request's parameters need.
    pub fn betas(mut self, betas: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.betas.extend(betas.into_iter().map(Into::into));
        self
    }

    /// Bounds each wait of an attempt. The default allows 15 s to connect and ten minutes of silence.
    pub fn timeouts(mut self, timeouts: Timeouts) -> Self {
        self.timeouts = timeouts;
        self
    }

    /// Sets how long prompts are cached.
    pub fn caching(mut self, caching: Caching) -> Self {
        self.caching = caching;
        self
    }

    /// Sets whether the Messages API is asked to stream a call's arguments as they are written; it is by default.
    /// Otherwise a large call is a long silence, which a proxy may take for a dead connection.
    pub fn stream_tool_input(mut self, on: bool) -> Self {
        self.streams_tool_input = on;
        self
    }

    /// Lets Anthropic's API hand a request that the model declines to a model of its own choice. The clouds cannot.
    pub fn server_fallback(mut self, on: bool) -> Self {
        self.server_fallback = on;
        self
    }
}

/// Strips white space and a byte order mark from a value that was pasted or read from a file.
pub(crate) fn trim(value: &str) -> &str {
    value.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
}

/// Checks a region, project or resource, which becomes part of a URL.
pub(crate) fn url_label<'a>(what: &str, value: &'a str) -> Result<&'a str, ConfigError> {
    let value = trim(value);
    if !value.is_empty() && value.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-') {
        return Ok(value);
    }
    Err(ConfigError(format!("the {what} must be made of letters, digits and hyphens, not {value:?}")))
}
