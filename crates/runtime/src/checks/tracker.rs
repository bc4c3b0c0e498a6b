//! Sets up the tracker of the run's change, which also writes `--patch`.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use agent_core::{OutputStore, PermissionMode, Secrets};
use agent_patch::Tracker;
use agent_process::Launcher;

use crate::{
    SetupError,
    error::{ResultExt, reject_if},
    secrets::masked,
    sources::Sources,
};

pub(super) struct TrackerConfig {
    patch: Option<PathBuf>,
    session_dir: Option<PathBuf>,
    temp_folder: PathBuf,
    /// Whether git may run the filters that the checkout configures.
    trust_filters: bool,
    has_attempts: bool,
    /// Whether a host may ask to rewind files.
    pub is_rewindable: bool,
    secrets: Secrets,
}

impl TrackerConfig {
    pub(super) fn resolve(sources: &Sources, mode: PermissionMode) -> Self {
        Self {
            patch: sources.options.patch.as_ref().map(|file| sources.paths.absolute(file)),
            session_dir: sources.paths.session_dir.clone(),
            temp_folder: sources.temp_folder(),
            // Where every command may run, a filter can do nothing that the checkout's own scripts could not.
            trust_filters: sources.trusted || mode == PermissionMode::BypassPermissions,
            has_attempts: sources.options.attempts.is_some(),
            is_rewindable: sources.environment.is_on("CLAUDE_CODE_ENABLE_SDK_FILE_CHECKPOINTING"),
            secrets: sources.secrets.clone(),
        }
    }

    /// Makes sure that the patch can be written, and returns whether the run writes one.
    pub(super) fn prepare_patch_file(&self, was_tracked: bool) -> Result<bool, SetupError> {
        let Some(file) = &self.patch else { return Ok(false) };
        let (subject, folder) = (format!("--patch {}", file.display()), file.parent().unwrap_or(file));
        reject_if(file.exists() && !file.is_file(), &subject, "not a regular file")?;
        fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder)).context(&subject)?;
        if !was_tracked && file.exists() {
            // The file is another session's patch. It would be taken for this one's if the run ended early.
            fs::remove_file(file).context(subject)?;
        }
        Ok(true)
    }

    pub(super) fn build(
        &self,
        launcher: &Launcher,
        sandboxed: &Launcher,
        outputs: Arc<dyn OutputStore>,
        own_files: &[PathBuf],
    ) -> Tracker {
        // The tracker leaves out session files wherever they are, so a session folder that also holds work is tracked.
        let mixed =
            self.session_dir.as_deref().filter(|folder| agent_session::holds_other_files(folder)).map(real_path);
        let left_out = own_files.iter().filter(|path| mixed != Some(real_path(path))).cloned();
        let tracker = self.isolated_tracker(launcher, sandboxed, outputs).trust_filters(self.trust_filters);
        let tracker = left_out.fold(tracker.rewindable(self.is_rewindable), Tracker::leave_out);
        let tracker = if self.has_attempts { tracker.for_attempts() } else { tracker };
        self.patch.as_deref().map(real_path).into_iter().fold(tracker, Tracker::patch_file)
    }

    /// A tracker whose git cannot be used to escape the sandbox. Git runs outside the sandbox only with a temporary
    /// folder and a `PATH` that sandboxed commands cannot write to. If there is no such folder, git runs inside.
    fn isolated_tracker(&self, launcher: &Launcher, sandboxed: &Launcher, outputs: Arc<dyn OutputStore>) -> Tracker {
        let new = |git, temp: &Path| masked::tracker(&self.secrets, git, outputs.clone()).temp_in(temp.to_owned());
        let Some(sandbox) = sandboxed.sandbox() else { return new(launcher.clone(), &self.temp_folder) };
        let is_writable = |path: &Path| path.ancestors().any(|folder| sandbox.may_write(folder));
        let Some(temp) = [&self.temp_folder, outputs.folder()].into_iter().find(|folder| !is_writable(folder)) else {
            return new(sandboxed.clone(), sandbox.temp_folder()).confined(sandboxed.clone());
        };
        let folders = launcher.variable("PATH").map(|path| std::env::split_paths(path).filter(|it| !is_writable(it)));
        let path = folders.and_then(|folders| std::env::join_paths(folders).ok()).map(|path| ("PATH", path));
        let homes = ["HOME", "XDG_CONFIG_HOME"].map(|name| Some((name, launcher.variable(name)?.to_owned())));
        new(Launcher::new(path.into_iter().chain(homes.into_iter().flatten())), temp).confined(sandboxed.clone())
    }
}

/// Resolves the symbolic links in the folders above a path, which itself need not exist.
pub(super) fn real_path(path: &Path) -> PathBuf {
    let in_real_folder = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    in_real_folder().unwrap_or_else(|| path.to_owned())
}
