//! The time and the money that the whole run may take.

use std::time::Instant;

use agent_core::Money;
use agent_query_loop::machine::time_for_report;

use crate::sources::Sources;

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub deadline: Option<Instant>,
    /// Subagents end earlier, so that the main conversation has time for its report.
    pub subagent_deadline: Option<Instant>,
    pub max_budget: Option<Money>,
}

impl Limits {
    pub(crate) fn resolve(Sources { options, .. }: &Sources, started: Instant) -> Self {
        let deadline = options.timeout.and_then(|timeout| started.checked_add(timeout));
        let subagent_deadline = deadline.zip(options.timeout).map(|(end, timeout)| end - time_for_report(timeout));
        Self { deadline, subagent_deadline, max_budget: options.max_budget }
    }
}
