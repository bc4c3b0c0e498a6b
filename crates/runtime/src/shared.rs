//! What agents in one process can have in common.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
};

use agent_api_client::BackoffGate;
use agent_core::Money;
use agent_cost_tracker::Budget;
use agent_transport::Client;
use tokio::sync::Mutex;

use crate::{SetupError, network::NetworkConfig};

/// Connections, a back-off for rate limits and an optional total budget, for any number of agents. Clones share them.
/// Agents whose proxies or certificates differ get connections of their own.
#[derive(Clone, Default, derive_more::Debug)]
#[must_use]
pub struct Shared {
    #[debug(skip)]
    clients: Arc<Mutex<HashMap<NetworkConfig, Client>>>,
    #[debug(skip)]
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

    pub(crate) async fn client(&self, network: NetworkConfig) -> Result<Client, SetupError> {
        match self.clients.lock().await.entry(network) {
            Entry::Occupied(made) => Ok(made.get().clone()),
            Entry::Vacant(place) => {
                let client = place.key().build().await?;
                Ok(place.insert(client).clone())
            }
        }
    }
}
