//! Which variables are secret, and which of them children never see.

use std::ffi::OsString;

use super::Config;
use crate::Provider;

/// Credentials that only the engine has a use for.
const OWN_CREDENTIALS: [&str; 7] = [
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_CUSTOM_HEADERS",
    "ANTHROPIC_FOUNDRY_API_KEY",
    "ANTHROPIC_FOUNDRY_AUTH_TOKEN",
    "AWS_BEARER_TOKEN_BEDROCK",
    "CLAUDE_CODE_OAUTH_TOKEN",
];
const SECRET_WORDS: [&str; 9] =
    ["AUTH", "AUTHORIZATION", "CREDENTIAL", "CREDENTIALS", "JWT", "KEY", "PASS", "PAT", "SECRETS"];
/// These count at the end of a longer word too, as in `PGPASSWORD`.
const SECRET_ENDINGS: [&str; 7] = ["ACCESSKEY", "APIKEY", "PASSPHRASE", "PASSWD", "PASSWORD", "SECRET", "TOKEN"];
/// Ends of names that hold a secret, whatever the other rules say.
const SECRET_NAMES: [&str; 4] = ["MYSQL_PWD", "SSHPASS", "WEBHOOK", "WEBHOOK_URL"];
/// A name that ends so says where a secret is, or which.
const POINTER_WORDS: [&str; 9] = ["DIR", "FILE", "HOST", "NAME", "PATH", "SOCK", "TYPE", "URI", "URL"];

impl Provider {
    /// Credentials that are the engine's own when it calls this provider, and otherwise the job's.
    fn shared_credentials(self) -> &'static [&'static str] {
        match self {
            Self::Bedrock => &[
                "AWS_ACCESS_KEY_ID",
                "AWS_SECRET_ACCESS_KEY",
                "AWS_SESSION_TOKEN",
                "AWS_WEB_IDENTITY_TOKEN_FILE",
                "AWS_CONTAINER_AUTHORIZATION_TOKEN",
                "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
                "AWS_CONTAINER_CREDENTIALS_FULL_URI",
                "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
            ],
            Self::Vertex => &["GOOGLE_APPLICATION_CREDENTIALS"],
            Self::OpenAi => &["OPENAI_API_KEY"],
            Self::Anthropic | Self::Foundry => &[],
        }
    }
}

impl Config {
    /// The variables that children start with.
    pub(crate) fn child_environment(&self, providers: &[Provider]) -> Vec<(OsString, OsString)> {
        let shared = || providers.iter().flat_map(|provider| provider.shared_credentials());
        let is_withheld = |name: &str| {
            let own = OWN_CREDENTIALS.iter().chain(shared()).any(|own| *own == name) || is_telemetry_headers(name);
            own && !self.options.pass_env.iter().any(|passed| passed == name)
        };
        let passed = self.environment.iter().filter(|(name, _)| !name.to_str().is_some_and(is_withheld));
        passed.map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    /// Each secret value in the environment, with its variable's name.
    pub(super) fn secret_values(&self) -> Vec<(String, String)> {
        let found = self.environment.texts().flat_map(|(name, value)| {
            secrets_in(name, value.trim()).into_iter().map(move |secret| (name.to_owned(), secret.to_owned()))
        });
        found.collect()
    }
}

fn is_telemetry_headers(name: &str) -> bool {
    name.starts_with("OTEL_EXPORTER_OTLP_") && name.ends_with("HEADERS")
}

fn secrets_in<'a>(name: &str, value: &'a str) -> Vec<&'a str> {
    if holds_headers(name) {
        // The last word of each header: the token without `Bearer`.
        let headers = value.split(['\n', ',']).filter_map(|header| header.split_once([':', '=']));
        return headers.filter_map(|(_, value)| value.split_whitespace().next_back()).collect();
    }
    if is_secret_name(name) && !names_a_path(value) {
        // Tools show a key of many lines with numbers or other line ends, so each line is a secret too.
        let lines = value.lines().map(str::trim).filter(|line| line.len() >= 40 && *line != value);
        return std::iter::once(value).chain(lines).collect();
    }
    password_in_url(value).into_iter().collect()
}

fn holds_headers(name: &str) -> bool {
    name == "ANTHROPIC_CUSTOM_HEADERS" || is_telemetry_headers(name)
}

/// Whether a variable's name marks its value as secret, as `GITHUB_TOKEN` and `DB_PASSWORD` do.
pub fn holds_secret(variable: &str) -> bool {
    is_secret_name(variable) || holds_headers(variable)
}

fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let words = || name.split(|character: char| !character.is_ascii_alphanumeric());
    let marked =
        words().any(|word| SECRET_WORDS.contains(&word) || SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending)));
    let points = words().next_back().is_some_and(|last| POINTER_WORDS.contains(&last));
    SECRET_NAMES.iter().any(|known| name.ends_with(known))
        || (marked && !points && !name.starts_with("GIT_CONFIG_KEY_"))
}

fn names_a_path(value: &str) -> bool {
    value.starts_with('/') && std::path::Path::new(value).exists()
}

/// With no password, the user name is the token, as code hosts take it.
fn password_in_url(value: &str) -> Option<&str> {
    let authority = value.split_once("://")?.1.split('/').next()?;
    let login = authority.rsplit_once('@')?.0;
    Some(login.split_once(':').map_or(login, |(_, password)| password))
}
