//! What is done about the working tree when the model stops: `--until`, `--protect` and `--patch`.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use agent_core::{OutputStore, PermissionMode, StopCheck};
use agent_hooks::Until;
use agent_patch::Tracker;
use agent_process::{Launcher, Sandbox};

use crate::{Resume, SetupError, config::Config, error::About, protect::Protect, sessions, workshop::Workshop};

/// How long after the time limit a run may take to write its patch.
pub const PATCH_TIME: Duration = Duration::from_secs(20);

/// The checks that must pass for a turn to succeed, in their order.
pub(crate) fn final_checks(workshop: &Workshop, protect: Option<Protect>) -> Vec<Arc<dyn StopCheck>> {
    let Config { options, .. } = &*workshop.config;
    let protect = protect.map(Arc::new);
    if options.until.is_empty() {
        return Vec::from_iter(protect.map(|protect| protect as Arc<dyn StopCheck>));
    }
    let mut until = Until::new(&options.until, workshop.confined.clone());
    if let Some(timeout) = options.until_timeout {
        until = until.timeout(timeout);
    }
    match protect {
        Some(protect) => protect.around(Arc::new(until)).into(),
        None => vec![Arc::new(until)],
    }
}

/// The files and folders that the run itself writes, which are no part of the work.
pub(crate) fn own_files(config: &Config) -> Vec<PathBuf> {
    let options = &config.options;
    let named = options.own_files.iter().chain(&options.session_dir).chain(&options.record).chain(&options.patch);
    let sessions = config.user_folder.as_ref().map(|folder| folder.join("projects"));
    named.map(|path| config.locate(path)).chain(sessions).flat_map(|path| [real_path(&path), path]).collect()
}

/// Tracking costs several git commands at the start, so only a run whose change somebody will want pays for it.
/// `has_work` says whether the session was tracked before.
pub(crate) fn tracker(
    config: &Config,
    launcher: &Launcher,
    sandbox: Option<&Sandbox>,
    store: Arc<dyn OutputStore>,
    mode: PermissionMode,
    has_work: bool,
) -> Result<Option<Tracker>, SetupError> {
    let options = &config.options;
    if options.until.iter().any(|command| command.trim().is_empty()) {
        return Err(SetupError::new("--until", "the command is blank, and would always pass"));
    }
    let is_summarised = options.github_step && config.environment.get("GITHUB_STEP_SUMMARY").is_some();
    let is_named = options.name.is_some() || matches!(options.resume, Some(Resume::OrStart(_)));
    let is_checked = !options.until.is_empty() || !options.protect.is_empty();
    let is_kept = is_named && !options.no_session_persistence;
    if !(options.patch.is_some() || is_checked || is_summarised || is_kept || has_work) {
        return Ok(None);
    }
    // The tracker leaves out the session's own files wherever they are, so a folder that also holds work can stay in.
    let shared = options
        .session_dir
        .as_ref()
        .map(|folder| config.locate(folder))
        .filter(|folder| agent_session::holds_other_files(folder));
    let own = own_files(config).into_iter().filter(|path| shared.as_deref().map(real_path) != Some(real_path(path)));
    // Where every command may run, a filter can do nothing that the checkout's own scripts could not.
    let tracker = own
        .fold(beyond_reach(config, launcher, sandbox, store), Tracker::leave_out)
        .secrets(config.secrets.clone())
        .trust_filters(config.trusted || mode == PermissionMode::BypassPermissions);
    let Some(file) = options.patch.as_ref().map(|file| config.locate(file)) else { return Ok(Some(tracker)) };
    let subject = format!("--patch {}", file.display());
    if file.exists() && !file.is_file() {
        return Err(SetupError::new(subject, "not a regular file"));
    }
    let folder = file.parent().unwrap_or(&file);
    fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder)).about(&subject)?;
    if !has_work && file.exists() {
        // It is another session's, and must not pass for this one's if the run ends before it has begun.
        fs::remove_file(&file).about(subject)?;
    }
    Ok(Some(tracker.patch_file(real_path(&file))))
}

/// Git must not run unconfined on anything that a confined command can replace: its own files, or the program itself.
fn beyond_reach(
    config: &Config,
    launcher: &Launcher,
    sandbox: Option<&Sandbox>,
    store: Arc<dyn OutputStore>,
) -> Tracker {
    let temp = sessions::temporary_folder(config);
    let Some(sandbox) = sandbox else { return Tracker::new(launcher.clone(), store).temp_in(temp) };
    let confined = launcher.sandboxed(sandbox.clone());
    let is_in_reach = |path: &Path| path.ancestors().any(|folder| sandbox.may_write(folder));
    let Some(temp) = [temp, store.folder().to_owned()].into_iter().find(|folder| !is_in_reach(folder)) else {
        return Tracker::new(confined.clone(), store).temp_in(sandbox.temp_folder().to_owned()).confined(confined);
    };
    let folders =
        launcher.variable("PATH").map(|path| std::env::split_paths(path).filter(|folder| !is_in_reach(folder)));
    let path = folders.and_then(|folders| std::env::join_paths(folders).ok()).map(|path| ("PATH", path));
    let homes = ["HOME", "XDG_CONFIG_HOME"].map(|name| Some((name, launcher.variable(name)?.to_owned())));
    let unconfined = Launcher::new(path.into_iter().chain(homes.into_iter().flatten()));
    Tracker::new(unconfined, store).temp_in(temp).confined(confined)
}

/// Follows the links above a path that need not exist.
fn real_path(path: &Path) -> PathBuf {
    let in_real_folder = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    in_real_folder().unwrap_or_else(|| path.to_owned())
}
