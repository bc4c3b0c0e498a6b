//! A working tree, its tracker and a final check, for conversations that take attempts.
//!
//! A file is a number. The tracker knows only what its own process saw and what the journal holds, as the real one does.

use std::{
    collections::BTreeSet,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard},
};

use agent_core::{
    CheckOutcome, Entry, Money, PartError, Scope, StateChange, StopCheck, WorkState, async_trait,
    attempts::{AttemptChange, Attempts},
    turn::{ChangeTracker, NextWriter, TreeChange},
};
use serde_json::{Value, json};

use crate::{
    setup::{FALLBACK, MODEL},
    world::{World, WorldState},
};

pub(crate) const COUNT: u32 = 3;

/// The last model costs as much as the other two together, so they must leave it half of the budget.
pub(crate) fn ladder() -> Attempts {
    format!("{MODEL},{MODEL},{FALLBACK}").parse().expect("a ladder")
}

/// What the journal says of the attempts.
#[derive(Default)]
pub(crate) struct AttemptLog {
    /// Counts the attempts of all turns.
    serial: u32,
    number: usize,
    has_failed: bool,
    succeeded: BTreeSet<u32>,
    cost: Money,
    /// The session's cost when an attempt last failed and another was to follow.
    pub cost_at_failure: Option<Money>,
}

impl AttemptLog {
    /// Returns whether the entry starts the conversation anew.
    pub(crate) fn write(&mut self, entry: &Entry) -> bool {
        match entry {
            Entry::Cost(cost) => self.cost = cost.total().expect("known prices"),
            Entry::TurnEnd(end) if end.reason == "completed" => {
                self.succeeded.insert(self.serial);
                self.number = 0;
            }
            Entry::State(changes) => match changes.first() {
                Some(StateChange::Attempt(AttemptChange::Failed(_))) => {
                    (self.has_failed, self.cost_at_failure) = (true, Some(self.cost));
                }
                Some(StateChange::Attempt(AttemptChange::Started(start))) => {
                    let is_next = start.number != self.number;
                    let may_follow = start.number == self.number + 1 && (self.has_failed || self.number == 0);
                    assert!(!is_next || may_follow, "attempt {} began after {}", start.number, self.number);
                    (self.serial, self.number, self.has_failed) =
                        (self.serial + u32::from(is_next), start.number, false);
                    return is_next && start.number > 1;
                }
                _ => {}
            },
            _ => {}
        }
        false
    }
}

#[derive(Default)]
pub(crate) struct Tree {
    /// The attempt that wrote each file.
    writers: Vec<u32>,
    files: BTreeSet<usize>,
    /// The files that are in the patch of a failed attempt.
    kept: BTreeSet<usize>,
    /// Whether taking back was cut short, and no turn has begun since.
    is_torn: bool,
}

impl WorldState {
    pub(crate) fn write_file(&mut self) {
        if self.setup.has_attempts {
            assert!(!self.tree.is_torn && !self.disk.attempts.has_failed, "work began between two attempts");
            self.tree.files.insert(self.tree.writers.len());
            self.tree.writers.push(self.disk.attempts.serial);
            self.check_tree();
        }
    }

    /// The tree holds the work of earlier successes, and all of one attempt's. Between attempts it may hold none.
    pub(crate) fn check_tree(&self) {
        let (tree, log) = (&self.tree, &self.disk.attempts);
        let with = |current: Option<u32>| {
            let stays =
                |file: &usize| log.succeeded.contains(&tree.writers[*file]) || current == Some(tree.writers[*file]);
            (0..tree.writers.len()).filter(stays).eq(tree.files.iter().copied())
        };
        assert!(tree.is_torn || with(Some(log.serial)) || (log.has_failed && with(None)), "the tree is a mixture");
    }
}

pub(crate) struct Tracker {
    world: World,
    /// Each record holds all files and the mark. `None` until a turn has begun.
    records: Mutex<Option<Vec<Arc<Value>>>>,
}

