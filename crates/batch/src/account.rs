//! `batch.json`: what has been spent from an output folder, in all its runs.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use agent_core::{Money, async_trait, off_thread};
use agent_runtime::{Budget, BudgetStore};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{
    Error, disk,
    result::{FORMAT, decode},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Stored {
    format: u32,
    committed_picodollars: Money,
    /// The part of that which is set aside for requests in flight.
    #[serde(default)]
    held_picodollars: Money,
    /// The part that earlier runs held when they were killed.
    #[serde(default)]
    lost_picodollars: Money,
}

impl Stored {
    fn read(file: &Path) -> Result<Self, Error> {
        let json = disk::if_there(fs::read(file)).map_err(|error| Error::about(file, error))?;
        json.map_or(Ok(Self::default()), |json| decode(&json)).map_err(|why| Error::about(file, why))
    }

    fn lost(self) -> Money {
        self.lost_picodollars + self.held_picodollars
    }
}

/// What kills have cost the account in this file, whose run has ended.
pub(crate) fn lost_to_kills(file: &Path) -> Result<Money, Error> {
    Stored::read(file).map(Stored::lost)
}

#[derive(Clone, Debug)]
pub(crate) struct Account {
    file: PathBuf,
    pub lost_to_kills: Money,
    /// What the file says. Its lock orders the writes.
    saved: Arc<Mutex<Option<Stored>>>,
    failure: Arc<OnceLock<String>>,
}

impl Account {
    /// Starts from what the file says or from `at_least`, whichever is more, and makes sure that it can be written.
    pub(crate) fn open(file: PathBuf, at_least: Money) -> Result<(Self, Money), Error> {
        let stored = Stored::read(&file)?;
        let spent = stored.committed_picodollars.max(at_least);
        let account = Self { file, lost_to_kills: stored.lost(), saved: Arc::default(), failure: Arc::default() };
        account.write(|| (spent, spent)).map_err(|error| Error::about(&account.file, error))?;
        Ok((account, spent))
    }

    /// Why it once could not be written.
    pub(crate) fn failure(&self) -> Option<io::Error> {
        self.failure.get().cloned().map(io::Error::other)
    }

    /// `amounts` gives what is committed, and how much of that is spent.
    fn write(&self, amounts: impl FnOnce() -> (Money, Money)) -> io::Result<()> {
        let mut saved = self.saved.lock();
        let (committed, spent) = amounts();
        let stored = Stored {
            format: FORMAT,
            committed_picodollars: committed,
            held_picodollars: committed - spent.min(committed),
            lost_picodollars: self.lost_to_kills,
        };
        if *saved != Some(stored) {
            *saved = None;
            disk::replace(&self.file, serde_json::to_string(&stored)? + "\n")?;
            *saved = Some(stored);
        }
        Ok(())
    }
}

#[async_trait]
impl BudgetStore for Account {
    async fn save(&self, budget: &Budget) -> io::Result<()> {
        let (account, budget) = (self.clone(), budget.clone());
        let written = off_thread(move || account.write(|| (budget.committed(), budget.spent()))).await;
        written.inspect_err(|error| drop(self.failure.set(error.to_string())))
    }
}
