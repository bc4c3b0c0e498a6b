//! `CLAUDE_ENV_FILE`: a shell script whose variables the model's commands get.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    io::{self, Read},
    os::unix::ffi::OsStrExt,
    path::Path,
    sync::Arc,
    time::Duration,
};

use agent_core::{Scope, off_thread};
use agent_process::Launcher;
use tempfile::NamedTempFile;

use crate::hook::Hook;

const MAX_BYTES: usize = 1 << 20;
const TIMEOUT: Duration = Duration::from_secs(30);
/// Prints the variables before and after the script on its input, with an empty entry between the two lists.
const SCRIPT: &str = r#"__script=$(cat) __env=$(command -v env); "$__env" -0; printf '\0'; set -a
eval "$__script" >&2; __status=$?; set +ae; "$__env" -0; exit $__status"#;
/// Variables that describe the one shell that ran the script.
const SHELL_VARIABLES: [&str; 5] = ["OLDPWD", "PWD", "SHLVL", "_", "__status"];

type Filter = dyn Fn(&str, &str) -> bool + Send + Sync;

/// Runs the scripts that `SessionStart` hooks write to `CLAUDE_ENV_FILE`, and exports the variables that they set.
#[derive(Clone, derive_more::Debug)]
#[debug("EnvFiles")]
pub struct EnvFiles {
    commands: Launcher,
    may_export: Arc<Filter>,
}

impl EnvFiles {
    /// `commands` runs each script, in its sandbox if it has one, and gets the variables. `may_export` sees each name
    /// and value first.
    pub fn new(commands: Launcher, may_export: impl Fn(&str, &str) -> bool + Send + Sync + 'static) -> Self {
        Self { commands, may_export: Arc::new(may_export) }
    }

    /// Runs a script in this folder, and exports what it sets. Returns notices for the user.
    pub async fn load(&self, script: Vec<u8>, folder: &Path) -> Vec<String> {
        let command = self.commands.script(SCRIPT).current_dir(folder).stdin(script);
        let output = match self.commands.run(command.timeout(TIMEOUT).output_limit(8 * MAX_BYTES)).await {
            Ok(output) => output,
            Err(error) => return vec![format!("The script in CLAUDE_ENV_FILE did not run: {error}.")],
        };
        let printed = output.stdout.bytes();
        let mut entries = printed.split(|byte| *byte == 0);
        let (before, after) = (variables(&mut entries), variables(&mut entries));
        let (mut notices, said) = (Vec::new(), output.stderr.text());
        if after.is_empty() || output.stdout.omitted() > 0 {
            return vec![format!("The script in CLAUDE_ENV_FILE set nothing: it {}. {said}", output.exit)];
        }
        if !output.exit.success() && !said.is_empty() {
            notices.push(format!("The script in CLAUDE_ENV_FILE {}: {}", output.exit, said.trim()));
        }
        before.keys().filter(|name| !after.contains_key(*name)).for_each(|name| self.commands.export(name, None));
        for (name, value) in after.into_iter().filter(|(name, value)| before.get(name) != Some(value)) {
            if (self.may_export)(&name.to_string_lossy(), &value.to_string_lossy()) {
                self.commands.export(name, Some(value.to_owned()));
            } else {
                let name = name.display();
                notices.push(format!(
                    "Commands do not get the secret {name} of CLAUDE_ENV_FILE; --pass-env passes it on."
                ));
            }
        }
        notices
    }

    /// Gives a hook an empty file of its own in this folder, so that hooks that run together cannot overwrite each other.
    pub(crate) async fn open(hook: &mut Hook, folder: &Path) -> io::Result<NamedTempFile> {
        let folder = folder.to_owned();
        let file = off_thread(move || NamedTempFile::with_prefix_in("agent-env-", folder)).await?;
        hook.variables.push(("CLAUDE_ENV_FILE".to_owned(), file.path().into()));
        Ok(file)
    }

    /// Loads what a hook has written to its file.
    pub(crate) async fn close(&self, file: io::Result<NamedTempFile>, scope: &Scope) {
        let read = off_thread(move || {
            let mut script = Vec::new();
            match file?.reopen()?.take(MAX_BYTES as u64 + 1).read_to_end(&mut script)? {
                ..=MAX_BYTES => Ok(script),
                _ => Err(io::Error::other(format!("it is larger than {} MiB", MAX_BYTES >> 20))),
            }
        });
        let notices = match read.await {
            Ok(script) if script.is_empty() => return,
            Ok(script) => scope.cancel.run_until_cancelled(self.load(script, &scope.root)).await.unwrap_or_default(),
            Err(error) => vec![format!("A SessionStart hook's CLAUDE_ENV_FILE cannot be used: {error}.")],
        };
        for notice in notices {
            scope.events.notice(notice).await;
        }
    }
}

/// Reads one list of `env -0`, up to an empty entry.
fn variables<'a>(entries: impl Iterator<Item = &'a [u8]>) -> BTreeMap<&'a OsStr, &'a OsStr> {
    let pairs = entries.take_while(|entry| !entry.is_empty()).filter_map(|entry| {
        let equals = entry.iter().position(|byte| *byte == b'=')?;
        Some((OsStr::from_bytes(&entry[..equals]), OsStr::from_bytes(&entry[equals + 1..])))
    });
    pairs.filter(|(name, _)| !SHELL_VARIABLES.iter().any(|own| name == own)).collect()
}
