use std::fmt;

use http::Uri;

use crate::{ConfigError, options::trim};

/// The address to which a provider adds its paths. It is shown without its query, which may hold a key.
#[derive(Clone)]
pub(crate) struct BaseUrl(Uri);

impl BaseUrl {
    pub(crate) fn parse(url: &str) -> Result<Self, ConfigError> {
        let refuse = |why: &str| Err(ConfigError(format!("the base URL {why}")));
        let Ok(uri) = trim(url).parse::<Uri>() else {
            return refuse("is not a URL such as https://host/path");
        };
        let (Some("http" | "https"), Some(authority)) = (uri.scheme_str(), uri.authority()) else {
            return refuse("must start with http:// or https://");
        };
        if authority.as_str().contains('@') {
            return refuse("cannot hold a user or password; send them in an Authorization header");
        }
        if authority.host().is_empty() || (authority.port().is_none() && authority.host() != authority.as_str()) {
            return refuse("must name a host, and a port from 0 to 65535 if any");
        }
        Ok(Self(uri))
    }

    pub(crate) fn uri(&self) -> &Uri {
        &self.0
    }

    /// The values in the URL's query, any of which may be a secret.
    pub(crate) fn query_values(&self) -> impl Iterator<Item = &str> {
        let pairs = self.0.query().unwrap_or_default().split('&');
        pairs.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value))
    }

    /// The URL of `path`, which starts with a slash.
    pub(crate) fn join(&self, path: &str) -> String {
        self.0.query().map_or_else(|| format!("{self}{path}"), |query| format!("{self}{path}?{query}"))
    }
}

impl fmt::Display for BaseUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let authority = self.0.authority().map_or("", |authority| authority.as_str());
        let scheme = self.0.scheme_str().unwrap_or_default();
        write!(formatter, "{scheme}://{authority}{}", self.0.path().trim_end_matches('/'))
    }
}

/// `text` as one segment of a path. Model ids use `:` and `@`, which the clouds expect as they are.
#[cfg(any(feature = "bedrock", feature = "vertex"))]
pub(crate) fn path_segment(text: &str) -> String {
    use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    const ESCAPED_IN_PATH: &AsciiSet = &ESCAPED.remove(b':').remove(b'@');
    utf8_percent_encode(text, ESCAPED_IN_PATH).to_string()
}
