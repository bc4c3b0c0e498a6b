//! Batches compared task by task.

mod output;
mod statistics;

use std::collections::{BTreeMap, BTreeSet};

pub(crate) use statistics::Estimate;
use statistics::{MIN_TASKS, mean, paired, proportion, ratio_terms};

use crate::{BatchReport, TaskRun};

/// Batches of the same tasks, each compared with the first. Only tasks that have a verdict in all of them count.
#[derive(Clone, Debug)]
pub struct Comparison {
    pub(crate) batches: Vec<Compared>,
    /// The ids of the tasks that count.
    pub(crate) tasks: Vec<String>,
    /// How many tasks lack a verdict in some batch.
    pub(crate) left_out: usize,
    /// How many of those that count have another prompt, folder or check in some batch.
    pub(crate) redefined: usize,
}

/// One batch, with a value for each task that counts: the mean of its repeats.
#[derive(Clone, Debug)]
pub(crate) struct Compared {
    pub folder: String,
    pub models: BTreeSet<String>,
    pub runs: usize,
    pub solved: Vec<f64>,
    /// `None` if a price is unknown.
    dollars: Option<Vec<f64>>,
    seconds: Vec<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Measure {
    SolveRate,
    CostPerSolved,
    Time,
}

/// A batch's measure less the first batch's.
pub(crate) struct Difference {
    pub estimate: Estimate,
    pub is_within_noise: bool,
}

impl Comparison {
    /// Compares each later batch with the first. `None` if no task has a verdict in all of them.
    pub fn of(batches: &[BatchReport]) -> Option<Self> {
        let judged: Vec<_> = batches.iter().map(judged_runs).collect();
        let all: BTreeSet<_> = batches.iter().flat_map(|batch| &batch.tasks).map(|run| &*run.task).collect();
        let tasks: Vec<_> =
            all.iter().copied().filter(|task| judged.iter().all(|runs| runs.contains_key(task))).collect();
        let is_redefined =
            |task: &&&str| judged.iter().any(|runs| runs[*task][0].definition != judged[0][*task][0].definition);
        let compared = batches.iter().zip(&judged).map(|(batch, runs)| {
            Compared::new(&batch.folder, &tasks.iter().map(|task| &runs[task][..]).collect::<Vec<_>>())
        });
        (!tasks.is_empty()).then(|| Self {
            batches: compared.collect(),
            left_out: all.len() - tasks.len(),
            redefined: tasks.iter().filter(is_redefined).count(),
            tasks: tasks.iter().map(|task| (*task).to_owned()).collect(),
        })
    }

    /// `None` if either batch has no value for the measure.
    pub(crate) fn difference(&self, batch: &Compared, measure: Measure) -> Option<Difference> {
        let first = &self.batches[0];
        let (mut estimate, mut is_clear) = paired(&first.terms(measure)?, &batch.terms(measure)?);
        let solved_few = |batch: &Compared| batch.solved.iter().filter(|rate| **rate > 0.0).count() < MIN_TASKS;
        match measure {
            Measure::SolveRate => {
                estimate.interval = estimate.interval.map(|ends| ends.map(|end| end.clamp(-1.0, 1.0)))
            }
            // The delta method does not hold for a ratio whose denominator may well be zero.
            Measure::CostPerSolved if solved_few(first) || solved_few(batch) => {
                (estimate.interval, is_clear) = (None, false)
            }
            Measure::CostPerSolved | Measure::Time => {}
        }
        Some(Difference { estimate, is_within_noise: !is_clear })
    }
}

fn judged_runs(batch: &BatchReport) -> BTreeMap<&str, Vec<&TaskRun>> {
    let mut by_task = BTreeMap::<_, Vec<_>>::new();
    for run in batch.tasks.iter().filter(|run| run.is_solved.is_some()) {
        by_task.entry(&*run.task).or_default().push(run);
    }
    by_task
}

impl Compared {
    fn new(folder: &str, tasks: &[&[&TaskRun]]) -> Self {
        let means = |value: fn(&TaskRun) -> Option<f64>| {
            let of_task =
                |runs: &&[&TaskRun]| Some(mean(&runs.iter().map(|run| value(run)).collect::<Option<Vec<_>>>()?));
            tasks.iter().map(of_task).collect::<Option<Vec<_>>>()
        };
        Self {
            folder: folder.to_owned(),
            models: tasks.iter().copied().flatten().filter_map(|run| run.model.clone()).collect(),
            runs: tasks.iter().map(|runs| runs.len()).sum(),
            solved: means(|run| Some(f64::from(run.is_solved == Some(true)))).unwrap_or_default(),
            dollars: means(|run| Some(run.cost?.dollars())),
            seconds: means(|run| Some(run.duration.as_secs_f64())).unwrap_or_default(),
        }
    }

    /// A value for each task, whose mean is the measure.
    fn terms(&self, measure: Measure) -> Option<Vec<f64>> {
        match measure {
            Measure::SolveRate => Some(self.solved.clone()),
            Measure::CostPerSolved => ratio_terms(self.dollars.as_ref()?, &self.solved),
            Measure::Time => Some(self.seconds.clone()),
        }
    }

    /// `None` for the cost, if a price is unknown or nothing was solved.
    pub(crate) fn estimate(&self, measure: Measure) -> Option<Estimate> {
        match measure {
            Measure::SolveRate => Some(proportion(&self.solved)),
            _ => Some(Estimate { value: mean(&self.terms(measure)?), interval: None }),
        }
    }
}
