//! The time and the money that the whole run may take.

use std::time::Instant;

use agent_core::Money;

use crate::sources::Sources;

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub deadline: Option<Instant>,
    pub max_budget: Option<Money>,
}

impl Limits {
    pub(crate) fn resolve(Sources { options, .. }: &Sources, started: Instant) -> Self {
        let deadline = options.timeout.and_then(|timeout| started.checked_add(timeout));
        Self { deadline, max_budget: options.max_budget }
    }
}
