//! Keeps the server's prompt cache alive while the turn waits for a long reply, a tool, a permission or a check.
//!
//! A refresh costs one read of the prompt, and an expired entry costs a write. Nobody knows how long a wait will last,
//! so refreshes go on until they have cost as much as the write would. That is never more than twice the best choice.

use std::time::Duration;

use agent_core::{CancellationToken, Model, ModelFacts, Request, event::EventSender, model::PromptSize};
use tokio::time::{Instant, sleep_until, timeout};

use super::{ActiveTurn, Driver, model_call::SideRequestObserver};
use crate::machine::{Action, Input};

/// The refreshes that cost as much as a write, at the usual ratios of 0.1 and 1.25 to the price of input.
const USUAL_REFRESHES: u64 = 11;
const REFRESH_TIMEOUT: Duration = Duration::from_secs(60);

/// The prompt of the last request, as the server has cached it.
pub(super) struct CachedPrompt {
    refresh: Request,
    lifetime: Duration,
    /// When the last request that used the entry began, which is when its lifetime counts from.
    last_used: Instant,
    refreshes_left: u64,
}

impl CachedPrompt {
    fn new(request: &Request, model: &dyn Model, facts: &ModelFacts) -> Option<Self> {
        let lifetime = model.cache_lifetime(request)?;
        let refreshes_left = facts.prices.as_ref().map_or(USUAL_REFRESHES, |prices| {
            let rates = prices.standard;
            let write = if lifetime >= Duration::from_secs(3600) { rates.cache_write_1h } else { rates.cache_write_5m };
            (write - rates.cache_read).picos() / rates.cache_read.picos().max(1)
        });
        Some(Self { refresh: request.clone().cache_refresh(), lifetime, last_used: Instant::now(), refreshes_left })
    }

    /// Refreshes the entry until `done`. A refresh that has begun is finished, since a dropped one is charged as a miss.
    async fn keep_alive(&mut self, model: &dyn Model, events: &EventSender, done: &CancellationToken) {
        while self.refreshes_left > 0 {
            let (due, expiry) = (self.last_used + self.lifetime * 9 / 10, self.last_used + self.lifetime);
            if done.run_until_cancelled(sleep_until(due)).await.is_none() || Instant::now() >= expiry {
                return;
            }
            self.last_used = Instant::now();
            let outcome =
                timeout(REFRESH_TIMEOUT, model.call(self.refresh.clone(), &SideRequestObserver(events))).await;
            let tokens = outcome.ok().and_then(Result::ok).map(|reply| reply.usage.tokens).unwrap_or_default();
            tracing::debug!(read = tokens.cache_read, of = tokens.prompt(), "refreshed the prompt cache");
            // After a failure or a miss, further refreshes would only cost more.
            self.refreshes_left = if tokens.cache_read > tokens.prompt() / 2 { self.refreshes_left - 1 } else { 0 };
        }
    }
}

impl Driver {
    /// Performs the action, and meanwhile keeps the last request's prompt cached.
    pub(super) async fn perform_keeping_cache(&mut self, action: Action, turn: &mut ActiveTurn) -> Input {
        let cached = match &action {
            Action::CallModel(request) => CachedPrompt::new(request, &*self.model, &self.machine.facts()),
            // No later request of this turn begins with that prompt.
            Action::Compact(_) | Action::CleanUp { .. } | Action::SyncJournal => None,
            _ => turn.cached_prompt.take(),
        };
        turn.cached_prompt = None;
        let Some(mut cached) = cached else { return self.perform(action, turn).await };
        let (model, events, cancel, done) =
            (self.model.clone(), self.events.clone(), turn.cancel.clone(), CancellationToken::new());
        let performing = async {
            let _guard = done.drop_guard_ref();
            self.perform(action, turn).await
        };
        let (input, _) =
            tokio::join!(performing, cancel.run_until_cancelled(cached.keep_alive(&*model, &events, &done)));
        match &input {
            Input::Replied { outcome: Err(_), .. } | Input::ReplyStopped(_) => return input,
            Input::Replied { outcome: Ok(reply), fell_back_to } => {
                if let Some(fallback) = fell_back_to {
                    cached.refresh.model.clone_from(fallback);
                    let Some(lifetime) = self.model.cache_lifetime(&cached.refresh) else { return input };
                    cached.lifetime = lifetime;
                }
                if reply.usage.context_tokens.is_none() && reply.usage.tokens.prompt() > 0 {
                    cached.refresh.size = PromptSize::new(reply.usage.tokens.prompt(), 0);
                }
            }
            _ => {}
        }
        turn.cached_prompt = Some(cached);
        input
    }
}
