//! What is done about the working tree when the model stops: `--until` and `--patch`.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use agent_core::{OutputStore, Scope, StopCheck, StopVerdict, async_trait};
use agent_hooks::Until;
use agent_patch::Tracker;
use agent_process::{Launcher, Sandbox};
use agent_session::SavedOutputs;
use agent_tools::Tasks;

use crate::{SetupError, config::Config, error::About, workshop::Workshop};

/// Ends background commands first, so that the tree that is checked is the one that is left.
struct OnStillTree {
    tasks: Tasks,
    until: Until,
}

#[async_trait]
impl StopCheck for OnStillTree {
    async fn check(&self, scope: &Scope) -> StopVerdict {
        self.tasks.stop_all().await;
        self.until.check(scope).await
    }
}

pub(crate) fn until(workshop: &Workshop) -> Option<Arc<dyn StopCheck>> {
    let Config { options, secrets, .. } = &*workshop.config;
    if options.until.is_empty() {
        return None;
    }
    let mut until = Until::new(&options.until, workshop.confined.clone()).secrets(secrets.clone());
    if let Some(timeout) = options.until_timeout {
        until = until.timeout(timeout);
    }
    Some(Arc::new(OnStillTree { tasks: workshop.tasks.clone(), until }))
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
    if options.patch.is_none() && options.until.is_empty() && !is_summarised {
        return Ok(None);
    }
    let named = options.own_files.iter().chain(&options.session_dir).chain(&options.record);
    let own =
        named.map(|path| config.locate(path)).chain(config.user_folder.as_ref().map(|folder| folder.join("projects")));
    let tracker = own.fold(beyond_reach(launcher, sandbox, store), Tracker::leave_out);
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
