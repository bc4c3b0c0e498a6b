//! Sorts the tasks by their results from earlier runs.

use std::{
    collections::{BTreeMap, HashMap},
    io,
};

use crate::{
    TaskResult,
    fingerprint::{BatchInputs, Fingerprint},
    folder::OutputFolder,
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
    /// The ids of tasks whose stored fingerprint lacked some parts, each with its full fingerprint.
    completed: Vec<(String, Fingerprint)>,
}

impl Backlog {
    pub(crate) fn of(tasks: Vec<Task>, stored: Vec<TaskResult>, inputs: &BatchInputs, retry_failed: bool) -> Self {
        let mut stored: BTreeMap<_, _> = stored.into_iter().map(|result| (result.id.clone(), result)).collect();
        let mut backlog = Self::default();
        for task in tasks {
            let fingerprint = Fingerprint::with_inputs(&task, inputs);
            match stored.remove(&task.id) {
                Some(mut result) if result.fingerprint.matches(&fingerprint) => {
                    if result.fingerprint != fingerprint {
                        backlog.completed.push((task.id.clone(), fingerprint.clone()));
                        result.fingerprint = fingerprint;
                    }
                    if result.is_final(retry_failed) {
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

    /// Rewrites the folder so that it holds only the results that are still valid. This blocks.
    pub(crate) fn store(&self, folder: &OutputFolder) -> io::Result<()> {
        self.completed.iter().try_for_each(|(id, fingerprint)| folder.complete_fingerprint(id, fingerprint))?;
        self.superseded.iter().try_for_each(|result| folder.supersede(result))?;
        folder.reset_results(&[&self.finished[..], &self.others].concat())
    }
}
