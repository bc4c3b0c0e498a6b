//! How a command reaches bash, and how bash says where it ended up.

use std::path::{Path, PathBuf};

use agent_core::{Scope, TraceContext, off_thread};
use agent_process::Command;

/// The command arrives on stdin, so it needs no quoting, has no argument's size limit, and is not matched by its
/// own `pkill -f`. Both its outputs go to stdout, which keeps their order. That frees the stderr pipe, moved to
/// descriptor 199, for the folder report. The report is made twice, as the command may `exit` or replace the trap.
/// A command that arrives cut short lacks its final NUL, and is not run. An `r` before it marks it as read-only:
/// `git status` would otherwise rewrite the index, and might hold its lock against a call beside it.
/// The line before that holds the call's `TRACEPARENT`, if it has one, since the shell may have started earlier.
/// All is on one line, so that the line numbers in bash's errors are the command's own.
const WRAPPER: &str = concat!(
    r#"IFS= read -r __trace || exit; [[ -z $__trace ]] || export TRACEPARENT=$__trace; "#,
    r#"IFS= read -r -d '' __command || exit; exec </dev/null 199>&2 2>&1; "#,
    r#"[[ $__command != r* ]] || export GIT_OPTIONAL_LOCKS=0; __command=${__command:1}; SECONDS=0; "#,
    r#"__report() { builtin printf '\0'; builtin pwd -P || builtin printf '%s\n' "$PWD"; }; "#,
    r#"trap '{ __report >&199; } 2>/dev/null' EXIT; "#,
    r#"eval -- "$__command"; "#,
    r#"{ __status=$?; set +xve; __report >&199; } 2>/dev/null; builtin exit "$__status""#,
);

/// Variables that keep programs from paging, opening an editor or prompting.
const UNATTENDED: [(&str, &str); 8] = [
    ("TERM", "dumb"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("EDITOR", "true"),
    ("VISUAL", "true"),
    ("GIT_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("DEBIAN_FRONTEND", "noninteractive"),
];

pub(super) fn command(text: &str, read_only: bool, cwd: &Path, scope: &Scope) -> Command {
    let trace = scope.trace.as_ref().map(TraceContext::traceparent).unwrap_or_default();
    shell(cwd, scope).stdin(format!("{trace}\n{}{text}\0", if read_only { 'r' } else { 'w' }))
}

/// A bash that waits for its command.
pub(super) fn shell(cwd: &Path, scope: &Scope) -> Command {
    unattended(Command::new("bash").args(["--norc", "-c", WRAPPER]), cwd, scope)
}

/// Gives a shell its folder and variables.
pub(super) fn unattended(shell: Command, cwd: &Path, scope: &Scope) -> Command {
    shell
        .current_dir(cwd)
        .envs(UNATTENDED)
        .envs(scope.child_variables())
        // These would send `cd` somewhere other than where the permission rules saw it go.
        .env_remove("CDPATH")
        .env_remove("OLDPWD")
}

/// The folder in the last report. Sessions are JSON, so a name that is not Unicode cannot be kept.
pub(super) fn reported_folder(reports: &[u8]) -> Option<PathBuf> {
    let last = &reports[memchr::memrchr(0, reports)? + 1..];
    let folder = Path::new(std::str::from_utf8(last).ok()?.strip_suffix('\n')?);
    folder.is_absolute().then(|| folder.to_path_buf())
}

/// This folder or, if it was deleted, the closest one above it.
pub(super) async fn nearest_folder(folder: PathBuf) -> PathBuf {
    off_thread(move || folder.ancestors().find(|folder| folder.is_dir()).unwrap_or(&folder).to_path_buf()).await
}
