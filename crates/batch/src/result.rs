//! A task's result, as it is printed and stored.

use agent_core::{EndClass, Id, Tokens, turn::CheckRun};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use strum::IntoStaticStr;

use crate::{fingerprint::Fingerprint, task::Task};

/// The version of all that an output folder holds. A field may be added without raising it.
pub(crate) const FORMAT: u32 = 1;
const SETUP_FAILED: &str = "setup_failed";

/// A task's result. It serialises as a line of `results.jsonl`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskResult {
    format: u32,
    /// The task's id.
    pub id: String,
    /// The task's status.
    pub status: Status,
    /// The reason for the status: the [name](agent_core::End::name) of the run's end, or one of the batch's own.
    pub terminal_reason: String,
    /// What went wrong; `None` on success.
    pub error: Option<String>,
    /// The text of the model's last reply.
    pub result: String,
    /// The value that fits the caller's schema.
    pub structured_output: Option<Value>,
    /// The model that got the task's last request.
    #[serde(default)]
    pub model: Option<String>,
    /// The tokens of all the task's runs and models.
    #[serde(default)]
    pub tokens: Tokens,
    /// Each of the task's attempts, if it was given any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attempts: Vec<TaskAttempt>,
    /// The cost of all the task's runs; `None` if a price is unknown.
    pub total_cost_usd: Option<f64>,
    /// The number of model calls in the last run.
    pub num_turns: u32,
    /// The duration of the last run.
    pub duration_ms: u64,
    /// The number of tool calls that were denied in the last run.
    pub denied_calls: usize,
    /// Every run of a check in the last run.
    pub checks: Vec<Check>,
    /// The files that the task changed, relative to the top of its repository.
    pub files_changed: Vec<String>,
    /// The path of the task's patch, relative to the output folder; `None` if nothing changed.
    pub patch: Option<String>,
    /// The commit from which the task's working tree was made, if it had one.
    pub base_commit: Option<String>,
    /// The path of the task's working tree, relative to the output folder, if it was kept because no patch could be made.
    #[serde(default)]
    pub worktree: Option<String>,
    /// The task's session, if the task began.
    pub session_id: Option<Id>,
    pub(crate) fingerprint: Fingerprint,
}

/// A task's status, ordered from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// No shard that was merged has a result for the task.
    Missing,
    /// The task was interrupted or never began, through no fault of its own. The next run resumes it.
    Unfinished,
    /// The task failed, or one of its own limits ran out.
    Failed,
    /// The work is done and its checks pass.
    Succeeded,
}

/// One run of a command that must pass.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Check {
    /// The command.
    pub command: String,
    /// Whether the command exited with code 0.
    pub passed: bool,
    /// The command's exit code, if it exited.
    pub exit_code: Option<i32>,
}

/// How one of a task's attempts ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskAttempt {
    /// The attempt's model.
    pub model: String,
    /// The [name](agent_core::End::name) of the attempt's end.
    pub terminal_reason: String,
    /// What went wrong; `None` on success.
    pub error: Option<String>,
    /// The attempt's cost; `None` if a price is unknown.
    pub cost_usd: Option<f64>,
    /// The path of a failed attempt's patch, relative to the output folder; `None` if it changed nothing.
    pub patch: Option<String>,
}

/// Why a task is unfinished. Its name is the result's `terminal_reason`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum AbortCause {
    Interrupted,
    ApiUnavailable,
    /// The API rejects something that every task shares, such as the key.
    ApiRejected,
    BatchBudgetExhausted,
    BatchTimeout,
}

/// What keeps a task from finishing through no fault of its own, with a message for the user.
#[derive(Clone, Debug)]
pub(crate) struct Abort(pub AbortCause, pub String);

impl Check {
    pub(crate) fn of(run: &CheckRun) -> Self {
        Self { command: run.command.clone(), passed: run.passed(), exit_code: run.exit_code }
    }
}

impl Status {
    /// The status as results write it.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl TaskResult {
    pub(crate) fn missing(task: &Task, fingerprint: Fingerprint, why: String) -> Self {
        Self {
            format: FORMAT,
            id: task.id.clone(),
            status: Status::Missing,
            terminal_reason: Status::Missing.name().to_owned(),
            error: Some(why),
            result: String::new(),
            structured_output: None,
            model: None,
            tokens: Tokens::default(),
            attempts: Vec::new(),
            total_cost_usd: Some(0.0),
            num_turns: 0,
            duration_ms: 0,
            denied_calls: 0,
            checks: Vec::new(),
            files_changed: Vec::new(),
            patch: None,
            base_commit: None,
            session_id: None,
            worktree: None,
            fingerprint,
        }
    }

    pub(crate) fn aborted(self, Abort(cause, why): Abort) -> Self {
        Self { status: Status::Unfinished, terminal_reason: <&str>::from(cause).to_owned(), error: Some(why), ..self }
    }

    pub(crate) fn setup_failed(self, why: String) -> Self {
        Self { status: Status::Failed, terminal_reason: SETUP_FAILED.to_owned(), error: Some(why), ..self }
    }

    /// Whether the result is for this task, and the task has not changed since.
    pub(crate) fn matches_task(&self, task: &Task) -> bool {
        self.id == task.id && self.fingerprint.matches(&Fingerprint::of(task))
    }

    /// Whether a later run skips the task. A failed set-up is always tried again, since it costs nothing.
    pub(crate) fn is_final(&self, retry_failed: bool) -> bool {
        let is_final_failure = self.status == Status::Failed && self.terminal_reason != SETUP_FAILED;
        self.status == Status::Succeeded || (is_final_failure && !retry_failed)
    }

    pub(crate) fn is_aborted_by(&self, cause: AbortCause) -> bool {
        self.status == Status::Unfinished && self.terminal_reason == <&str>::from(cause)
    }

    pub(crate) fn class(&self) -> EndClass {
        match self.status {
            Status::Succeeded => EndClass::Success,
            Status::Failed => EndClass::Permanent,
            _ if self.is_aborted_by(AbortCause::ApiRejected) => EndClass::Permanent,
            _ if self.is_aborted_by(AbortCause::BatchBudgetExhausted)
                || self.is_aborted_by(AbortCause::BatchTimeout) =>
            {
                EndClass::Limit
            }
            Status::Unfinished | Status::Missing => EndClass::Transient,
        }
    }

    /// The result as one line of JSON, with its line break.
    pub fn to_line(&self) -> String {
        serde_json::to_string(self).expect("every field is plain JSON") + "\n"
    }
}

/// Reads stored JSON, unless a newer version wrote it.
pub(crate) fn decode<T: DeserializeOwned>(json: &[u8]) -> Result<T, String> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let damaged = |error| format!("damaged, or not written by a batch ({error})");
    match serde_json::from_slice(json).map_err(damaged)? {
        Versioned { format: ..=FORMAT } => serde_json::from_slice(json).map_err(damaged),
        Versioned { format } => {
            Err(format!("a newer version wrote format {format}, and this one reads up to {FORMAT}"))
        }
    }
}
