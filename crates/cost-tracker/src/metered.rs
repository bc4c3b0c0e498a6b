//! The model wrapper through which every attempt passes.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    task::{Context, Waker},
    time::Duration,
};

use agent_core::{
    Catalog, Charge, Model, ModelError, ModelErrorKind, ModelEvent, Observer, Reply, Request, Usage, async_trait,
    model::Prices,
};
use parking_lot::Mutex;

use crate::{
    Budget, Ledger,
    attempt::Attempt,
    budget::Reservation,
    charges,
    quote::{Quote, Tiers, max_counted_tokens, max_prompt_tokens},
    require_prices, served,
};

/// A model whose every attempt is entered in a [`Ledger`], and kept within a [`Budget`] if it has one.
///
/// A reply is priced as the model that its server names, if the catalog has a price for that.
/// It sets [`Reply::cost`] and reports each charge as [`ModelEvent::Charged`]. An attempt that breaks off or is
/// dropped is charged a high estimate; one that never connected, or got an HTTP error, is free.
///
/// Under a budget, a request that the money left cannot pay for fails with [`ModelErrorKind::BudgetExhausted`], and
/// one for a model of unknown price with [`ModelErrorKind::InvalidRequest`]. Neither is sent.
#[derive(Debug)]
pub struct Metered<M> {
    inner: M,
    catalog: Arc<Catalog>,
    ledger: Ledger,
    budget: Option<Budget>,
    tiers: Mutex<Tiers>,
    /// The models that have answered in place of each model asked for.
    substitutes: Mutex<BTreeMap<String, BTreeSet<String>>>,
}

impl<M> Metered<M> {
    /// Meters `inner` at the catalog's prices, with no ceiling.
    pub fn new(inner: M, catalog: Arc<Catalog>, ledger: Ledger) -> Self {
        Self { inner, catalog, ledger, budget: None, tiers: Mutex::default(), substitutes: Mutex::default() }
    }

    /// Sets the ceiling, or with `None` lifts it.
    #[must_use]
    pub fn budget(mut self, budget: impl Into<Option<Budget>>) -> Self {
        self.budget = budget.into();
        self
    }

    /// Says whether `inner` caches for an hour. Otherwise that rate is reserved once a reply has shown it.
    #[must_use]
    pub fn hour_cache(self, used: bool) -> Self {
        self.tiers.lock().hour_cache = used;
        self
    }

    /// Covers the model's earlier substitutes too: a gateway that served a more expensive model once may do so again.
    fn quote(&self, request: &Request, prompt: u64, prices: &Prices) -> Quote {
        let tiers = *self.tiers.lock();
        let substitutes = self.substitutes.lock();
        let names = substitutes.get(self.catalog.resolve(&request.model)).into_iter().flatten();
        let others = names.filter_map(|name| self.catalog.find(name)?.prices.as_ref());
        let quote = |prices| Quote::new(request, prompt, prices, tiers);
        others.map(quote).fold(quote(prices), Quote::max)
    }
}

