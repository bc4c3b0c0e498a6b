//! Tells a model when the sandbox was in a command's way.

use std::fmt;

use super::{Refusal, Sandbox};

/// The kernel refuses with ordinary error codes. This is how common programs word them, in lower case.
const SIGNS: [&str; 17] = [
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
    "econnrefused",
    "couldn't connect",
    "could not connect",
];

/// How many refused hosts are named after one command.
const MAX_NAMED: usize = 5;

/// Explains what the sandbox refused while a command ran. [`Sandbox::watch`] makes one.
#[derive(Debug)]
pub struct Watch {
    sandbox: Sandbox,
    /// The number of the last refusal before the command.
    seen: u64,
}

impl Watch {
    pub(super) fn new(sandbox: Sandbox) -> Self {
        Self { seen: sandbox.refusals().last().map_or(0, |last| last.number), sandbox }
    }

    /// Names the hosts that were refused. If there are none and the command failed with output that suggests a refusal,
    /// states the bounds.
    pub fn notes(&self, succeeded: bool, output: &str) -> Vec<String> {
        let refused = self.sandbox.refusals().into_iter().filter(|refusal| refusal.number > self.seen);
        let mut notes: Vec<_> = refused.take(MAX_NAMED).map(|refusal| format!("The sandbox {refusal}.")).collect();
        if notes.is_empty() && !succeeded && suggests_refusal(output) {
            let bounds = &self.sandbox;
            notes.push(format!("The sandbox may have blocked this. {bounds} Work within it, or report what you need."));
        }
        notes
    }
}

/// Completes a sentence whose subject is the sandbox.
impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.host, self.is_denied) {
            (host, true) => write!(f, "refused a connection to {host}, which sandbox.network.deniedDomains forbids"),
            (host, false) => write!(f, "refused a connection to {host}, which --sandbox-allow {host} would allow"),
        }
    }
}

fn suggests_refusal(output: &str) -> bool {
    let output = output.to_ascii_lowercase();
    let is_word_at = |start: usize| !output[..start].ends_with(|c: char| c.is_ascii_alphanumeric());
    SIGNS.iter().any(|sign| output.match_indices(sign).any(|(start, _)| is_word_at(start)))
}
