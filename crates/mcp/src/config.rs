//! One entry of `mcpServers`.

use std::{collections::BTreeMap, fmt, num::NonZeroU32, path::PathBuf, time::Duration};

use http::{HeaderMap, HeaderName, HeaderValue, Uri};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    McpError,
    auth::{HeadersHelper, OAuthClient},
};

const SECRET_WORDS: [&str; 8] = ["auth", "cookie", "credential", "jwt", "key", "pass", "secret", "token"];
/// `required` is for the caller.
const COMMON_KEYS: [&str; 4] = ["alwaysLoad", "required", "timeout", "type"];
/// Keys that only describe a server.
const DESCRIPTIVE_KEYS: [&str; 12] = [
    "author",
    "comment",
    "description",
    "displayName",
    "homepage",
    "icon",
    "name",
    "note",
    "notes",
    "tags",
    "title",
    "version",
];

/// How to reach one server. It displays without the values of its variables and headers, and without the parts of its
/// URL and arguments that look secret.
#[derive(Clone, derive_more::Debug)]
#[debug("ServerConfig {{ .. }}")]
pub struct ServerConfig {
    pub(crate) endpoint: Endpoint,
    pub(crate) call_timeout: Option<Duration>,
    /// Whether its tools are exempt from being loaded on demand.
    pub(crate) always_load: bool,
    /// What the entry asks for and does not get.
    pub(crate) notices: Vec<String>,
}

#[derive(Clone)]
pub(crate) enum Endpoint {
    Stdio { command: String, args: Vec<String>, env: BTreeMap<String, String>, folder: Option<PathBuf> },
    Http(Box<Remote>),
    Hosted,
}

#[derive(Clone)]
pub(crate) struct Remote {
    pub url: Uri,
    pub headers: HeaderMap,
    pub helper: Option<HeadersHelper>,
    pub oauth: Option<OAuthClient>,
}

pub(crate) fn field<T: DeserializeOwned>(entry: &Value, key: &str) -> Result<Option<T>, McpError> {
    Option::deserialize(&entry[key]).map_err(|error| invalid(format!("its `{key}`: {error}")))
}

/// A string, or a number or boolean taken as one: people write ports and switches without quotes.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct Scalar(String);

impl TryFrom<Value> for Scalar {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::String(text) => Ok(Self(text)),
            Value::Number(_) | Value::Bool(_) => Ok(Self(value.to_string())),
            _ => Err("expected a string, a number or a boolean"),
        }
    }
}

impl ServerConfig {
    /// Reads an entry of `mcpServers`. `variable` gives the values for `${NAME}` and `${NAME:-default}`; a name with
    /// neither a value nor a default stays as it is written.
    pub fn parse(entry: &Value, mut variable: impl FnMut(&str) -> Option<String>) -> Result<Self, McpError> {
        if !entry.is_object() {
            return Err(invalid("expected a JSON object with `command` or `url`"));
        }
        let (kind, command) = (field::<String>(entry, "type")?, field::<String>(entry, "command")?);
        let (args, env) = (field::<Vec<Scalar>>(entry, "args")?, field::<BTreeMap<String, Scalar>>(entry, "env")?);
        let (url, headers) = (field::<String>(entry, "url")?, field::<BTreeMap<String, Scalar>>(entry, "headers")?);
        let call_timeout = field(entry, "timeout")?.map(parse_timeout).transpose()?;
        let always_load = field(entry, "alwaysLoad")?.unwrap_or_default();
        field::<bool>(entry, "required")?;
        let helper = field::<String>(entry, "headersHelper")?.map(|script| HeadersHelper::new(script, &mut variable));
        let mut fill = |text: &str| expand(text, &mut variable);
        let mut notices = Vec::new();
        let implied = if url.is_some() && command.is_none() { "http" } else { "stdio" };
        let endpoint = match kind.as_deref().unwrap_or(implied) {
            "stdio" => Endpoint::Stdio {
                command: command
                    .map(|command| fill(&command).trim().to_owned())
                    .filter(|command| !command.is_empty())
                    .ok_or_else(|| invalid("it has no `command`"))?,
                args: args.iter().flatten().map(|arg| fill(&arg.0)).collect(),
                env: env.into_iter().flatten().map(|(name, value)| (name, fill(&value.0))).collect(),
                folder: None,
            },
            "http" | "streamable-http" => Endpoint::Http(Box::new(Remote {
                url: parse_url(&fill(&url.ok_or_else(|| invalid("it has no `url`"))?))?,
                headers: headers
                    .iter()
                    .flatten()
                    .map(|(name, value)| header(name, &fill(&value.0)))
                    .collect::<Result<_, _>>()?,
                helper,
                oauth: OAuthClient::parse(&entry["oauth"], &mut fill, &mut notices)?,
            })),
            "sdk" => Endpoint::Hosted,
            "sse" => {
                return Err(invalid(
                    "the old HTTP+SSE transport (type `sse`) is not supported; use type `http` with the server's \
                     streamable HTTP address",
                ));
            }
            other => return Err(invalid(format!("the type `{other}` is not supported; use `stdio` or `http`"))),
        };
        let own_keys: &[&str] = match endpoint {
            Endpoint::Stdio { .. } => &["args", "command", "env"],
            Endpoint::Http(_) => &["headers", "headersHelper", "oauth", "url"],
            Endpoint::Hosted => &[],
        };
        notices.extend(ignored_keys(entry, &[&COMMON_KEYS, own_keys].concat(), "its entry"));
        Ok(Self { endpoint, call_timeout, always_load, notices })
    }

