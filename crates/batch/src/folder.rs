//! The output folder of one run or one shard.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use agent_core::{
    Id, Money,
    attempts::{MAX_ATTEMPTS, patch_of_attempt},
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{
    Error, Shard, Summary, TaskResult, disk,
    fingerprint::Fingerprint,
    junit,
    result::{FORMAT, decode},
    spending::SpendingFile,
};

pub(crate) const SPENDING: &str = "batch.json";
pub(crate) const RESULTS: &str = "results.jsonl";
const JUNIT: &str = "junit.xml";
pub(crate) const PATCHES: &str = "patches";
pub(crate) const SESSIONS: &str = "sessions";
const STARTED: &str = "started";
const SUPERSEDED: &str = "superseded";
const WORKTREES: &str = "worktrees";
const LOCK: &str = "lock";
const GIT_IGNORE: &str = ".gitignore";
const CONTENTS: [&str; 10] =
    [SPENDING, RESULTS, JUNIT, PATCHES, SESSIONS, STARTED, SUPERSEDED, WORKTREES, LOCK, GIT_IGNORE];

/// An output folder, locked by this run.
pub(crate) struct OutputFolder {
    pub path: PathBuf,
    pub spending: SpendingFile,
    /// What earlier runs spent.
    pub spent: Money,
    /// Held while `results.jsonl` is written. The value says whether a write failed, which may have left half a line.
    is_torn: Mutex<bool>,
    _lock: agent_core::FileLock,
}

/// What a task's first run recorded in `started/`, for later runs to resume from.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct TaskStart {
    format: u32,
    pub fingerprint: Fingerprint,
    pub session_id: Id,
    pub base_commit: Option<String>,
}

impl TaskStart {
    pub(crate) fn new(fingerprint: Fingerprint, base_commit: Option<String>) -> Self {
        Self { format: FORMAT, fingerprint, session_id: Id::random(), base_commit }
    }
}

impl OutputFolder {
    /// Makes or opens the folder, or this shard's within it, and gives the results that it holds.
    pub(crate) fn open(out: &Path, shard: Option<Shard>) -> Result<(Self, Vec<TaskResult>), Error> {
        check_shard_count(out, shard)?;
        let path = shard.map_or_else(|| out.to_owned(), |shard| out.join(shard.folder_name()));
        let path =
            fs::create_dir_all(&path).and_then(|()| path.canonicalize()).map_err(|e| Error::at_path(&path, e))?;
        let unusable = |error| Error::at_path(&path, error);
        let is_taken = |name: &&str| path.join(name).exists();
        let taken = [RESULTS, JUNIT, PATCHES, SESSIONS, STARTED, WORKTREES].into_iter().find(is_taken);
        if let Some(name) = taken.filter(|_| !is_run_folder(&path)) {
            return Err(Error::at_path(&path, format!("it holds `{name}` but no {SPENDING}; name another --out")));
        }
        let lock = File::create(path.join(LOCK)).map_err(unusable)?;
        let lock = agent_core::FileLock::try_new(lock).map_err(unusable)?.ok_or_else(|| Error::Busy(path.clone()))?;
        ignore_in_git(&path);
        let results = read_results(&path)?;
        // A run with no budget does not update the spending file, but its results hold their costs.
        let superseded = read_results(&path.join(SUPERSEDED)).unwrap_or_default();
        let known_cost =
            results.iter().chain(&superseded).filter_map(|result| Money::from_dollars(result.total_cost_usd?)).sum();
        let (spending, spent) = SpendingFile::open(path.join(SPENDING), known_cost)?;
        for name in [PATCHES, STARTED] {
            fs::create_dir_all(path.join(name)).map_err(unusable)?;
        }
        Ok((Self { path, spending, spent, is_torn: Mutex::default(), _lock: lock }, results))
    }

    /// Replaces the stored results by these, so that no task ever has two.
    pub(crate) fn reset_results(&self, results: &[TaskResult]) -> io::Result<()> {
        disk::if_exists(fs::remove_file(self.path.join(JUNIT)))?;
        disk::replace(&self.path.join(RESULTS), results.iter().map(TaskResult::to_line).collect::<String>())
    }

    pub(crate) fn add(&self, line: &str) -> io::Result<()> {
        let (path, mut is_torn) = (self.path.join(RESULTS), self.is_torn.lock());
        let append = || {
            if *is_torn {
                return Err(io::Error::other("an earlier write failed"));
            }
            let mut file = File::options().append(true).open(&path)?;
            file.write_all(line.as_bytes()).and_then(|()| file.sync_data())
        };
        let appended = append().map_err(disk::with_path(&path));
        *is_torn = appended.is_err();
        appended
    }

    pub(crate) fn start_of(&self, id: &str) -> io::Result<Option<TaskStart>> {
        let path = self.start_file(id);
        let read = || disk::if_exists(fs::read(&path))?.map(|json| decode(&json).map_err(io::Error::other)).transpose();
        read().map_err(disk::with_path(&path))
    }

    pub(crate) fn set_start(&self, id: &str, start: &TaskStart) -> io::Result<()> {
        disk::replace(&self.start_file(id), serde_json::to_string(start)? + "\n")
    }

    /// Stores the full form of the task's fingerprint, so that a later change of options is noticed.
    pub(crate) fn complete_fingerprint(&self, id: &str, fingerprint: &Fingerprint) -> io::Result<()> {
        match self.start_of(id)?.filter(|start| start.fingerprint.matches(fingerprint)) {
            Some(start) => self.set_start(id, &TaskStart { fingerprint: fingerprint.clone(), ..start }),
            None => Ok(()),
        }
    }

