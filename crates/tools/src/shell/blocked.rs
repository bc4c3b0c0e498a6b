//! The kernel refuses with ordinary error codes, so only a command's output shows that the sandbox was in its way.

use agent_process::Sandbox;

/// How common programs word those errors, in lower case.
const SIGNS: [&str; 16] = [
    "permission denied",
    "operation not permitted",
    "read-only file system",
    "invalid cross-device link",
    "eacces",
    "eperm",
    "erofs",
    "network is unreachable",
    "enetunreach",
    "eai_again",
    "could not resolve",
    "couldn't resolve",
    "name resolution",
    "connection refused",
    "couldn't connect",
    "could not connect",
];

/// The exit code is no guide: a pipeline or a later command hides it.
pub(super) fn note(sandbox: &Sandbox, output: &str) -> Option<String> {
    let output = output.to_ascii_lowercase();
    let is_word_at = |start: usize| !output[..start].ends_with(|c: char| c.is_ascii_alphanumeric());
    let has_sign = SIGNS.iter().any(|sign| output.match_indices(sign).any(|(start, _)| is_word_at(start)));
    has_sign.then(|| format!("The sandbox may have blocked this. {sandbox} Work within it, or report what you need."))
}
