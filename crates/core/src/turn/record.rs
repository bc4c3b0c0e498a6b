use std::{path::PathBuf, sync::Arc, time::Duration};

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{PartError, Scope, TurnResult, WorkState};

/// What the journal keeps of a turn beside its messages. No request depends on it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct TurnEnd {
    /// The [name](crate::End::name) of its end.
    pub reason: String,
    /// What went wrong; `None` on success.
    pub error: Option<String>,
    /// The rounds taken.
    pub rounds: u32,
    /// The time taken.
    pub duration: Duration,
    /// The calls that were denied, subagents' too.
    pub denials: Vec<DenialRecord>,
    /// The requests that failed and were made again, or moved to another model.
    pub retries: Vec<FailedAttempt>,
    /// Every run of a check, in order.
    pub checks: Vec<CheckRun>,
    /// The files that the conversation has changed.
    pub files_changed: Vec<String>,
    /// The conversation's change so far, for people to read, if it was tracked.
    pub diff: Option<String>,
}

impl TurnEnd {
    /// All of it that the result tells.
    pub fn of(result: &TurnResult) -> Self {
        let denials = result.denials.iter().map(|denial| DenialRecord {
            call_id: denial.call.id.clone(),
            tool: denial.call.name.clone(),
            reason: denial.reason.clone(),
        });
        Self {
            reason: result.end.name().to_owned(),
            error: result.error.clone(),
            rounds: result.rounds,
            duration: result.duration,
            denials: denials.collect(),
            retries: Vec::new(),
            checks: result.checks.clone(),
            files_changed: result.files_changed.iter().map(|path| path.display().to_string()).collect(),
            diff: None,
        }
    }
}

/// A call that was denied.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct DenialRecord {
    /// Its id.
    pub call_id: String,
    /// Its tool.
    pub tool: String,
    /// Why.
    pub reason: String,
}

impl DenialRecord {
    /// The denial of the call with this id.
    pub fn new(call_id: impl Into<String>, tool: impl Into<String>, reason: impl Into<String>) -> Self {
        Self { call_id: call_id.into(), tool: tool.into(), reason: reason.into() }
    }
}

/// A request that failed without ending the turn.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct FailedAttempt {
    /// When.
    pub at: Timestamp,
    /// What went wrong.
    pub error: String,
    /// The model that was asked next, if it was another.
    pub fell_back_to: Option<String>,
}

impl FailedAttempt {
    /// An attempt that failed at this time.
    pub fn new(at: Timestamp, error: impl Into<String>, fell_back_to: Option<String>) -> Self {
        Self { at, error: error.into(), fell_back_to }
    }
}

/// One run of a command that must pass before a turn may end.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct CheckRun {
    /// The command.
    pub command: String,
    /// Its exit code, if it exited.
    pub exit_code: Option<i32>,
    /// When it ended.
    pub at: Timestamp,
    /// How long it ran.
    pub duration: Duration,
}

impl CheckRun {
    /// Whether it exited with code 0.
    pub fn passed(&self) -> bool {
        self.exit_code == Some(0)
    }
}

/// Knows all that a conversation has changed on disk, by whatever means. An error fails the turn.
#[async_trait]
pub trait ChangeTracker: Send + Sync {
    /// Called when a turn begins. The first call notes how things stand, and puts back the work that `earlier` holds
    /// and the tree lacks. Gives what the model must know of that.
    async fn begin(&self, earlier: &WorkState, scope: &Scope) -> Result<Option<String>, PartError>;

    /// Takes in what has changed since the last call. Called after each round that could have changed a file, around
    /// the final checks, and when a turn has ended.
    async fn checkpoint(&self, next: NextWriter, scope: &Scope);

    /// The files that have changed so far, also those that only the checks wrote.
    async fn files(&self, scope: &Scope) -> Result<Vec<PathBuf>, PartError>;

    /// The records that a conversation lacks which holds this many. They come back as [`WorkState::work`].
    fn records(&self, held: usize) -> Vec<Arc<Value>>;

    /// The whole change, if it is known. Asked when a turn has ended, however it did. A turn that was stopped is in a
    /// hurry, and the scope is cancelled when its time is up.
    async fn change(&self, is_in_hurry: bool, scope: &Scope) -> Result<Option<TreeChange>, PartError>;
}

/// Who may write to the working tree after a checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NextWriter {
    /// The model's calls and the hooks, whose changes are the work.
    Session,
    /// The final checks. A file that only they write is no part of the work.
    Checks,
    /// The turn has ended.
    Nobody,
}

/// What has changed on disk.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TreeChange {
    /// The files that were added, changed or removed.
    pub files: Vec<PathBuf>,
    /// The change as a unified diff for people to read, which may be cut short.
    pub diff: String,
}

impl TreeChange {
    /// A change of these files.
    pub fn new(files: Vec<PathBuf>, diff: impl Into<String>) -> Self {
        Self { files, diff: diff.into() }
    }
}