    /// Moves the patch and the working tree of a task that starts over to `superseded`.
    pub(crate) fn supersede_work(&self, id: &str) -> io::Result<()> {
        let session = self.start_of(id)?.map_or_else(Id::random, |start| start.session_id);
        let mut name = format!("{id}-{session}");
        let (patch, tree) = (self.path.join(patch_name(id)), self.path.join(worktree_name(id)));
        if [&name, &format!("{name}.patch")].iter().any(|name| self.path.join(SUPERSEDED).join(name).exists()) {
            name = format!("{name}-{}", Id::random());
        }
        let kept = |number| (patch_of_attempt(&patch, number), patch_of_attempt(format!("{name}.patch"), number));
        let moves = [(patch.clone(), format!("{name}.patch").into()), (tree, PathBuf::from(&name))];
        for (path, name) in moves.into_iter().chain((1..=MAX_ATTEMPTS).map(kept)) {
            if path.exists() {
                fs::rename(&path, self.superseded()?.join(name)).map_err(disk::with_path(&path))?;
            }
        }
        Ok(())
    }

    /// Moves an outdated result to `superseded`, with its patch and its working tree.
    pub(crate) fn supersede(&self, result: &TaskResult) -> io::Result<()> {
        let mut file = File::options().create(true).append(true).open(self.superseded()?.join(RESULTS))?;
        file.write_all(result.to_line().as_bytes())?;
        self.supersede_work(&result.id)
    }

    fn superseded(&self) -> io::Result<PathBuf> {
        let folder = self.path.join(SUPERSEDED);
        fs::create_dir_all(&folder).map(|()| folder)
    }

    fn start_file(&self, id: &str) -> PathBuf {
        self.path.join(STARTED).join(format!("{id}.json"))
    }

    pub(crate) fn sessions(&self) -> PathBuf {
        self.path.join(SESSIONS)
    }
}

pub(crate) fn patch_name(id: &str) -> String {
    format!("{PATCHES}/{id}.patch")
}

pub(crate) fn attempt_patch_name(id: &str, number: usize) -> String {
    patch_of_attempt(patch_name(id), number).display().to_string()
}

pub(crate) fn worktree_name(id: &str) -> String {
    format!("{WORKTREES}/{id}")
}

/// Keeps `git clean` and `git stash -u` away from the folder. One that holds other files is the user's, and so is its
/// `.gitignore`.
pub(crate) fn ignore_in_git(folder: &Path) {
    let is_ours = |name: &str| CONTENTS.contains(&name) || Shard::of_folder_name(name).is_some();
    let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
    if entries.all(|entry| is_ours(&entry.file_name().to_string_lossy())) {
        // With `*`, tools that read the ignore files above them would find nothing in a working tree.
        let patterns = CONTENTS.map(|name| format!("/{name}\n")).concat();
        // The batch can run without it.
        let _ = File::create_new(folder.join(GIT_IGNORE)).and_then(|mut file| file.write_all(patterns.as_bytes()));
    }
}

/// Whether a run, and not only a merge, has written this folder.
pub(crate) fn is_run_folder(folder: &Path) -> bool {
    folder.join(SPENDING).exists()
}

/// Fails if the folder was used with another number of shards. Finished tasks would run again, on a new budget.
fn check_shard_count(out: &Path, shard: Option<Shard>) -> Result<(), Error> {
    let names = fs::read_dir(out).into_iter().flatten().flatten().map(|entry| entry.file_name());
    let shards = names.filter_map(|name| Shard::of_folder_name(name.to_str()?)).map(Some);
    let count = |shard: Option<Shard>| shard.map(|shard| shard.count);
    match shards.chain(is_run_folder(out).then_some(None)).map(count).find(|found| *found != count(shard)) {
        None => Ok(()),
        Some(found) => {
            let split = found.map_or("without --shard".to_owned(), |count| format!("with --shard I/{count}"));
            Err(Error::at_path(out, format!("it holds a batch that ran {split}; do the same, or name another --out")))
        }
    }
}

/// Reads `results.jsonl`, and skips a last line that a crash cut short.
pub(crate) fn read_results(folder: &Path) -> Result<Vec<TaskResult>, Error> {
    let path = folder.join(RESULTS);
    let bytes = disk::if_exists(fs::read(&path)).map_err(|error| Error::at_path(&path, error))?.unwrap_or_default();
    let is_torn =
        |line: &[u8]| !line.ends_with(b"\n") && serde_json::from_slice::<serde::de::IgnoredAny>(line).is_err();
    let lines = (1..).zip(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).split_inclusive(|b| *b == b'\n'));
    lines
        .filter(|(_, line)| !line.trim_ascii().is_empty() && !is_torn(line))
        .map(|(number, line)| decode(line).map_err(|why| Error::at_path(&path, format!("line {number}: {why}"))))
        .collect()
}

/// Writes the results and their JUnit file. `others` are of tasks that the batch no longer has.
pub(crate) fn write_summary(folder: &Path, summary: &Summary, others: &[TaskResult]) -> io::Result<()> {
    let lines: String = summary.results.iter().chain(others).map(TaskResult::to_line).collect();
    disk::replace(&folder.join(RESULTS), lines)?;
    disk::replace(&folder.join(JUNIT), junit::render(summary))
}
