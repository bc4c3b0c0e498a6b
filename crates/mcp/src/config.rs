//! One entry of `mcpServers`.

use std::{collections::BTreeMap, fmt, num::NonZeroU32, path::PathBuf, time::Duration};

use http::{HeaderMap, HeaderName, HeaderValue, Uri};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use crate::McpError;

const SECRET_WORDS: [&str; 5] = ["auth", "key", "pass", "secret", "token"];

/// How to reach one server. It displays without the values of its variables and headers, and without the parts of its
/// URL and arguments that look secret.
#[derive(Clone, derive_more::Debug)]
#[debug("ServerConfig {{ .. }}")]
pub struct ServerConfig {
    pub(crate) endpoint: Endpoint,
    pub(crate) call_timeout: Option<Duration>,
}

#[derive(Clone)]
pub(crate) enum Endpoint {
    Stdio { command: String, args: Vec<String>, env: BTreeMap<String, String>, folder: Option<PathBuf> },
    Http { url: Uri, headers: HeaderMap },
    Hosted,
}

fn field<T: DeserializeOwned>(entry: &Value, key: &str) -> Result<Option<T>, McpError> {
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
        let mut fill = |text: &str| expand(text, &mut variable);
        let implied = if url.is_some() && command.is_none() { "http" } else { "stdio" };
        let endpoint = match kind.as_deref().unwrap_or(implied) {
            "stdio" => Endpoint::Stdio {
                command: fill(&command.ok_or_else(|| invalid("it has no `command`"))?),
                args: args.iter().flatten().map(|arg| fill(&arg.0)).collect(),
                env: env.into_iter().flatten().map(|(name, value)| (name, fill(&value.0))).collect(),
                folder: None,
            },
            "http" | "streamable-http" => Endpoint::Http {
                url: parse_url(&fill(&url.ok_or_else(|| invalid("it has no `url`"))?))?,
                headers: headers
                    .iter()
                    .flatten()
                    .map(|(name, value)| header(name, &fill(&value.0)))
                    .collect::<Result<_, _>>()?,
            },
            "sdk" => Endpoint::Hosted,
            "sse" => {
                return Err(invalid(
                    "the old HTTP+SSE transport (type `sse`) is not supported; use type `http` with the server's \
                     streamable HTTP address",
                ));
            }
            other => return Err(invalid(format!("the type `{other}` is not supported; use `stdio` or `http`"))),
        };
        Ok(Self { endpoint, call_timeout })
    }

    /// Starts the server's program in this folder, in place of the [builder's](crate::McpBuilder::folder).
    #[must_use]
    pub fn in_folder(mut self, path: impl Into<PathBuf>) -> Self {
        if let Endpoint::Stdio { folder, .. } = &mut self.endpoint {
            *folder = Some(path.into());
        }
        self
    }

    /// Whether the server is reached through an [`McpHost`](crate::McpHost).
    pub fn is_hosted(&self) -> bool {
        matches!(self.endpoint, Endpoint::Hosted)
    }

    /// The variables or headers that the server is given, each a name and its value, for a caller that masks secrets.
    pub fn given_values(&self) -> Vec<(&str, &str)> {
        match &self.endpoint {
            Endpoint::Stdio { env, .. } => env.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect(),
            Endpoint::Http { headers, .. } => {
                headers.iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?))).collect()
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
            Endpoint::Http { url, .. } => {
                let authority = url.authority().and_then(|authority| authority.as_str().rsplit('@').next());
                let (scheme, authority) = (url.scheme_str().unwrap_or_default(), authority.unwrap_or_default());
                write!(formatter, "http {scheme}://{authority}{}", url.path())?;
            }
            Endpoint::Hosted => formatter.write_str("sdk")?,
        }
        self.given_values().iter().try_for_each(|(name, _)| write!(formatter, ", {name}=[masked]"))
    }
}

/// An argument, unless it is the value of an option such as `--api-key`, a header, or a URL's password.
fn redact(arg: &str, before: &str) -> String {
    let is_secret = |name: &str| SECRET_WORDS.iter().any(|word| name.to_ascii_lowercase().contains(word));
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

fn invalid(problem: impl ToString) -> McpError {
    McpError::Config(problem.to_string())
}

fn parse_timeout(milliseconds: f64) -> Result<Duration, McpError> {
    let count = NonZeroU32::new(milliseconds as u32).map(|count| Duration::from_millis(count.get().into()));
    count.ok_or_else(|| invalid("its `timeout`: expected a nonzero number of milliseconds"))
}

fn parse_url(text: &str) -> Result<Uri, McpError> {
    let is_web = |url: &Uri| matches!(url.scheme_str(), Some("http" | "https"));
    text.trim().parse().ok().filter(is_web).ok_or_else(|| invalid("its `url` is not an http:// or https:// address"))
}

fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), McpError> {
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
