//! Lists of servers that may or may not start, as in the settings `allowedMcpServers` and `deniedMcpServers`.

use agent_core::permission::wildcard;
use http::Uri;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    McpError, ServerConfig,
    config::{Endpoint, expand},
};

/// One list of servers, named by name, command or URL.
#[derive(Clone, Debug, Default)]
pub struct ServerList(Vec<Pattern>);

#[derive(Clone, Debug, Deserialize)]
enum Pattern {
    #[serde(rename = "serverName")]
    Name(String),
    #[serde(rename = "serverCommand")]
    Command(Vec<String>),
    #[serde(rename = "serverUrl")]
    Url(String),
}

impl ServerList {
    /// Reads entries such as `{"serverName": "db"}`, `{"serverCommand": ["npx", "db"]}` and
    /// `{"serverUrl": "https://*.example.com/*"}`. `variable` is as for [`ServerConfig::parse`].
    pub fn parse<'a>(
        entries: impl IntoIterator<Item = &'a Value>,
        mut variable: impl FnMut(&str) -> Option<String>,
    ) -> Result<Self, McpError> {
        let read = |entry: &Value| match (entry.as_str(), Pattern::deserialize(entry)) {
            (Some(name), _) => Ok(Pattern::Name(name.to_owned())),
            (_, Ok(Pattern::Name(name))) => Ok(Pattern::Name(name.trim().to_owned())),
            (_, Ok(Pattern::Url(url))) => Ok(Pattern::Url(expand(url.trim(), &mut variable))),
            (_, Ok(Pattern::Command(words))) => {
                Ok(Pattern::Command(words.iter().map(|word| expand(word, &mut variable)).collect()))
            }
            (_, Err(_)) => Err(McpError::Config(format!(
                "{entry} needs exactly one of `serverName`, `serverUrl` and `serverCommand`, the last as a list"
            ))),
        };
        entries.into_iter().map(read).collect::<Result<_, _>>().map(Self)
    }

    /// As a deny list: whether any entry matches the server.
    pub fn denies(&self, name: &str, server: &ServerConfig) -> bool {
        self.0.iter().any(|pattern| pattern.matches(name, &server.endpoint, true))
    }

    /// As an allow list. Anybody can choose a name, so names count only if the list has no entry for the server's kind:
    /// no command for a program, or no URL for an HTTP server.
    pub fn allows(&self, name: &str, server: &ServerConfig) -> bool {
        let is_for_kind = |pattern: &Pattern| {
            matches!(
                (pattern, &server.endpoint),
                (Pattern::Command(_), Endpoint::Stdio { .. }) | (Pattern::Url(_), Endpoint::Http(_))
            )
        };
        let names_count = !self.0.iter().any(is_for_kind);
        let mut patterns = self.0.iter().filter(|pattern| names_count || is_for_kind(pattern));
        patterns.any(|pattern| pattern.matches(name, &server.endpoint, false))
    }
}

impl Pattern {
    fn matches(&self, name: &str, endpoint: &Endpoint, denies: bool) -> bool {
        match (self, endpoint) {
            (Self::Name(listed), _) => listed == name,
            (Self::Command(words), Endpoint::Stdio { command, args, .. }) => {
                words.iter().eq(std::iter::once(command).chain(args))
            }
            (Self::Url(pattern), Endpoint::Http(remote)) => url_matches(pattern, &remote.url, denies),
            _ => false,
        }
    }
}

/// Scheme, host and path are compared apart, so that a `*` in the host cannot be met by text in the path. In a deny list,
/// a pattern with no port covers every port, and the query does not matter.
fn url_matches(pattern: &str, url: &Uri, denies: bool) -> bool {
    let (scheme_pattern, rest) = pattern.split_once("://").unwrap_or(("*", pattern));
    let (host_pattern, path_pattern) = rest.find('/').map_or((rest, "*"), |at| rest.split_at(at));
    let host_pattern = host_pattern.trim_end_matches('.').replace(".:", ":").to_ascii_lowercase();

    let (scheme, host) = (url.scheme_str().unwrap_or_default(), url.host().unwrap_or_default());
    let host = host.trim_end_matches('.').to_ascii_lowercase();
    let usual_port = if scheme == "https" { 443 } else { 80 };
    let port = url.port_u16().unwrap_or(usual_port);
    let host_fits = wildcard(&host_pattern, &format!("{host}:{port}"))
        || ((denies || port == usual_port) && wildcard(&host_pattern, &host));

    let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
    let path_fits = wildcard(path_pattern, &format!("{}{query}", url.path()))
        || (denies && wildcard(path_pattern.trim_end_matches('/'), url.path().trim_end_matches('/')));
    wildcard(&scheme_pattern.to_ascii_lowercase(), scheme) && host_fits && path_fits
}
