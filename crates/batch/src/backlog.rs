//! Sorts the tasks by what earlier runs made of them.

use std::{
    collections::{BTreeMap, HashMap},
    io,
};

use crate::{
    TaskResult,
    fingerprint::{Conditions, Fingerprint},
    folder::Folder,
    task::Task,
};

#[derive(Default)]
pub(crate) struct Backlog {
    pub finished: Vec<TaskResult>,
    pub pending: Vec<Task>,
    /// The last results of pending tasks, by id.
    pub earlier: HashMap<String, TaskResult>,
    /// The results of tasks that the batch no longer has.
    pub others: Vec<TaskResult>,
    /// The results of tasks that have changed since.
    pub superseded: Vec<TaskResult>,
    /// The tasks whose stored fingerprint lacked some parts, with the whole one.
    completed: Vec<(String, Fingerprint)>,
}

impl Backlog {
    pub(crate) fn of(tasks: Vec<Task>, stored: Vec<TaskResult>, conditions: &Conditions, retry_failed: bool) -> Self {
        let mut stored: BTreeMap<_, _> = stored.into_iter().map(|result| (result.id.clone(), result)).collect();
        let mut backlog = Self::default();
        for task in tasks {
            let fingerprint = Fingerprint::under(&task, conditions);
            match stored.remove(&task.id) {
                Some(mut result) if result.fingerprint.matches(&fingerprint) => {
                    if result.fingerprint != fingerprint {
                        backlog.completed.push((task.id.clone(), fingerprint.clone()));
                        result.fingerprint = fingerprint;
                    }
                    if result.stands(retry_failed) {
                        backlog.finished.push(result);
                        continue;
                    }
                    backlog.earlier.insert(task.id.clone(), result);
                }
                outdated => backlog.superseded.extend(outdated.filter(|result| result.session_id.is_some())),
            }
            backlog.pending.push(task);
        }
        backlog.others.extend(stored.into_values());
        backlog
    }

    /// Leaves the folder with the results that stand, and no others. This blocks.
    pub(crate) fn store(&self, folder: &Folder) -> io::Result<()> {
        self.completed.iter().try_for_each(|(id, fingerprint)| folder.complete_fingerprint(id, fingerprint))?;
        self.superseded.iter().try_for_each(|result| folder.supersede(result))?;
        folder.begin_with(&[&self.finished[..], &self.others].concat())
    }
}
