//! Joins the results of shards.

use std::{
    collections::{BTreeSet, HashMap},
    fs, io,
    path::{Path, PathBuf},
};

use crate::{
    Error, Shard, Summary, TaskResult, Tasks, disk,
    fingerprint::Fingerprint,
    folder::{self, PATCHES, SPENDING, attempt_patch_name, is_run_folder, patch_name},
    spending,
    task::Task,
};

/// How deep to look for shards. A CI system puts each artifact in a folder of its own, which holds the shard's folder.
pub(crate) const SEARCH_DEPTH: usize = 2;

/// Every result of a task, with the folder that holds it.
type Found<'a> = Vec<(&'a Path, TaskResult)>;

/// Writes one `results.jsonl`, `junit.xml` and `patches` to `out`, from the shards in or below `folders`. This blocks.
///
/// A task that no shard has a result for is [missing](crate::Status::Missing). Of several results, the best counts.
pub fn merge(tasks: &Tasks, folders: &[PathBuf], out: &Path) -> Result<Summary, Error> {
    if is_run_folder(out) {
        return Err(Error::at_path(
            out,
            "a run without --shard, or one shard, keeps its results here; name another --out",
        ));
    }
    let mut shards = BTreeSet::new();
    for folder in folders {
        search(folder, SEARCH_DEPTH, &mut shards).map_err(|error| Error::at_path(folder, error))?;
    }
    let mut found = HashMap::<_, Found>::new();
    for shard in &shards {
        for result in folder::read_results(shard)? {
            found.entry(result.id.clone()).or_default().push((shard, result));
        }
    }
    let count = shards.iter().find_map(|path| Shard::of_folder_name(path.file_name()?.to_str()?)).map(|it| it.count);

    let lost_to_kills =
        shards.iter().map(|shard| spending::lost_to_kills(&shard.join(SPENDING))).sum::<Result<_, _>>()?;

    let mut write = || {
        fs::create_dir_all(out.join(PATCHES))?;
        folder::ignore_in_git(out);
        let take = |task: &Task| take_best(task, found.remove(&task.id).unwrap_or_default(), count, out);
        let summary =
            Summary { results: tasks.0.iter().map(take).collect::<io::Result<_>>()?, skipped: 0, lost_to_kills };
        folder::write_summary(out, &summary, &[]).map(|()| summary)
    };
    write().map_err(|error| Error::at_path(out, error))
}

pub(crate) fn search(folder: &Path, depth: usize, shards: &mut BTreeSet<PathBuf>) -> io::Result<()> {
    if is_run_folder(folder) {
        shards.insert(folder.canonicalize()?);
    } else if depth > 0 {
        for path in fs::read_dir(folder)?.flatten().map(|entry| entry.path()).filter(|path| path.is_dir()) {
            // A volume's `lost+found` cannot be read. If a shard cannot, its tasks are named as missing.
            let _ = search(&path, depth - 1, shards);
        }
    }
    Ok(())
}

/// Copies the patch of the best result to `out`.
fn take_best(task: &Task, found: Found, shard_count: Option<u32>, out: &Path) -> io::Result<TaskResult> {
    let why_missing = match (found.iter().any(|(_, result)| result.matches_task(task)), found.is_empty(), shard_count) {
        (true, ..) => "Its patch is not beside its result.".to_owned(),
        (false, false, _) => "The task has changed since its result.".to_owned(),
        (false, true, Some(count)) => format!("Shard {} has no result for it.", Shard::holding(&task.id, count)),
        (false, true, None) => "No shard has a result for it.".to_owned(),
    };
    // The path is made from the task's id, since a stored path could lead anywhere.
    let patch = patch_name(&task.id);
    let is_whole = |shard: &Path, result: &TaskResult| result.patch.is_none() || shard.join(&patch).is_file();
    let usable = found.into_iter().filter(|(shard, result)| result.matches_task(task) && is_whole(shard, result));
    disk::if_exists(fs::remove_file(out.join(&patch)))?;
    let Some((shard, mut result)) = usable.max_by_key(|(_, result)| result.status) else {
        return Ok(TaskResult::missing(task, Fingerprint::of(task), why_missing));
    };
    if result.patch.is_some() {
        fs::copy(shard.join(&patch), out.join(&patch))?;
        result.patch = Some(patch);
    }
    for (attempt, number) in result.attempts.iter_mut().zip(1..).filter(|(attempt, _)| attempt.patch.is_some()) {
        let name = attempt_patch_name(&task.id, number);
        attempt.patch = disk::if_exists(fs::copy(shard.join(&name), out.join(&name)))?.map(|_| name);
    }
    Ok(result)
}
