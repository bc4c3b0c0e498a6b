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
struct SpendingRecord {
    format: u32,
    committed_picodollars: Money,
    /// The part of the committed amount that is reserved for requests in flight.
    #[serde(default)]
    held_picodollars: Money,
    /// The part that earlier runs had reserved when they were killed.
    #[serde(default)]
    lost_picodollars: Money,
}

impl SpendingRecord {
    fn read(file: &Path) -> Result<Self, Error> {
        let json = disk::if_exists(fs::read(file)).map_err(|error| Error::at_path(file, error))?;
        json.map_or(Ok(Self::default()), |json| decode(&json)).map_err(|why| Error::at_path(file, why))
    }

    fn lost(self) -> Money {
        self.lost_picodollars + self.held_picodollars
    }
}

/// What killed runs had reserved, according to this file. Its run must have ended.
pub(crate) fn lost_to_kills(file: &Path) -> Result<Money, Error> {
    SpendingRecord::read(file).map(SpendingRecord::lost)
}

#[derive(Clone, Debug)]
pub(crate) struct SpendingFile {
    file: PathBuf,
    pub lost_to_kills: Money,
    /// The file's current content. Its lock orders the writes.
    saved: Arc<Mutex<Option<SpendingRecord>>>,
    failure: Arc<OnceLock<String>>,
}

impl SpendingFile {
    /// Starts from what the file says or from `at_least`, whichever is more, and makes sure that it can be written.
    pub(crate) fn open(file: PathBuf, at_least: Money) -> Result<(Self, Money), Error> {
        let stored = SpendingRecord::read(&file)?;
        let spent = stored.committed_picodollars.max(at_least);
        let spending = Self { file, lost_to_kills: stored.lost(), saved: Arc::default(), failure: Arc::default() };
        spending.write(|| (spent, spent)).map_err(|error| Error::at_path(&spending.file, error))?;
        Ok((spending, spent))
    }

    /// The first error from writing the file, if there was one.
    pub(crate) fn failure(&self) -> Option<io::Error> {
        self.failure.get().cloned().map(io::Error::other)
    }

    /// `amounts` gives what is committed, and how much of that is spent.
    fn write(&self, amounts: impl FnOnce() -> (Money, Money)) -> io::Result<()> {
        let mut saved = self.saved.lock();
        let (committed, spent) = amounts();
        let stored = SpendingRecord {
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
impl BudgetStore for SpendingFile {
    async fn save(&self, budget: &Budget) -> io::Result<()> {
        let (spending, budget) = (self.clone(), budget.clone());
        let written = off_thread(move || spending.write(|| (budget.committed(), budget.spent()))).await;
        written.inspect_err(|error| drop(self.failure.set(error.to_string())))
    }
}
