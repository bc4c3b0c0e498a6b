//! Keeps the settings of `.npmrc` and `.pypirc`, and drops their credentials.

use std::ffi::OsStr;

use crate::sandbox::variables::Variables;

/// A setting whose name holds one of these is dropped. The proxy is the sandbox's to name.
const DROPPED: [&str; 10] = ["auth", "cert", "email", "key", "otp", "pass", "proxy", "secret", "token", "username"];

/// Comments and continued lines go too, since they may hold an old token.
pub(super) fn without_credentials(text: &str, variables: &Variables) -> String {
    let kept = text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';'])).filter_map(|line| {
        let Some((name, value)) = line.split_once('=') else {
            return (line.starts_with('[') && line.ends_with(']')).then(|| line.to_owned());
        };
        // npm puts a registry's address or a scope before the setting's own name.
        let own_name = name.trim().rsplit(':').next().unwrap_or_default().to_ascii_lowercase();
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.[]".contains(c);
        let variable = value.trim().strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
        let is_kept = match variable {
            Some(variable) => variables.contains_key(OsStr::new(variable)),
            // In `.pypirc` a colon may end the name, and then an `=` is a part of the value.
            None => {
                let has_scope = name.starts_with(['/', '@']);
                let judged = if has_scope { own_name.clone() } else { name.to_ascii_lowercase() };
                !value.trim_matches('=').is_empty()
                    && own_name.chars().all(is_plain)
                    && !DROPPED.iter().any(|word| judged.contains(word))
            }
        };
        is_kept.then(|| format!("{name}={}", without_user(value)))
    });
    kept.map(|line| line + "\n").collect()
}

fn without_user(value: &str) -> String {
    let Some((scheme, rest)) = value.split_once("://") else { return value.to_owned() };
    let authority = rest.split('/').next().unwrap_or_default();
    format!("{scheme}://{}", &rest[authority.rfind('@').map_or(0, |at| at + 1)..])
}
