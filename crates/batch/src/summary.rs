use std::fmt;

use agent_core::{EndClass, Money};

use crate::{Status, TaskResult};

/// The results of a batch or a shard. It displays as one line.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    /// Exactly one result for each task, in the order of the tasks.
    pub results: Vec<TaskResult>,
    /// How many tasks an earlier run had finished.
    pub skipped: usize,
    /// What was reserved for requests in flight when runs were killed. It counts against the budget, and is in no task's cost.
    pub lost_to_kills: Money,
}

impl Summary {
    /// How many tasks have this status.
    pub fn count(&self, status: Status) -> usize {
        self.results.iter().filter(|result| result.status == status).count()
    }

    /// What the tasks have cost in all runs; `None` if a price is unknown.
    pub fn cost(&self) -> Option<Money> {
        self.results.iter().map(|result| Money::from_dollars(result.total_cost_usd?)).sum()
    }

    /// How the batch ended. Unfinished tasks count before failed ones, so that a caller retries until none is left.
    pub fn class(&self) -> EndClass {
        let left = || self.results.iter().filter(|result| result.status < Status::Failed).map(TaskResult::class);
        let by_rank = [EndClass::Permanent, EndClass::Limit, EndClass::Transient];
        let when_all_ended = if self.count(Status::Failed) > 0 { EndClass::Permanent } else { EndClass::Success };
        by_rank.into_iter().find(|class| left().any(|found| found == *class)).unwrap_or(when_all_ended)
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} of {} succeeded", self.count(Status::Succeeded), self.results.len())?;
        for status in [Status::Failed, Status::Unfinished, Status::Missing] {
            match self.count(status) {
                0 => {}
                count => write!(formatter, ", {count} {}", status.name())?,
            }
        }
        if self.skipped > 0 {
            write!(formatter, " ({} skipped as finished earlier)", self.skipped)?;
        }
        write!(formatter, "; {}", self.cost().map_or("cost unknown".to_owned(), |cost| cost.to_string()))?;
        if self.lost_to_kills > Money::ZERO {
            write!(formatter, ", and {} of the budget for requests that a kill cut off", self.lost_to_kills)?;
        }
        Ok(())
    }
}
