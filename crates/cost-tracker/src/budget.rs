//! A ceiling on spending, and the holds that requests in flight have on it.

use std::sync::{Arc, Mutex, MutexGuard};

use agent_core::{ModelError, ModelErrorKind, Money};
use tokio::sync::Notify;

use crate::{lock, quote::Quote};

/// A ceiling on spending. Clones draw on the same money, so any number of conversations can share it.
#[derive(Clone, Debug)]
pub struct Budget {
    /// From the outermost budget to this one, which is also the order of locking. Never empty.
    accounts: Vec<Arc<Mutex<Account>>>,
    /// One for the whole tree: a hold that ends under one budget may free money for its siblings.
    freed: Arc<Notify>,
}

#[derive(Debug, Default)]
struct Account {
    limit: Money,
    spent: Money,
    held: Money,
}

impl Account {
    fn shared(limit: Money) -> Arc<Mutex<Self>> {
        Arc::new(Mutex::new(Self { limit, ..Self::default() }))
    }

    fn left(&self) -> Money {
        self.limit - self.spent
    }
}

impl Budget {
    /// A budget of this much.
    pub fn new(limit: Money) -> Self {
        Self { accounts: vec![Account::shared(limit)], freed: Arc::default() }
    }

    /// A budget of this much inside this one, such as a task's within a batch's. What it spends counts against both.
    #[must_use]
    pub fn nested(&self, limit: Money) -> Self {
        let mut inner = self.clone();
        inner.accounts.push(Account::shared(limit));
        inner
    }

    /// Its own ceiling.
    pub fn limit(&self) -> Money {
        self.own().limit
    }

    /// What finished attempts have cost, under this budget and those inside it.
    pub fn spent(&self) -> Money {
        self.own().spent
    }

    /// What can still be spent under this budget and all around it, counting what requests in flight hold.
    pub fn remaining(&self) -> Money {
        self.lock_all().iter().map(|account| account.left()).min().unwrap_or_default()
    }

    /// Sets aside the price of a request, with as much output as the money left pays for.
    ///
    /// What others hold is waited for, not subtracted: they give most of it back, and a reply that was cut
    /// short on their account would end a run that still had money.
    pub(crate) async fn reserve(&self, quote: Quote) -> Result<Hold<'_>, ModelError> {
        loop {
            let freed = self.freed.notified();
            if let Some(hold) = self.try_reserve(quote)? {
                return Ok(hold);
            }
            freed.await;
        }
    }

    fn try_reserve(&self, quote: Quote) -> Result<Option<Hold<'_>>, ModelError> {
        let mut accounts = self.lock_all();
        let tightest = accounts.iter().min_by_key(|account| account.left()).expect("a budget has its own account");
        let Some(max_tokens) = quote.max_tokens_for(tightest.left()) else {
            let (left, limit, least) = (tightest.left(), tightest.limit, quote.least());
            let message = format!("{left} is left of the budget of {limit}, and the next request could cost {least}");
            return Err(ModelError::new(ModelErrorKind::BudgetExhausted, message));
        };
        let amount = quote.price(max_tokens);
        if accounts.iter().any(|account| account.left() - account.held < amount) {
            return Ok(None);
        }
        accounts.iter_mut().for_each(|account| account.held += amount);
        Ok(Some(Hold { budget: self, amount, max_tokens, cost: Money::ZERO }))
    }

    fn own(&self) -> MutexGuard<'_, Account> {
        lock(&self.accounts[self.accounts.len() - 1])
    }

    fn lock_all(&self) -> Vec<MutexGuard<'_, Account>> {
        self.accounts.iter().map(|account| lock(account)).collect()
    }
}

/// Money set aside for one attempt. What it does not cost goes back when this is dropped.
pub(crate) struct Hold<'a> {
    budget: &'a Budget,
    amount: Money,
    pub(crate) max_tokens: u64,
    cost: Money,
}

impl Hold<'_> {
    /// Spends the known cost, and no less than was held if some of the work had no price.
    pub(crate) fn settle(mut self, known_cost: Money, complete: bool) {
        self.cost = if complete { known_cost } else { known_cost.max(self.amount) };
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        for mut account in self.budget.lock_all() {
            account.held = account.held - self.amount;
            account.spent += self.cost;
        }
        self.budget.freed.notify_waiters();
    }
}
