//! What is done about the working tree when the model stops: `--until`, `--protect` and `--patch`.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use agent_core::{OutputStore, StopCheck};
use agent_hooks::Until;
use agent_patch::Tracker;
use agent_process::{Launcher, Sandbox};
use agent_session::SavedOutputs;

use crate::{SetupError, config::Config, error::About, protect::Protect, workshop::Workshop};

/// The checks that must pass for a turn to succeed, in their order.
pub(crate) fn final_checks(workshop: &Workshop, protect: Option<Protect>) -> Vec<Arc<dyn StopCheck>> {
    let Config { options, secrets, .. } = &*workshop.config;
    let protect = protect.map(|protect| Arc::new(protect) as Arc<dyn StopCheck>);
    if options.until.is_empty() {
        return Vec::from_iter(protect);
    }
    let mut until = Until::new(&options.until, workshop.confined.clone()).secrets(secrets.clone());
    if let Some(timeout) = options.until_timeout {
        until = until.timeout(timeout);
    }
    // Before the commands, since weakened tests prove nothing; and after them, since they run the model's code.
    [protect.clone(), Some(Arc::new(until)), protect].into_iter().flatten().collect()
}

/// The files and folders that the run itself writes, which are no part of the work.
pub(crate) fn own_files(config: &Config) -> Vec<PathBuf> {
    let options = &config.options;
    let named = options.own_files.iter().chain(&options.session_dir).chain(&options.record).chain(&options.patch);
    let sessions = config.user_folder.as_ref().map(|folder| folder.join("projects"));
    named.map(|path| config.locate(path)).chain(sessions).flat_map(|path| [real_path(&path), path]).collect()
}

/// A snapshot costs several git commands, so only a run whose change somebody will look at takes one.
pub(crate) fn tracker(
    config: &Config,
    launcher: &Launcher,
    sandbox: Option<&Sandbox>,
    store: Arc<dyn OutputStore>,
) -> Result<Option<Tracker>, SetupError> {
    let options = &config.options;
    if options.until.iter().any(|command| command.trim().is_empty()) {
        return Err(SetupError::new("--until", "the command is blank, and would always pass"));
    }
    let is_summarised = options.github_step && config.environment.get("GITHUB_STEP_SUMMARY").is_some();
    if options.patch.is_none() && options.until.is_empty() && options.protect.is_empty() && !is_summarised {
        return Ok(None);
    }
    let tracker = own_files(config).into_iter().fold(beyond_reach(launcher, sandbox, store), Tracker::leave_out);
    let Some(file) = options.patch.as_ref().map(|file| config.locate(file)) else { return Ok(Some(tracker)) };
    let subject = format!("--patch {}", file.display());
    if file.exists() && !file.is_file() {
        return Err(SetupError::new(subject, "not a regular file"));
    }
    let folder = file.parent().unwrap_or(&file);
    std::fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder)).about(subject)?;
    Ok(Some(tracker.patch_file(real_path(&file))))
}

/// Git must not run unconfined on anything that a confined command can replace: its own files, or the program itself.
fn beyond_reach(launcher: &Launcher, sandbox: Option<&Sandbox>, store: Arc<dyn OutputStore>) -> Tracker {
    let Some(sandbox) = sandbox else { return Tracker::new(launcher.clone(), store) };
    let is_in_reach = |path: &Path| path.ancestors().any(|folder| sandbox.may_write(folder));
    if is_in_reach(store.folder()) {
        let inside = Arc::new(SavedOutputs::temporary(sandbox.temp_folder()));
        return Tracker::new(launcher.sandboxed(sandbox.clone()), inside).leave_out(store.folder().to_owned());
    }
    let folders =
        launcher.variable("PATH").map(|path| std::env::split_paths(path).filter(|folder| !is_in_reach(folder)));
    let path = folders.and_then(|folders| std::env::join_paths(folders).ok()).map(|path| ("PATH", path));
    let homes = ["HOME", "XDG_CONFIG_HOME"].map(|name| Some((name, launcher.variable(name)?.to_owned())));
    Tracker::new(Launcher::new(path.into_iter().chain(homes.into_iter().flatten())), store)
}

/// Follows the links above a path that need not exist.
fn real_path(path: &Path) -> PathBuf {
    let in_real_folder = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    in_real_folder().unwrap_or_else(|| path.to_owned())
}
