use std::{path::PathBuf, sync::Arc, time::Duration};

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{PartError, Scope, TurnResult, WorkState};

/// The journal's record of how a turn ended, for reports. No request depends on it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct TurnEnd {
    /// The [name](crate::End::name) of the turn's end.
    pub reason: String,
    /// What went wrong; `None` on success.
    pub error: Option<String>,
    /// The number of rounds.
    pub rounds: u32,
    /// How long the turn took.
    pub duration: Duration,
    /// The tool calls that were denied, including subagents'.
    pub denials: Vec<DenialRecord>,
    /// The requests that failed and were retried, or moved to a fallback model.
    pub retries: Vec<FailedAttempt>,
    /// Every run of a check, in order.
    pub checks: Vec<CheckRun>,
    /// The files that the conversation has changed.
    pub files_changed: Vec<String>,
    /// The conversation's change so far, for people to read, if it was tracked.
    pub diff: Option<String>,
}

impl TurnEnd {
    /// The record of this result. `retries` and `diff` are left empty, since a result lacks them.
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

/// The journal's record of a denied tool call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct DenialRecord {
    /// The tool call's id.
    pub call_id: String,
    /// The tool's name.
    pub tool: String,
    /// Why the call was denied.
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
    /// When the request failed.
    pub at: Timestamp,
    /// The request's error.
    pub error: String,
    /// The fallback model that was tried next, if any.
    pub fell_back_to: Option<String>,
}

impl FailedAttempt {
    /// An attempt that failed at this time.
    pub fn new(at: Timestamp, error: impl Into<String>, fell_back_to: Option<String>) -> Self {
        Self { at, error: error.into(), fell_back_to }
    }
}

/// One run of a check's command, which must pass before a turn may succeed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct CheckRun {
    /// The shell command.
    pub command: String,
    /// The command's exit code, if it exited.
    pub exit_code: Option<i32>,
    /// When the command ended.
    pub at: Timestamp,
    /// How long the command ran.
    pub duration: Duration,
    /// The start and the end of what the command printed, masked.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub output: String,
}

impl CheckRun {
    /// Whether the command exited with code 0.
    pub fn passed(&self) -> bool {
        self.exit_code == Some(0)
    }
}

/// Tracks every file that a conversation changes, by whatever means. An error fails the turn.
#[async_trait]
pub trait ChangeTracker: Send + Sync {
    /// Called when a turn begins. The first call takes a baseline, and restores the changes that `earlier` records and
    /// the tree lacks. Returns a note for the model about what it restored.
    async fn begin(&self, earlier: &WorkState, scope: &Scope) -> Result<Option<String>, PartError>;

    /// Records what has changed since the last checkpoint. Called after each round that could have changed a file,
    /// around the final checks, and when a turn has ended.
    async fn checkpoint(&self, next: NextWriter, scope: &Scope);

    /// The files that have changed so far, also those that only the checks wrote.
    async fn files(&self, scope: &Scope) -> Result<Vec<PathBuf>, PartError>;

    /// The tracker's records after the first `held`, for the journal. A resume gets them back as [`WorkState::work`].
    fn records(&self, held: usize) -> Vec<Arc<Value>>;

    /// The whole change, if it is known. Called whenever a turn has ended. If the turn was stopped, little time is
    /// left, and the scope is cancelled when it is up.
    async fn change(&self, was_stopped: bool, scope: &Scope) -> Result<Option<TreeChange>, PartError>;

    /// Called after `begin` when an attempt begins or is resumed. A new one sets the state that `take_back` restores.
    async fn begin_attempt(&self, _is_new: bool, _scope: &Scope) -> Result<(), PartError> {
        Err(PartError::new("this tracker cannot take a change back"))
    }

    /// Saves the change of the attempt that has just ended, and returns the file. `None` if nothing changed.
    async fn keep_attempt(&self, _number: usize, _scope: &Scope) -> Result<Option<PathBuf>, PartError> {
        Err(PartError::new("this tracker cannot keep a change"))
    }

    /// Puts the tree back as the attempt found it. After an error the tree is as the attempt left it.
    async fn take_back(&self, _scope: &Scope) -> Result<(), PartError> {
        Err(PartError::new("this tracker cannot take a change back"))
    }

    /// Undoes the changes of the records after the first `kept`, all of them or none. With `dry_run` it writes nothing.
    /// Called between [`begin`](Self::begin) and [`change`](Self::change), outside any turn.
    async fn rewind(&self, _kept: usize, _dry_run: bool, _scope: &Scope) -> Result<Rewind, PartError> {
        Err("this change tracker cannot rewind".into())
    }
}

/// What a [rewind](ChangeTracker::rewind) changed, or would change.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rewind {
    /// The files that it wrote or removed.
    pub files: Vec<PathBuf>,
    /// The lines that it added.
    pub insertions: u64,
    /// The lines that it removed.
    pub deletions: u64,
}

/// Who may write to the working tree after a checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NextWriter {
    /// The model's tool calls and the hooks write next, and their changes count as the work.
    Session,
    /// The final checks write next. A file that only they write does not count as the work.
    Checks,
    /// Nobody writes next, since the turn has ended.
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
