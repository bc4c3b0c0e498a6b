//! `batch.json`: what has been spent from an output folder, in all its runs.

use std::{
    fs, io,
    path::PathBuf,
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use agent_core::{Money, async_trait, off_thread};
use agent_runtime::{Budget, BudgetStore};
use serde::{Deserialize, Serialize};

use crate::{
    Error, disk,
    result::{FORMAT, decode},
};

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    committed_picodollars: Money,
}

#[derive(Clone, Debug)]
pub(crate) struct Account {
    file: PathBuf,
    /// What the file says. Its lock orders the writes.
    saved: Arc<Mutex<Option<Money>>>,
    failure: Arc<OnceLock<String>>,
}

impl Account {
    /// Starts from what the file says or from `at_least`, whichever is more, and makes sure that it can be written.
    pub(crate) fn open(file: PathBuf, at_least: Money) -> Result<(Self, Money), Error> {
        let json = disk::if_there(fs::read(&file)).map_err(|error| Error::about(&file, error))?;
        let stored = json.map(|json| decode::<Stored>(&json)).transpose().map_err(|why| Error::about(&file, why))?;
        let spent = stored.map_or(Money::ZERO, |stored| stored.committed_picodollars).max(at_least);
        let account = Self { file, saved: Arc::default(), failure: Arc::default() };
        account.write(|| spent).map_err(|error| Error::about(&account.file, error))?;
        Ok((account, spent))
    }

    /// Why it once could not be written.
    pub(crate) fn failure(&self) -> Option<io::Error> {
        self.failure.get().cloned().map(io::Error::other)
    }

    fn write(&self, amount: impl FnOnce() -> Money) -> io::Result<()> {
        let mut saved = self.saved.lock().unwrap_or_else(PoisonError::into_inner);
        let amount = amount();
        if *saved != Some(amount) {
            *saved = None;
            let stored = Stored { format: FORMAT, committed_picodollars: amount };
            disk::replace(&self.file, serde_json::to_string(&stored)? + "\n")?;
            *saved = Some(amount);
        }
        Ok(())
    }
}

#[async_trait]
impl BudgetStore for Account {
    async fn save(&self, budget: &Budget) -> io::Result<()> {
        let (account, budget) = (self.clone(), budget.clone());
        let written = off_thread(move || account.write(|| budget.committed())).await;
        written.inspect_err(|error| drop(self.failure.set(error.to_string())))
    }
}
