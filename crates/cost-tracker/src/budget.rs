//! A ceiling on spending, and the reservations of requests in flight.

use std::{fmt, io, sync::Arc};

use agent_core::{ModelError, ModelErrorKind, Money, async_trait};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use crate::quote::Quote;

/// A ceiling on spending. Clones draw on the same money, so any number of conversations can share it.
#[derive(Clone, Debug)]
pub struct Budget {
    /// The accounts from the outermost budget to this one, which is also the locking order. Never empty.
    accounts: Vec<Arc<Mutex<Account>>>,
    /// Notified when a reservation ends. Nested budgets share it, since that may free money for a sibling.
    freed: Arc<Notify>,
    store: Option<Arc<dyn BudgetStore>>,
}

/// Keeps a [`Budget`]'s account where it outlives the process.
#[async_trait]
pub trait BudgetStore: fmt::Debug + Send + Sync {
    /// Stores [`Budget::committed`]. It is called before and after each attempt, and an error before one stops it.
    /// Calls overlap, so read the amount under the lock that orders the writes.
    async fn save(&self, budget: &Budget) -> io::Result<()>;
}

#[derive(Debug, Default)]
struct Account {
    limit: Money,
    spent: Money,
    reserved: Money,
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
        Self { accounts: vec![Account::shared(limit)], freed: Arc::default(), store: None }
    }

    /// A budget that holds across restarts. `spent` is what the store last saved.
    pub fn stored(limit: Money, spent: Money, store: Arc<dyn BudgetStore>) -> Self {
        let budget = Self { store: Some(store), ..Self::new(limit) };
        budget.own().spent = spent;
        budget
    }

    /// A budget of this much inside this one, such as a task's within a batch's. What it spends counts against both.
    #[must_use]
    pub fn nested(&self, limit: Money) -> Self {
        let mut inner = self.clone();
        inner.accounts.push(Account::shared(limit));
        inner
    }

    /// This budget's own ceiling, whatever those around it allow.
    pub fn limit(&self) -> Money {
        self.own().limit
    }

    pub(crate) fn set_limit(&self, limit: Money) {
        self.own().limit = limit;
    }

    /// What finished attempts have cost, under this budget and those inside it.
    pub fn spent(&self) -> Money {
        self.own().spent
    }

    /// What is spent, and the most that the requests in flight may add: all that is gone if the process dies now.
    pub fn committed(&self) -> Money {
        let account = self.own();
        account.spent + account.reserved
    }

    /// What can still be spent under this budget and all around it, counting what requests in flight hold.
    pub fn remaining(&self) -> Money {
        self.lock_all().iter().map(|account| account.left()).min().unwrap_or_default()
    }

    /// Reserves the price of a request, with as much output as the money left pays for.
    ///
    /// Other requests' reservations are waited for, not subtracted: most of that money comes back, and a reply cut
    /// short because of them would end a run that still had money.
    pub(crate) async fn reserve(&self, quote: Quote) -> Result<Reservation<'_>, ModelError> {
        loop {
            let freed = self.freed.notified();
            if let Some(reservation) = self.try_reserve(quote)? {
                self.save().await.map_err(|error| {
                    ModelError::new(ModelErrorKind::BudgetExhausted, format!("the budget cannot be saved: {error}"))
                })?;
                return Ok(reservation);
            }
            freed.await;
        }
    }

    pub(crate) async fn save(&self) -> io::Result<()> {
        let Some(store) = &self.store else { return Ok(()) };
        store.save(&Self { accounts: self.accounts[..1].to_vec(), ..self.clone() }).await
    }

    fn try_reserve(&self, quote: Quote) -> Result<Option<Reservation<'_>>, ModelError> {
        let mut accounts = self.lock_all();
        let tightest = accounts.iter().min_by_key(|account| account.left()).expect("a budget has its own account");
        let Some(max_tokens) = quote.max_tokens_for(tightest.left()) else {
            let (left, limit, min_price) = (tightest.left(), tightest.limit, quote.min_price());
            let message =
                format!("{left} is left of the budget of {limit}, and the next request could cost {min_price}");
            let mut error = ModelError::new(ModelErrorKind::BudgetExhausted, message);
            error.affordable_tokens = quote.prompt_tokens_for(left);
            return Err(error);
        };
        let amount = quote.price(max_tokens);
        if accounts.iter().any(|account| account.left() - account.reserved < amount) {
            return Ok(None);
        }
        accounts.iter_mut().for_each(|account| account.reserved += amount);
        Ok(Some(Reservation { budget: self, amount, max_tokens, cost: Money::ZERO }))
    }

    fn own(&self) -> MutexGuard<'_, Account> {
        self.accounts[self.accounts.len() - 1].lock()
    }

    fn lock_all(&self) -> Vec<MutexGuard<'_, Account>> {
        self.accounts.iter().map(|account| account.lock()).collect()
    }
}

/// Money reserved for one attempt. The unspent part is released on drop.
pub(crate) struct Reservation<'a> {
    budget: &'a Budget,
    amount: Money,
    pub(crate) max_tokens: u64,
    cost: Money,
}

impl Reservation<'_> {
    /// Spends the known cost, and no less than was reserved if some of the work had no price.
    pub(crate) fn settle(mut self, known_cost: Money, complete: bool) {
        self.cost = if complete { known_cost } else { known_cost.max(self.amount) };
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        for mut account in self.budget.lock_all() {
            account.reserved = account.reserved - self.amount;
            account.spent += self.cost;
        }
        self.budget.freed.notify_waiters();
    }
}
