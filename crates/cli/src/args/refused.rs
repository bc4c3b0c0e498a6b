//! Flags of `claude` that have no meaning here, each refused with its reason.

use clap::{
    Error,
    error::{ContextKind, ErrorKind},
};

const TERMINAL: &str = "it concerns a terminal interface, and this program has none";
const CLOUD: &str = "it concerns a vendor's cloud service, which this program does not use";
const OTHER_ROOT: &str = "project files come from the working folder; name others with --settings and --mcp-config";

fn reason(flag: &str) -> Option<&'static str> {
    match flag {
        "--bg" | "--background" | "--chrome" | "--ide" | "--tmux" => Some(TERMINAL),
        "--cloud" | "--from-pr" | "--sdk-url" | "--teleport" => Some(CLOUD),
        "-w" | "--worktree" => Some("start the run in a folder that `git worktree add` has made"),
        "--project-config-root" => Some(OTHER_ROOT),
        _ => flag.starts_with("--remote").then_some(CLOUD),
    }
}

pub(super) fn explain(error: Error) -> Error {
    let flag = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
    match reason(&flag).filter(|_| error.kind() == ErrorKind::UnknownArgument) {
        Some(reason) => Error::raw(ErrorKind::UnknownArgument, format!("{flag} is not supported: {reason}\n")),
        None => error,
    }
}
