//! Options that make no sense, alone or together. A library's caller has no command line to refuse them.

use crate::{Options, Resume, SetupError};

pub(super) fn refuse(options: &Options) -> Result<(), SetupError> {
    let resumes = options.resume.is_some();
    let by_name = matches!(options.resume, Some(Resume::OrStart(_)));
    let names_again = options.session_id.is_some() || options.name.is_some();
    let conflicts = [
        (by_name && names_again, "--session", "it cannot be used with --session-id or --name"),
        (by_name && options.no_session_persistence, "--session", "it cannot be used with --no-session-persistence"),
        (
            options.session_id.is_some() && resumes && !options.fork_session,
            "--session-id",
            "with --continue or --resume it needs --fork-session",
        ),
        (options.resume_session_at.is_some() && !resumes, "--resume-session-at", "it needs --continue or --resume"),
        (options.record.is_some() && options.replay.is_some(), "--record", "it cannot be used with --replay"),
        (options.replay_exact && options.replay.is_none(), "--replay-exact", "it needs --replay"),
        (options.max_turns == Some(0), "--max-turns", "it must be at least 1"),
        (options.context_window == Some(0), "--context-window", "it must be at least 1"),
    ];
    match conflicts.into_iter().find(|(holds, ..)| *holds) {
        Some((_, flag, problem)) => Err(SetupError::new(flag, problem)),
        None => Ok(()),
    }
}
