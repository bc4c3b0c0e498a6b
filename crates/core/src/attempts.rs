//! Several attempts at one task, each from the same tree and judged by the checks.

use std::{path::PathBuf, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::Money;

/// The most attempts at one task.
pub const MAX_ATTEMPTS: usize = 20;

/// The attempts that a task may take. It is parsed from a count, or from models with commas between them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Attempts(Vec<Option<String>>);

/// The error for text that is not valid [`Attempts`].
#[derive(Clone, Debug, thiserror::Error)]
#[error("expected a number from 1 to {MAX_ATTEMPTS}, or as many models, such as haiku,sonnet,opus")]
#[non_exhaustive]
pub struct InvalidAttempts;

impl Attempts {
    /// Each attempt's model, in order. `None` stands for the run's own.
    pub fn models(&self) -> &[Option<String>] {
        &self.0
    }

    /// As many attempts, all with the run's own model.
    #[must_use]
    pub fn without_models(&self) -> Self {
        Self(vec![None; self.0.len()])
    }
}

impl FromStr for Attempts {
    type Err = InvalidAttempts;

    fn from_str(text: &str) -> Result<Self, InvalidAttempts> {
        let is_name = |name: &&str| name.contains(char::is_alphabetic) && !name.contains(char::is_whitespace);
        let models = match text.trim().parse() {
            Ok(count @ 1..=MAX_ATTEMPTS) => Some(vec![None; count]),
            _ => text.split(',').map(|name| Some(name.trim()).filter(is_name).map(|name| Some(name.into()))).collect(),
        };
        models.filter(|models| models.len() <= MAX_ATTEMPTS).map(Self).ok_or(InvalidAttempts)
    }
}

/// The journal's record that an attempt has begun.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct AttemptStart {
    /// The attempt's number, from 1.
    pub number: usize,
    /// The id of the attempt's model.
    pub model: String,
    /// What the session had cost until then; `None` if a price is unknown.
    pub cost_before: Option<Money>,
}

/// How one attempt ended.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct AttemptResult {
    /// The id of the attempt's model.
    pub model: String,
    /// The [name](crate::End::name) of the attempt's end.
    pub reason: String,
    /// What went wrong, masked; `None` on success.
    pub error: Option<String>,
    /// What the attempt cost; `None` if a price is unknown.
    pub cost: Option<Money>,
    /// The file that keeps the change of a failed attempt, if it made any.
    pub patch: Option<String>,
}

/// One change to the [`AttemptState`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AttemptChange {
    /// An attempt begins. After the first, history goes back to how the first found it. The number of an attempt that
    /// had failed reopens it instead.
    Started(AttemptStart),
    /// The current attempt has failed, its patch is kept, and its change is about to be taken back.
    Failed(AttemptResult),
}

/// Where a conversation stands in its attempts. It is empty again once a turn has succeeded.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct AttemptState {
    /// The attempt that began last.
    pub current: Option<AttemptStart>,
    /// The attempts that have failed, in order.
    pub failed: Vec<AttemptResult>,
}

impl AttemptState {
    /// The number of the attempt that began last, or 0.
    pub fn number(&self) -> usize {
        self.current.as_ref().map_or(0, |start| start.number)
    }

    /// The failure of the attempt that began last, if it has failed and the next has not begun.
    pub fn pending_failure(&self) -> Option<&AttemptResult> {
        self.failed.last().filter(|_| self.failed.len() >= self.number())
    }

    pub(crate) fn apply(&mut self, change: &AttemptChange) {
        match change {
            AttemptChange::Started(start) => {
                self.failed.truncate(start.number.saturating_sub(1));
                self.current = Some(start.clone());
            }
            AttemptChange::Failed(result) => self.failed.push(result.clone()),
        }
    }
}

/// Holds each attempt to a share of the run's budget.
pub trait BudgetShare: Send + Sync {
    /// From now on, allows spending only this fraction of what is left of the budget.
    fn allow(&self, fraction: f64);

    /// Whether money is left beyond the share, so that a later attempt would have more.
    fn holds_money_back(&self) -> bool;
}

/// The file beside `patch` that keeps the change of the failed attempt with this number.
pub fn patch_of_attempt(patch: impl Into<PathBuf>, number: usize) -> PathBuf {
    patch.into().with_added_extension(format!("attempt-{number}"))
}
