//! What became of a task, as it is printed and stored.

use agent_core::{EndClass, Id};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{fingerprint::Fingerprint, task::Task};

/// The version of all that an output folder holds. A field may be added without raising it.
pub(crate) const FORMAT: u32 = 1;
const SETUP_FAILED: &str = "setup_failed";

/// What became of a task. It serialises as a line of `results.jsonl`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskResult {
    format: u32,
    /// The task's id.
    pub id: String,
    /// How it stands.
    pub status: Status,
    /// Why: the [name](agent_core::End::name) of its run's end, or one of the batch's own reasons.
    pub terminal_reason: String,
    /// What went wrong; `None` on success.
    pub error: Option<String>,
    /// The model's last words.
    pub result: String,
    /// The value that fits the caller's schema.
    pub structured_output: Option<Value>,
    /// What all its attempts cost; `None` if a price is unknown.
    pub total_cost_usd: Option<f64>,
    /// The model calls of its last attempt.
    pub num_turns: u32,
    /// The time of its last attempt.
    pub duration_ms: u64,
    /// The calls that its last attempt was denied.
    pub denied_calls: usize,
    /// Every run of a check in its last attempt.
    pub checks: Vec<Check>,
    /// The files that it changed, from the top of its repository.
    pub files_changed: Vec<String>,
    /// Its patch, from the folder of the results; `None` if nothing changed.
    pub patch: Option<String>,
    /// The commit from which its working tree was made, if it had one.
    pub base_commit: Option<String>,
    /// Its working tree, from the folder of the results, if that was kept because no patch could be made.
    #[serde(default)]
    pub worktree: Option<String>,
    /// Its session, if it began.
    pub session_id: Option<Id>,
    pub(crate) fingerprint: Fingerprint,
}

/// How a task stands, from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// No shard that was merged has a result for it.
    Missing,
    /// It was cut off or never began, through no fault of its own. The next run takes it up.
    Unfinished,
    /// It failed, or one of its own limits ran out.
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
    /// Whether it exited with code 0.
    pub passed: bool,
    /// Its exit code, if it exited.
    pub exit_code: Option<i32>,
}

/// Why a task is unfinished.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    Interrupted,
    Unavailable,
    Budget,
    Timeout,
    /// The API turns down something that every task shares, such as the key.
    Rejected,
}

impl Cause {
    fn name(self) -> &'static str {
        match self {
            Self::Interrupted => "interrupted",
            Self::Unavailable => "api_unavailable",
            Self::Budget => "batch_budget_exhausted",
            Self::Timeout => "batch_timeout",
            Self::Rejected => "api_rejected",
        }
    }
}

/// A cause, with its explanation.
#[derive(Clone, Debug)]
pub(crate) struct Halt(pub Cause, pub String);

impl Status {
    /// Its name in results.
    pub fn name(self) -> &'static str {
        match self {
            Self::Missing => "missing",
            Self::Unfinished => "unfinished",
            Self::Failed => "failed",
            Self::Succeeded => "succeeded",
        }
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

    pub(crate) fn cut_off(self, Halt(cause, why): Halt) -> Self {
        Self { status: Status::Unfinished, terminal_reason: cause.name().to_owned(), error: Some(why), ..self }
    }

    pub(crate) fn not_set_up(self, why: String) -> Self {
        Self { status: Status::Failed, terminal_reason: SETUP_FAILED.to_owned(), error: Some(why), ..self }
    }

    /// Whether it is of this task as the task now reads.
    pub(crate) fn answers(&self, task: &Task) -> bool {
        self.id == task.id && self.fingerprint.matches(&Fingerprint::of(task))
    }

    /// Whether a run leaves it as it is. Setting a task up costs nothing, so that is always tried again.
    pub(crate) fn stands(&self, retry_failed: bool) -> bool {
        let is_lasting_failure = self.status == Status::Failed && self.terminal_reason != SETUP_FAILED;
        self.status == Status::Succeeded || (is_lasting_failure && !retry_failed)
    }

    pub(crate) fn is_cut_off_by(&self, cause: Cause) -> bool {
        self.status == Status::Unfinished && self.terminal_reason == cause.name()
    }

    pub(crate) fn class(&self) -> EndClass {
        match self.status {
            Status::Succeeded => EndClass::Success,
            Status::Failed => EndClass::Permanent,
            _ if self.is_cut_off_by(Cause::Rejected) => EndClass::Permanent,
            _ if self.is_cut_off_by(Cause::Budget) || self.is_cut_off_by(Cause::Timeout) => EndClass::Limit,
            Status::Unfinished | Status::Missing => EndClass::Transient,
        }
    }

    /// Its JSON, with a line break.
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
