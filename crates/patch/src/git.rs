//! Runs git.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    time::Duration,
};

use agent_process::{Command, Launcher};

use crate::Error;

const TIMEOUT: Duration = Duration::from_secs(300);
/// Room for the names of a million files.
const MAX_OUTPUT: usize = 128 << 20;
/// Set when we run under a git hook or wrapper, where they would lead git elsewhere.
const REDIRECTIONS: [&str; 8] = [
    "GIT_DIR",
    "GIT_COMMON_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_CONFIG",
    "GIT_DIFF_OPTS",
    "GIT_LITERAL_PATHSPECS",
];

pub(crate) fn command(folder: &Path) -> Command {
    let command = Command::new("git").current_dir(folder).env("LC_ALL", "C").timeout(TIMEOUT).output_limit(MAX_OUTPUT);
    REDIRECTIONS.into_iter().fold(command, Command::env_remove)
}

/// All that a command printed, if it succeeded.
pub(crate) async fn run(launcher: &Launcher, command: Command) -> Result<Vec<u8>, Error> {
    let output = launcher.run(command).await?;
    if !output.exit.success() {
        return Err(Error::Git(format!("{}: {:.2000}", output.exit, output.stderr.text().trim())));
    }
    if output.stdout.omitted() > 0 {
        return Err(Error::Git(format!("printed more than {} MiB", MAX_OUTPUT >> 20)));
    }
    Ok(output.stdout.bytes())
}

pub(crate) fn paths(list: &[u8], separator: u8) -> impl Iterator<Item = PathBuf> {
    list.split(move |byte| *byte == separator).filter(|name| !name.is_empty()).map(OsStr::from_bytes).map(PathBuf::from)
}