#[async_trait]
impl<M: Model> Model for Metered<M> {
    async fn call(&self, mut request: Request, observer: &dyn Observer) -> Result<Reply, ModelError> {
        let facts = self.catalog.facts(&request.model);
        let requested_tokens = request.max_tokens;
        let (mut reservation, mut quoted, mut max_prompt) = (None, None, max_prompt_tokens(&request));
        if let Some(budget) = &self.budget {
            let prices = require_prices(&facts)
                .map_err(|error| ModelError::new(ModelErrorKind::InvalidRequest, error.to_string()))?;
            request.max_tokens = requested_tokens.min(facts.max_output);
            if request.size.estimated > 0 && self.quote(&request, max_prompt, prices).is_tight(budget.remaining()) {
                let count = self.inner.count_tokens(&request).await;
                max_prompt = count.and_then(|count| max_counted_tokens(&request, count)).unwrap_or(max_prompt);
            }
            let quote = *quoted.insert(self.quote(&request, max_prompt, prices));
            request.max_tokens = reservation.insert(budget.reserve(quote).await?).max_tokens;
        }
        let limited_by_budget = request.max_tokens < requested_tokens.min(facts.max_output);

        let attempt = Attempt::new(&request, max_prompt, observer);
        let mut bill =
            Bill { metered: self, model: request.model.clone(), attempt: &attempt, reservation, is_open: true };
        let mut result = self.inner.call(request, &attempt).await;
        let charges = match &mut result {
            Ok(reply) => {
                let charges = match attempt.completed_usage(reply) {
                    Some(estimate) => {
                        reply.usage.context_tokens =
                            reply.usage.context_tokens.or(attempt.context_tokens(reply, &estimate));
                        bill.settle(Some(&estimate), true)
                    }
                    None => bill.settle(Some(&reply.usage), false),
                };
                if let Some(served) = bill.substitute() {
                    reply.model = served.to_owned();
                }
                reply.cost = charges.iter().map(|charge| charge.cost).sum();
                reply.limited_by_budget |= limited_by_budget;
                if let (true, Some(quote), Some(budget)) = (limited_by_budget, quoted, &self.budget) {
                    reply.affordable_tokens = quote.prompt_tokens_for(budget.remaining());
                }
                charges
            }
            Err(error) => bill.settle(attempt.may_be_billed(error).then(|| attempt.unfinished_usage()).as_ref(), true),
        };
        for charge in charges {
            observer.observe(ModelEvent::Charged(charge)).await;
        }
        if let Some(budget) = &self.budget {
            // If this fails, the store keeps the reservation, which errs on the safe side.
            let _ = budget.save().await;
        }
        result
    }

    async fn warm_up(&self) {
        self.inner.warm_up().await;
    }

    async fn count_tokens(&self, request: &Request) -> Option<u64> {
        self.inner.count_tokens(request).await
    }

    fn cache_lifetime(&self, request: &Request) -> Option<Duration> {
        self.inner.cache_lifetime(request)
    }
}

/// The pending charge for one attempt. It is recorded exactly once, even if the call's future is dropped.
struct Bill<'a, M> {
    metered: &'a Metered<M>,
    model: String,
    attempt: &'a Attempt<'a>,
    reservation: Option<Reservation<'a>>,
    is_open: bool,
}

impl<M> Bill<'_, M> {
    /// The model that served the attempt, if it is not the one asked for.
    fn substitute(&self) -> Option<&str> {
        served::other_model(&self.metered.catalog, &self.model, &self.attempt.reported_model()?).map(|facts| &*facts.id)
    }

    fn settle(&mut self, usage: Option<&Usage>, estimated: bool) -> Vec<Charge> {
        let Metered { catalog, ledger, tiers, substitutes, .. } = self.metered;
        let reservation = self.reservation.take();
        self.is_open = false;
        ledger.record_time(self.attempt.elapsed());
        let Some(usage) = usage else { return Vec::new() };
        let substitute = self.substitute();
        if let Some(served) = substitute {
            substitutes.lock().entry(catalog.resolve(&self.model).to_owned()).or_default().insert(served.to_owned());
        }
        let mut charges = charges(catalog, substitute.unwrap_or(&self.model), usage);
        for charge in &mut charges {
            charge.estimated = estimated;
            ledger.record(charge, &catalog.facts(&charge.model));
        }
        // A gateway may choose a more expensive tier that nobody here asked for.
        tiers.lock().fast |= usage.fast;
        tiers.lock().hour_cache |= usage.tokens.cache_write_1h > 0;
        if let Some(reservation) = reservation {
            let known = charges.iter().filter_map(|charge| charge.cost).sum();
            reservation.settle(known, charges.iter().all(|charge| charge.cost.is_some()));
        }
        charges
    }
}

impl<M> Drop for Bill<'_, M> {
    fn drop(&mut self) {
        if !self.is_open {
            return;
        }
        for charge in self.settle(Some(&self.attempt.unfinished_usage()), true) {
            // A drop cannot wait, so the observer hears of this only if it is ready now.
            let mut notify = self.attempt.observer.observe(ModelEvent::Charged(charge));
            let _ = notify.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        }
    }
}
