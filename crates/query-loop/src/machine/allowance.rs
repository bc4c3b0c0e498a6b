use std::time::Duration;

use agent_core::Money;

const MAX_TIME_FOR_REPORT: Duration = Duration::from_secs(60);

/// How much of some time or money there was, and how much of it is left.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Constructor)]
#[non_exhaustive]
pub struct Allowance<T> {
    /// The whole amount.
    pub total: T,
    /// The part that is not spent.
    pub left: T,
}

/// The time and the money that a conversation may still take. A driver updates them before each step, and enforces
/// them itself: the machine only warns the model, and keeps enough for its report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Allowances {
    /// The time until the deadline, if there is one.
    pub time: Option<Allowance<Duration>>,
    /// The money in the budget, if there is one.
    pub money: Option<Allowance<Money>>,
}

/// The last part of a time limit, which is kept for the model's report: a tenth, and a minute at most.
pub fn time_for_report(limit: Duration) -> Duration {
    (limit / 10).min(MAX_TIME_FOR_REPORT)
}
