//! How a command reaches `sh`, on a host without bash. It mirrors the wrapper in `script`.

use std::path::Path;

use agent_core::Scope;
use agent_process::Command;

use super::script;

/// `sh` reads only whole lines, and has no descriptor above 9. So each line of the command arrives after a `>`, and a
/// line with a dot ends it.
const WRAPPER: &str = concat!(
    "__command=; while IFS= read -r __line || exit; [ \"$__line\" != . ]; do __command=\"$__command${__line#?}\n\"; done; ",
    r#"exec </dev/null 9>&2 2>&1; "#,
    r#"__report() { command printf '\0'; command pwd -P || command printf '%s\n' "$PWD"; }; "#,
    r#"trap '{ __report >&9; } 2>/dev/null' EXIT; "#,
    r#"eval "$__command"; "#,
    r#"{ __status=$?; set +xve; __report >&9; } 2>/dev/null; exit "$__status""#,
);

pub(super) fn command(text: &str, read_only: bool, cwd: &Path, scope: &Scope) -> Command {
    let command = script::unattended(Command::new("sh").args(["-c", WRAPPER]), cwd, scope);
    command.envs(read_only.then_some(("GIT_OPTIONAL_LOCKS", "0"))).stdin(format!(">{}\n.\n", text.replace('\n', "\n>")))
}
