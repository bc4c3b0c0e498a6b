//! What agents in one process can have in common.

use std::{
    collections::{HashMap, hash_map::Entry},
    fmt,
    sync::Arc,
};

use agent_api_client::BackoffGate;
use agent_core::Money;
use agent_cost_tracker::Budget;
use agent_transport::Client;
use tokio::sync::Mutex;

use crate::{SetupError, config::Config, models::Network};

/// Connections, one back-off for when the API pushes back, and perhaps a total budget, for any number of agents.
/// Clones are the same. Agents whose proxies or certificates differ get connections of their own.
#[derive(Clone, Default)]
#[must_use]
pub struct Shared {
    clients: Arc<Mutex<HashMap<Network, Client>>>,
    pub(crate) gate: BackoffGate,
    budget: Option<Budget>,
}

impl Shared {
    /// Sets the most that the agents spend together. An agent's own budget lies within it.
    pub fn budget(self, budget: impl Into<Option<Budget>>) -> Self {
        Self { budget: budget.into(), ..self }
    }

    pub(crate) fn budget_within(&self, own: Option<Money>) -> Option<Budget> {
        match (&self.budget, own) {
            (Some(total), Some(own)) => Some(total.nested(own)),
            (total, own) => total.clone().or(own.map(Budget::new)),
        }
    }

    pub(crate) async fn client(&self, config: &Config) -> Result<Client, SetupError> {
        match self.clients.lock().await.entry(Network::of(config)) {
            Entry::Occupied(made) => Ok(made.get().clone()),
            Entry::Vacant(place) => {
                let client = place.key().client().await?;
                Ok(place.insert(client).clone())
            }
        }
    }
}

impl fmt::Debug for Shared {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Shared").field("budget", &self.budget).finish_non_exhaustive()
    }
}
