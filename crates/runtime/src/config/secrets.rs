//! Which variables are secret, and which of them children never see.

mod value;

use std::ffi::OsString;

use self::value::looks_like_secret;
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
const SECRET_WORDS: [&str; 5] = ["AUTHORIZATION", "CREDENTIAL", "CREDENTIALS", "PASS", "SECRETS"];
/// These also name things that are not secret, as in `SONAR_PROJECT_KEY`, so the value decides.
const WEAK_WORDS: [&str; 4] = ["AUTH", "JWT", "KEY", "PAT"];
/// One of these before `KEY` or `AUTH` leaves no doubt, as in `API_KEY` and `REDIS_AUTH`.
const QUALIFIERS: [&str; 15] = [
    "ACCESS",
    "ADMIN",
    "API",
    "BASIC",
    "DEPLOY",
    "ENCRYPTION",
    "HMAC",
    "LICENSE",
    "MASTER",
    "PRIVATE",
    "REDIS",
    "REDISCLI",
    "SHARED",
    "SIGNING",
    "SSH",
];
/// A name that ends so mostly holds a setting, as `SECRET_MANAGER_PROJECT` does, so the value decides.
const SETTING_WORDS: [&str; 22] = [
    "ACCOUNT",
    "ALGORITHM",
    "ALIAS",
    "AUDIENCE",
    "BACKEND",
    "BUCKET",
    "ENDPOINT",
    "HELPER",
    "ID",
    "ISSUER",
    "METHOD",
    "MODE",
    "NAMESPACE",
    "POLICY",
    "PREFIX",
    "PROJECT",
    "PROVIDER",
    "REGION",
    "SCOPE",
    "STORE",
    "USER",
    "USERNAME",
];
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
    pub(crate) fn secret_values(&self) -> Vec<(String, String)> {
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
        let tokens = headers.filter_map(|(header, value)| Some((header, value.split_whitespace().next_back()?)));
        let is_secret =
            |(header, token): &(&str, &str)| name_says(header) != NameSays::Nothing || looks_like_secret(token);
        return tokens.filter(is_secret).map(|(_, token)| token).collect();
    }
    if is_secret_value(name, value) {
        // Tools show a key of many lines with numbers or other line ends, so each line is a secret too.
        let lines = value.lines().map(str::trim).filter(|line| line.len() >= 40 && *line != value);
        return std::iter::once(value).chain(lines).collect();
    }
    password_in_url(value).into_iter().collect()
}

fn holds_headers(name: &str) -> bool {
    name == "ANTHROPIC_CUSTOM_HEADERS" || is_telemetry_headers(name)
}

/// Whether a variable's name says that it may hold a secret, as `GITHUB_TOKEN` and `CACHE_KEY` do.
pub fn holds_secret(variable: &str) -> bool {
    name_says(variable) != NameSays::Nothing || holds_headers(variable)
}

/// Whether the whole value of this variable or header is a secret. Under a weak name it must look like one.
pub(crate) fn is_secret_value(name: &str, value: &str) -> bool {
    let is_login = || name.to_ascii_uppercase().ends_with("AUTH") && value.contains(':') && !value.contains("://");
    let is_secret = match name_says(name) {
        NameSays::Secret => true,
        NameSays::Maybe => looks_like_secret(value) || is_login(),
        NameSays::Nothing => holds_headers(name),
    };
    is_secret && !names_a_path(value)
}

/// What a variable's name says about its value.
#[derive(PartialEq)]
enum NameSays {
    Secret,
    Maybe,
    Nothing,
}

fn name_says(name: &str) -> NameSays {
    let name = name.to_ascii_uppercase();
    let words: Vec<_> = name.split(|character: char| !character.is_ascii_alphanumeric()).collect();
    let ends_in = |list: &[&str]| words.last().is_some_and(|last| list.contains(last));
    let is_strong = |word: &&str| SECRET_WORDS.contains(word) || SECRET_ENDINGS.iter().any(|end| word.ends_with(end));
    let is_qualified = |pair: &[&str]| QUALIFIERS.contains(&pair[0]) && matches!(pair[1], "KEY" | "AUTH");
    if SECRET_NAMES.iter().any(|known| name.ends_with(known)) {
        NameSays::Secret
    } else if ends_in(&POINTER_WORDS) || name.starts_with("GIT_CONFIG_KEY_") {
        NameSays::Nothing
    } else if words.iter().any(is_strong) || words.windows(2).any(is_qualified) {
        if ends_in(&SETTING_WORDS) { NameSays::Maybe } else { NameSays::Secret }
    } else if words.iter().any(|word| WEAK_WORDS.contains(word)) {
        NameSays::Maybe
    } else {
        NameSays::Nothing
    }
}

fn names_a_path(value: &str) -> bool {
    ["./", "../", "~/"].iter().any(|start| value.starts_with(start))
        || (value.starts_with('/') && std::path::Path::new(value).exists())
}

/// With no password, the user name may be a token, as code hosts take it.
fn password_in_url(value: &str) -> Option<&str> {
    let authority = value.split_once("://")?.1.split('/').next()?;
    let login = authority.rsplit_once('@')?.0;
    login.split_once(':').map(|(_, password)| password).or_else(|| looks_like_secret(login).then_some(login))
}
