//! Which variables are secret, and which of them child processes never see.

pub(crate) mod masked;
mod value;

use agent_core::Secrets;
use agent_process::Launcher;

use self::value::looks_like_secret;
use crate::{Environment, Provider};

const SECRET_WORDS: [&str; 5] = ["AUTHORIZATION", "CREDENTIAL", "CREDENTIALS", "PASS", "SECRETS"];
/// Words that also name things that are not secret, as in `SONAR_PROJECT_KEY`, so the value decides.
const WEAK_WORDS: [&str; 4] = ["AUTH", "JWT", "KEY", "PAT"];
/// Words that make a following `KEY` or `AUTH` a secret, as in `API_KEY` and `REDIS_AUTH`.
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
/// Last words of names that usually hold a setting, as in `SECRET_MANAGER_PROJECT`, so the value decides.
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
/// Words that mark a secret at the end of a longer word too, as in `PGPASSWORD`.
const SECRET_ENDINGS: [&str; 7] = ["ACCESSKEY", "APIKEY", "PASSPHRASE", "PASSWD", "PASSWORD", "SECRET", "TOKEN"];
/// Ends of names that hold a secret, whatever the other rules say.
const SECRET_NAMES: [&str; 4] = ["MYSQL_PWD", "SSHPASS", "WEBHOOK", "WEBHOOK_URL"];
/// Last words of names that only point to a secret, as in `TOKEN_FILE`.
const POINTER_WORDS: [&str; 9] = ["DIR", "FILE", "HOST", "NAME", "PATH", "SOCK", "TYPE", "URI", "URL"];

/// The secret values of these variables, to be masked.
pub(crate) fn find_all(environment: &Environment) -> Secrets {
    Secrets::new(environment.texts().flat_map(|(name, value)| {
        secrets_in(name, value).into_iter().map(move |secret| (name.to_owned(), secret.to_owned()))
    }))
}

/// A launcher whose child processes get every variable except the agent's own credentials. `providers` are those that
/// the run uses, and `passed` names the credentials to pass on anyway.
pub(crate) fn launcher_without_credentials(
    environment: &Environment,
    providers: &[Provider],
    passed: &[String],
) -> Launcher {
    let shared = providers.iter().flat_map(|provider| provider.info().shared_credentials);
    // With this, a command in GitHub Actions could get an identity token of its own and sign in as the agent does.
    let issuer = environment.get("ANTHROPIC_FEDERATION_RULE_ID").map(|_| &"ACTIONS_ID_TOKEN_REQUEST_TOKEN");
    let shared = shared.chain(issuer);
    let credentials: Vec<_> = Provider::all().flat_map(|provider| provider.info().credentials).chain(shared).collect();
    let is_withheld = |name: &str| {
        (credentials.contains(&&name) || is_telemetry_headers(name)) && !passed.iter().any(|passed| passed == name)
    };
    Launcher::new(environment.iter().filter(|(name, _)| !name.to_str().is_some_and(is_withheld)))
}

fn is_telemetry_headers(name: &str) -> bool {
    name.starts_with("OTEL_EXPORTER_OTLP_") && name.ends_with("HEADERS")
}

/// The secrets in one variable's value.
pub(crate) fn secrets_in<'a>(name: &str, value: &'a str) -> Vec<&'a str> {
    let value = value.trim();
    if holds_headers(name) {
        // The last word of each header: the token without `Bearer`.
        let headers = value.split(['\n', ',']).filter_map(|header| header.split_once([':', '=']));
        let tokens = headers.filter_map(|(header, value)| Some((header, value.split_whitespace().next_back()?)));
        let is_secret =
            |(header, token): &(&str, &str)| classify_name(header) != Secrecy::NotSecret || looks_like_secret(token);
        return tokens.filter(is_secret).map(|(_, token)| token).collect();
    }
    if is_secret_value(name, value) {
        // Tools may show a multi-line key with line numbers or other line endings, so each line is a secret too.
        let lines = value.lines().map(str::trim).filter(|line| line.len() >= 40 && *line != value);
        return std::iter::once(value).chain(lines).collect();
    }
    password_in_url(value).into_iter().collect()
}

fn holds_headers(name: &str) -> bool {
    matches!(name, "ANTHROPIC_CUSTOM_HEADERS" | "OPENAI_CUSTOM_HEADERS") || is_telemetry_headers(name)
}

/// Whether a variable's name says that it may hold a secret, as `GITHUB_TOKEN` and `CACHE_KEY` do.
pub fn holds_secret(variable: &str) -> bool {
    classify_name(variable) != Secrecy::NotSecret || holds_headers(variable)
}

/// Whether the whole value of this variable or header is a secret. Under a weak name it must look like one.
pub(crate) fn is_secret_value(name: &str, value: &str) -> bool {
    let is_login = || name.to_ascii_uppercase().ends_with("AUTH") && value.contains(':') && !value.contains("://");
    let is_secret = match classify_name(name) {
        Secrecy::Secret => true,
        Secrecy::DependsOnValue => looks_like_secret(value) || is_login(),
        Secrecy::NotSecret => holds_headers(name),
    };
    is_secret && !names_a_path(value)
}

/// What a variable's name says about its value.
#[derive(PartialEq)]
enum Secrecy {
    Secret,
    DependsOnValue,
    NotSecret,
}

fn classify_name(name: &str) -> Secrecy {
    let name = name.to_ascii_uppercase();
    let words: Vec<_> = name.split(|character: char| !character.is_ascii_alphanumeric()).collect();
    let ends_in = |list: &[&str]| words.last().is_some_and(|last| list.contains(last));
    let is_strong = |word: &&str| SECRET_WORDS.contains(word) || SECRET_ENDINGS.iter().any(|end| word.ends_with(end));
    let is_qualified = |pair: &[&str]| QUALIFIERS.contains(&pair[0]) && matches!(pair[1], "KEY" | "AUTH");
    if SECRET_NAMES.iter().any(|known| name.ends_with(known)) {
        Secrecy::Secret
    } else if ends_in(&POINTER_WORDS) || name.starts_with("GIT_CONFIG_KEY_") {
        Secrecy::NotSecret
    } else if words.iter().any(is_strong) || words.windows(2).any(is_qualified) {
        if ends_in(&SETTING_WORDS) { Secrecy::DependsOnValue } else { Secrecy::Secret }
    } else if words.iter().any(|word| WEAK_WORDS.contains(word)) {
        Secrecy::DependsOnValue
    } else {
        Secrecy::NotSecret
    }
}

fn names_a_path(value: &str) -> bool {
    ["./", "../", "~/"].iter().any(|start| value.starts_with(start))
        || (value.starts_with('/') && std::path::Path::new(value).exists())
}

/// The password of a URL. Code hosts also accept a token as the user name, with no password.
fn password_in_url(value: &str) -> Option<&str> {
    let authority = value.split_once("://")?.1.split('/').next()?;
    let login = authority.rsplit_once('@')?.0;
    login.split_once(':').map(|(_, password)| password).or_else(|| looks_like_secret(login).then_some(login))
}
