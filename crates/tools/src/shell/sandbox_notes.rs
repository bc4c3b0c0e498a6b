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

/// A note for output that suggests a refusal by the sandbox. The exit code is ignored, since a pipeline hides it.
pub(super) fn note(sandbox: &Sandbox, output: &str) -> Option<String> {
    let output = output.to_ascii_lowercase();
    let is_word_at = |start: usize| !output[..start].ends_with(|c: char| c.is_ascii_alphanumeric());
    let has_sign = SIGNS.iter().any(|sign| output.match_indices(sign).any(|(start, _)| is_word_at(start)));
    has_sign.then(|| format!("The sandbox may have blocked this. {sandbox} Work within it, or report what you need."))
}

/// Explains a missing variable where the command or its output names it.
pub(super) fn withheld_note(sandbox: Option<&Sandbox>, texts: [&str; 2]) -> Option<String> {
    let is_named = |name: &&str| {
        let mut words = texts.iter().flat_map(|text| text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'));
        texts.iter().any(|text| text.contains(name)) && words.any(|word| word == *name)
    };
    let names = sandbox?.withheld().iter().map(String::as_str).filter(is_named).collect::<Vec<_>>().join(", ");
    (!names.is_empty()).then(|| {
        format!("The sandbox withholds {names} from commands. Only the user can change that, with --pass-env.")
    })
}
