//! Running git in a checkout that is not trusted.

use std::path::PathBuf;

use crate::Command;

/// Variables that a git hook or wrapper around this process may have set. They would point git at another repository,
/// or change how it reads its arguments.
const INHERITED_VARIABLES: [&str; 12] = [
    "GIT_ATTR_SOURCE",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_DIFF_OPTS",
    "GIT_DIR",
    "GIT_GLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
    "GIT_INDEX_FILE",
    "GIT_LITERAL_PATHSPECS",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_OBJECT_DIRECTORY",
    "GIT_WORK_TREE",
];
const CONFIG_OVERRIDES: [&str; 4] =
    ["core.fsmonitor=", "core.hooksPath=/dev/null", "core.quotePath=false", "safe.bareRepository=explicit"];

/// A `git` command in `folder`, to which the caller adds the subcommand. It runs no hook, pager or file system monitor,
/// takes no optional lock, and prints English.
///
/// It may use no transport, since a partial clone would fetch through a program of its own choosing. To clone a local
/// repository, set `GIT_ALLOW_PROTOCOL` to `file`. Content filters and diff drivers are the caller's to switch off.
pub fn command(folder: impl Into<PathBuf>) -> Command {
    let git = Command::new("git")
        .current_dir(folder)
        .args(["--no-pager", "--no-optional-locks"])
        .args(CONFIG_OVERRIDES.iter().flat_map(|setting| ["-c", setting]))
        .envs([("GIT_ALLOW_PROTOCOL", ""), ("GIT_NO_LAZY_FETCH", "1"), ("LC_ALL", "C")]);
    INHERITED_VARIABLES.into_iter().fold(git, Command::env_remove)
}
