//! Keeps the machine's view of the time and the money up to date, and stops slow work to leave time for a report.

use std::future::pending;

use tokio::time::{Instant, sleep_until};

use super::Driver;
use crate::machine::{Allowance, time_for_report};

impl Driver {
    /// An allowance's total is what was left when the turn began, since turns, attempts and subagents share the limits.
    pub(super) fn update_allowances(&mut self) {
        fn updated<T: Copy>(before: Option<Allowance<T>>, left: Option<T>) -> Option<Allowance<T>> {
            left.map(|left| Allowance::new(before.map_or(left, |before| before.total), left))
        }
        let time = self.components.deadline.map(|deadline| Instant::from_std(deadline) - Instant::now());
        let money = self.components.money_left.as_ref().map(|left| left());
        let allowances = &mut self.machine.allowances;
        (allowances.time, allowances.money) = (updated(allowances.time, time), updated(allowances.money, money));
    }

    /// When work that begins now must be stopped. It gets half of the time that is left, however little that is.
    pub(super) fn end_of_work(&self) -> Option<Instant> {
        let time = self.machine.allowances.time.filter(|_| self.machine.may_stop_work())?;
        Some(Instant::from_std(self.components.deadline?) - time_for_report(time.total).min(time.left / 2))
    }
}

/// Waits until this time, or for ever if there is none.
pub(super) async fn reach(time: Option<Instant>) {
    match time {
        Some(time) => sleep_until(time).await,
        None => pending().await,
    }
}