impl Tracker {
    pub(crate) fn new(world: &World) -> Arc<Self> {
        Arc::new(Self { world: world.clone(), records: Mutex::default() })
    }

    fn lock(&self) -> MutexGuard<'_, Option<Vec<Arc<Value>>>> {
        self.records.try_lock().expect("a world has one thread")
    }

    fn recorded(&self, key: &str) -> BTreeSet<usize> {
        let last = self.lock().as_ref().and_then(|records| records.last().cloned());
        last.map(|record| serde_json::from_value(record[key].clone()).expect("a list")).unwrap_or_default()
    }

    fn record(&self, mark: BTreeSet<usize>) {
        let state = self.world.state();
        let record = json!({"files": state.tree.files, "mark": mark});
        if let Some(records) = self.lock().as_mut().filter(|_| !state.tree.is_torn) {
            records.extend((records.last().map(|last| &**last) != Some(&record)).then(|| Arc::new(record)));
        }
    }
}

#[async_trait]
impl ChangeTracker for Tracker {
    async fn begin(&self, earlier: &WorkState, _: &Scope) -> Result<Option<String>, PartError> {
        self.lock().get_or_insert_with(|| earlier.work.clone());
        let (restored, mut state) = (self.recorded("files"), self.world.state());
        state.tree.files.extend(restored);
        if std::mem::take(&mut state.tree.is_torn) {
            state.count("attempts: resumed while taking back");
        }
        Ok(None)
    }

    async fn checkpoint(&self, _: NextWriter, _: &Scope) {
        self.record(self.recorded("mark"));
    }

    async fn files(&self, _: &Scope) -> Result<Vec<PathBuf>, PartError> {
        Ok(Vec::new())
    }

    fn records(&self, held: usize) -> Vec<Arc<Value>> {
        self.lock().iter().flatten().skip(held).cloned().collect()
    }

    async fn change(&self, _: bool, _: &Scope) -> Result<Option<TreeChange>, PartError> {
        Ok(None)
    }

    async fn begin_attempt(&self, is_new: bool, _: &Scope) -> Result<(), PartError> {
        let mark = if is_new { self.world.state().tree.files.clone() } else { self.recorded("mark") };
        self.record(mark);
        self.world.step().await;
        Ok(())
    }

    async fn keep_attempt(&self, _: usize, _: &Scope) -> Result<Option<PathBuf>, PartError> {
        self.world.step().await;
        let mut state = self.world.state();
        if state.percent(3) {
            return Err(PartError::new("simulated"));
        }
        let Tree { files, kept, .. } = &mut state.tree;
        kept.extend(files.iter());
        Ok(Some("/saved/attempt.patch".into()))
    }

    async fn take_back(&self, _: &Scope) -> Result<(), PartError> {
        let mark = self.recorded("mark");
        self.record(mark.clone());
        let made: Vec<_> = self.world.state().tree.files.difference(&mark).copied().collect();
        if !made.is_empty() && self.world.state().percent(5) {
            self.world.state().count("attempts: not taken back");
            return Err(PartError::new("simulated"));
        }
        for file in made {
            {
                let mut state = self.world.state();
                assert!(state.disk.attempts.has_failed, "a change is taken back before its failure is on record");
                assert!(state.tree.kept.contains(&file), "a change is taken back that is in no patch");
                state.tree.files.remove(&file);
                state.tree.is_torn = true;
            }
            self.world.step().await;
        }
        self.world.state().tree.is_torn = false;
        self.world.state().count("attempts: taken back");
        self.record(mark);
        Ok(())
    }
}

#[async_trait]
impl StopCheck for Tracker {
    async fn check(&self, _: &Scope) -> CheckOutcome {
        self.world.step().await;
        let mut state = self.world.state();
        state.check_tree();
        if state.percent(50) { CheckOutcome::Fail("simulated".to_owned()) } else { CheckOutcome::Pass }
    }
}
