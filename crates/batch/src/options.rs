//! Derives each task's options from the batch's.

use std::path::{Path, PathBuf};

use agent_runtime::{Input, Options, SetupError};

use crate::task::Task;

/// Refuses the options that only a single run can use, and makes paths absolute, since each task has its own folder.
pub(crate) fn for_all(mut options: Options, base: &Path) -> Result<Options, SetupError> {
    const OWN_SESSION: &str = "each task has its own session, in the output folder";
    const ONE_RUN: &str = "a recording holds one run";
    let refused = [
        (options.resume.is_some(), "--continue, --resume or --session", OWN_SESSION),
        (options.fork_session, "--fork-session", OWN_SESSION),
        (options.resume_session_at.or(options.resume_drops_turn).is_some(), "--resume-session-at", OWN_SESSION),
        (options.session_id.is_some(), "--session-id", OWN_SESSION),
        (options.name.is_some(), "--name", OWN_SESSION),
        (options.session_dir.is_some(), "--session-dir", OWN_SESSION),
        (options.no_session_persistence, "--no-session-persistence", OWN_SESSION),
        (options.patch.is_some(), "--patch", "each task has its own patch, in the output folder"),
        (options.record.is_some(), "--record", ONE_RUN),
        (options.replay.is_some(), "--replay", ONE_RUN),
    ];
    if let Some((_, flag, why)) = refused.into_iter().find(|(is_given, ..)| *is_given) {
        return Err(SetupError::new(flag, format!("a batch cannot use it, since {why}")));
    }

    for (_, input) in options.inputs() {
        match input {
            Input::File(path) | Input::Folder(path) | Input::OtherPath(path) if !path.starts_with("~") => {
                *path = reusable_path(base, path)?;
            }
            Input::FileOrJson(value) if !is_json(value) && !value.starts_with("~/") => {
                *value = reusable_path(base, Path::new(value))?.display().to_string();
            }
            _ => {}
        }
    }
    options.own_files = options.own_files.iter().map(|path| base.join(path)).collect();
    // These two bound the whole batch.
    (options.max_budget, options.timeout) = (None, None);
    Ok(options)
}

pub(crate) fn is_json(value: &str) -> bool {
    agent_core::json::to_strict(value).trim_start().starts_with('{')
}

/// Makes a path absolute, and refuses a pipe: only the first task would get its content.
fn reusable_path(base: &Path, given: &Path) -> Result<PathBuf, SetupError> {
    let path = base.join(given);
    match path.metadata().map_err(|error| SetupError::caused_by(given.display(), error))? {
        kind if kind.is_file() || kind.is_dir() => Ok(path),
        _ => Err(SetupError::new(given.display(), "every task reads this, so it cannot be a pipe")),
    }
}

pub(crate) fn for_task(shared: &Options, task: &Task) -> Options {
    let mut options = shared.clone();
    options.setup.extend(task.setup.iter().cloned());
    options.until.extend(task.until.iter().cloned());
    options.protect.extend(task.protect.iter().cloned());
    options.model = task.model.clone().or(options.model);
    // A task's own model beats the models of the flag.
    let by_flag =
        options.attempts.map(|attempts| if task.model.is_some() { attempts.without_models() } else { attempts });
    options.attempts = task.attempts.clone().or(by_flag);
    options.max_turns = task.max_turns.or(options.max_turns);
    (options.max_budget, options.timeout) = (task.max_budget, task.timeout);
    options
}
