use std::io;

/// Why a change, an answer or an earlier review could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The repository has no commit of this name.
    #[error(
        "this repository has no commit named `{0}`. If it is a branch that was not fetched, run \
         `git fetch origin BRANCH:refs/remotes/origin/BRANCH` and name it as origin/BRANCH. With actions/checkout, set \
         `fetch-depth: 0`"
    )]
    UnknownRevision(String),
    /// No base was named, and the repository has none of the usual ones.
    #[error("this repository has no origin/HEAD, main or master to compare with. Fetch a base branch and name it")]
    NoDefaultBranch,
    /// The clone is shallow, and lacks the commit that is described here.
    #[error(
        "this clone is shallow and lacks {0}. Run `git fetch --unshallow origin`, or check out with `fetch-depth: 0` on \
         GitHub or `GIT_DEPTH: 0` on GitLab"
    )]
    Shallow(String),
    /// The base and `HEAD` share no history.
    #[error("`{0}` and HEAD have no commit in common")]
    Unrelated(String),
    /// Git failed.
    #[error("git {0}")]
    Git(String),
    /// Git could not be started.
    #[error(transparent)]
    Process(#[from] agent_process::Error),
    /// The temporary folder could not be written.
    #[error("a temporary file could not be written: {0}")]
    Temporary(#[from] io::Error),
    /// A model's answer does not fit [`ANSWER_SCHEMA`](crate::ANSWER_SCHEMA).
    #[error("the answer does not fit the schema: {0}")]
    Answer(serde_json::Error),
    /// The text is no earlier review.
    #[error("expected an earlier result as JSON, or comments as `gh api` lists them: {0}")]
    Previous(String),
}
