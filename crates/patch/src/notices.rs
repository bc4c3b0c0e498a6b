//! What the user and the model are told about the work.

use std::path::Path;

use crate::{
    contents::MAX_STORED,
    delta::MAX_CONTENT,
    error::list,
    repo_path::RepoPath,
    resume::{Missing, Resumed},
};

const OLD_SESSION: &str = "This session was saved by a release that did not store its changes to files. Those that \
    are not in this tree are missing, and the patch lacks them.";

#[derive(Debug, Default)]
pub(crate) struct Notices {
    pub for_user: Vec<String>,
    pub for_model: Vec<String>,
    /// Whether the patch will lack work that the earlier patch may have.
    pub has_lost_work: bool,
    /// Every missing file with its lost change, for the model to read.
    pub details: Option<String>,
}

impl Notices {
    pub(crate) fn of(resumed: &Resumed) -> Self {
        let mut notices = Self::default();
        if !resumed.restored.is_empty() {
            notices.tell(format!(
                "This tree lacked the session's earlier changes. Restored: {}.",
                list(&resumed.restored)
            ));
            notices.for_model.push("Ignored files and git's own state, such as commits, were not restored.".to_owned());
        }
        if !resumed.merged.is_empty() {
            let files = list(&resumed.merged);
            notices.tell(format!("The session's earlier changes were merged with other changes in: {files}."));
        }
        if !resumed.recovered.is_empty() {
            let files = list(&resumed.recovered);
            notices.tell(format!(
                "The last run was cut off. What changed after its last record counts as its work: {files}."
            ));
        }
        let describe = |missing: &Missing| format!("{} ({})", missing.name, missing.why);
        if !resumed.missing.is_empty() {
            let files = list(resumed.missing.iter().map(describe));
            let text = format!(
                "The session's earlier changes are missing from these files, which were left as they are, and from the \
                 patch: {files}."
            );
            if resumed.missing.iter().all(|missing| missing.is_known) {
                notices.for_user.push(text);
            } else {
                notices.lose(text);
                let details = resumed.missing.iter().map(|missing| {
                    format!("Missing: {}\n{}\n", describe(missing), missing.diff.as_deref().unwrap_or_default())
                });
                notices.details = Some(details.collect());
            }
        }
        notices
    }

    pub(crate) fn old_session_is_lost(&mut self) {
        self.lose(OLD_SESSION.to_owned());
    }

    pub(crate) fn records_are_damaged(&mut self, count: usize) {
        self.lose(format!("{count} of the session's records of changed files are damaged, so changes may be missing."));
    }

    pub(crate) fn patch_was_kept(&mut self, file: &Path) {
        self.for_user.push(format!("The earlier patch is kept as {}.", file.display()));
    }

    fn tell(&mut self, text: String) {
        self.for_user.push(text.clone());
        self.for_model.push(text);
    }

    fn lose(&mut self, text: String) {
        self.has_lost_work = true;
        self.tell(text);
    }
}

pub(crate) fn too_large<'a>(names: impl IntoIterator<Item = &'a RepoPath>) -> String {
    format!(
        "The session cannot hold these files, so a resume in another checkout will lack them: {}. It holds readable \
         files of up to {} MiB, and {} MiB in all.",
        list(names),
        MAX_CONTENT >> 20,
        MAX_STORED >> 20
    )
}

pub(crate) fn nested(repositories: &[RepoPath]) -> String {
    format!("The patch holds the files of these new repositories, but not their history: {}.", list(repositories))
}