    /// Starts the server's program or `headersHelper` in this folder, in place of the [builder's](crate::McpBuilder::folder).
    #[must_use]
    pub fn in_folder(mut self, path: impl Into<PathBuf>) -> Self {
        match &mut self.endpoint {
            Endpoint::Stdio { folder, .. } => *folder = Some(path.into()),
            Endpoint::Http(remote) => {
                if let Some(helper) = &mut remote.helper {
                    helper.folder = Some(path.into());
                }
            }
            Endpoint::Hosted => {}
        }
        self
    }

    /// Whether the server is reached through an [`McpHost`](crate::McpHost).
    pub fn is_hosted(&self) -> bool {
        matches!(self.endpoint, Endpoint::Hosted)
    }

    /// The variables, headers and OAuth secrets that the server is given, each a name and its value, for a caller that masks secrets.
    pub fn env_and_headers(&self) -> Vec<(&str, &str)> {
        match &self.endpoint {
            Endpoint::Stdio { env, .. } => env.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect(),
            Endpoint::Http(remote) => {
                let headers = remote.headers.iter();
                let headers = headers.filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
                headers.chain(remote.oauth.iter().flat_map(OAuthClient::secrets)).collect()
            }
            Endpoint::Hosted => Vec::new(),
        }
    }
}

impl fmt::Display for ServerConfig {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.endpoint {
            Endpoint::Stdio { command, args, .. } => {
                write!(formatter, "stdio {command}")?;
                let before = std::iter::once("").chain(args.iter().map(String::as_str));
                args.iter().zip(before).try_for_each(|(arg, before)| write!(formatter, " {}", redact(arg, before)))?;
            }
            Endpoint::Http(remote) => {
                let url = &remote.url;
                let authority = url.authority().and_then(|authority| authority.as_str().rsplit('@').next());
                let (scheme, authority) = (url.scheme_str().unwrap_or_default(), authority.unwrap_or_default());
                write!(formatter, "http {scheme}://{authority}{}", url.path())?;
                if remote.helper.is_some() {
                    formatter.write_str(", headersHelper")?;
                }
            }
            Endpoint::Hosted => formatter.write_str("sdk")?,
        }
        self.env_and_headers().iter().try_for_each(|(name, _)| write!(formatter, ", {name}=[masked]"))
    }
}

/// An argument, unless it is the value of an option such as `--api-key`, a header, or a URL's password.
fn redact(arg: &str, before: &str) -> String {
    if before.starts_with('-') && !before.contains('=') && is_secret(before) && !arg.starts_with('-') {
        return "[masked]".to_owned();
    }
    if let Some((scheme, rest)) = arg.split_once("://") {
        return format!("{scheme}://{}", rest.split('?').next().and_then(|rest| rest.rsplit('@').next()).unwrap_or(""));
    }
    match arg.split_once(['=', ':']) {
        Some((name, _)) if is_secret(name) => format!("{}[masked]", &arg[..=name.len()]),
        _ => arg.to_owned(),
    }
}

pub(crate) fn is_secret(name: &str) -> bool {
    SECRET_WORDS.iter().any(|word| name.to_ascii_lowercase().contains(word))
}

/// A notice of the keys that are not `known`, unless they only describe or ask for what happens anyway.
pub(crate) fn ignored_keys(object: &Value, known: &[&str], owner: &str) -> Option<String> {
    let matters = |(key, value): &(&String, &Value)| match (key.as_str(), value) {
        (key, _) if known.contains(&key) || DESCRIPTIVE_KEYS.contains(&key) || key.starts_with(['_', '$', '/']) => {
            false
        }
        ("disabled", Value::Bool(false)) | ("enabled", Value::Bool(true)) | (_, Value::Null) => false,
        (_, Value::Array(items)) => !items.is_empty(),
        (_, Value::Object(fields)) => !fields.is_empty(),
        _ => true,
    };
    let keys: Vec<_> = object.as_object()?.iter().filter(matters).map(|(key, _)| format!("`{key:.64}`")).collect();
    (!keys.is_empty()).then(|| format!("these keys of {owner} have no effect: {}", keys.join(", ")))
}

pub(crate) fn invalid(problem: impl ToString) -> McpError {
    McpError::Config(problem.to_string())
}

fn parse_timeout(milliseconds: f64) -> Result<Duration, McpError> {
    let count = NonZeroU32::new(milliseconds as u32).map(|count| Duration::from_millis(count.get().into()));
    count.ok_or_else(|| invalid("its `timeout`: expected a nonzero number of milliseconds"))
}

fn parse_url(text: &str) -> Result<Uri, McpError> {
    web_address(text).ok_or_else(|| invalid("its `url` is not an http:// or https:// address"))
}

pub(crate) fn web_address(text: &str) -> Option<Uri> {
    text.trim().parse().ok().filter(|url: &Uri| matches!(url.scheme_str(), Some("http" | "https")))
}

pub(crate) fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), McpError> {
    let unusable = || invalid(format!("the header {name:?} holds a character that HTTP does not allow"));
    let mut value = HeaderValue::from_str(value.trim()).map_err(|_| unusable())?;
    value.set_sensitive(true);
    Ok((name.parse().map_err(|_| unusable())?, value))
}

/// Expands `${NAME}` and `${NAME:-default}`. A variable's value is never expanded in turn.
pub(crate) fn expand(mut text: &str, variable: &mut impl FnMut(&str) -> Option<String>) -> String {
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once("${")
        && let Some((inner, after)) = rest.split_once('}')
    {
        let value = match inner.split_once(":-") {
            Some((name, default)) => variable(name).filter(|value| !value.is_empty()).unwrap_or_else(|| default.into()),
            None => variable(inner).unwrap_or_else(|| format!("${{{inner}}}")),
        };
        expanded.extend([before, &value]);
        text = after;
    }
    expanded + text
}
