//! Reads an output folder for a report or a comparison.

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
    time::Duration,
};

use agent_core::Money;
use agent_report::{BatchReport, TaskRun};

use crate::{
    Error, Status, TaskResult,
    folder::{RESULTS, SESSIONS, attempt_patch_name, patch_name, read_results},
    merge::{SEARCH_DEPTH, search},
    tasks::REPEAT_MARK,
};

/// A report on the results in an output folder, or else on those of the shards below it. The batch may still be
/// running. This blocks.
pub fn report(folder: &Path) -> Result<BatchReport, Error> {
    let (mut runs, mut places) = (Vec::<(Status, TaskRun)>::new(), HashMap::new());
    for part in parts_of(folder).map_err(|error| Error::at_path(folder, error))? {
        for result in read_results(&part)? {
            let place = *places.entry(result.id.clone()).or_insert(runs.len());
            let run = (result.status, task_run(result, &part));
            // As in a merge, the best of several results counts.
            match runs.get_mut(place) {
                Some(earlier) if earlier.0 < run.0 => *earlier = run,
                Some(_) => {}
                None => runs.push(run),
            }
        }
    }
    if runs.is_empty() {
        return Err(Error::at_path(folder, "it holds no results of a batch"));
    }
    Ok(BatchReport::new(folder.display().to_string(), runs.into_iter().map(|(_, run)| run).collect()))
}

/// The folders that hold results, with paths that start as `folder` does.
fn parts_of(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    if folder.join(RESULTS).exists() {
        return Ok(vec![folder.to_owned()]);
    }
    let (mut shards, real) = (BTreeSet::new(), folder.canonicalize()?);
    search(folder, SEARCH_DEPTH, &mut shards)?;
    Ok(shards.iter().map(|shard| folder.join(shard.strip_prefix(&real).unwrap_or(shard))).collect())
}

fn task_run(result: TaskResult, folder: &Path) -> TaskRun {
    let dollars = |cost: Option<f64>| Money::from_dollars(cost?);
    let kept =
        (1..=result.attempts.len()).map(|n| (format!("Patch of attempt {n}"), attempt_patch_name(&result.id, n)));
    let session = result.session_id.map(|id| ("Session".to_owned(), format!("{SESSIONS}/{id}.jsonl")));
    let files = [("Patch".to_owned(), patch_name(&result.id))].into_iter().chain(kept).chain(session);
    let files = files.map(|(label, name)| (label, folder.join(name))).filter(|(_, path)| path.is_file());

    let mut run = TaskRun::default();
    run.files = files.map(|(label, path)| (label, path.display().to_string())).collect();
    run.task = result.id.split(REPEAT_MARK).next().unwrap_or_default().to_owned();
    run.definition = result.fingerprint.of_question().to_owned();
    run.is_solved = result.is_final(false).then_some(result.status == Status::Succeeded);
    (run.cost, run.duration) = (dollars(result.total_cost_usd), Duration::from_millis(result.duration_ms));
    run.attempts = result.attempts.into_iter().map(|it| (it.model, it.terminal_reason, dollars(it.cost_usd))).collect();
    (run.id, run.reason, run.error, run.answer) = (result.id, result.terminal_reason, result.error, result.result);
    (run.model, run.tokens, run.files_changed) = (result.model, result.tokens, result.files_changed);
    run
}
