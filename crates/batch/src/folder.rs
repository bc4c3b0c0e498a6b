//! The output folder of one run or one shard.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Write},
    path::{Path, PathBuf},
};

use agent_core::{Id, Money};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{
    Error, Shard, Summary, TaskResult,
    account::Account,
    disk,
    fingerprint::Fingerprint,
    junit,
    result::{FORMAT, decode},
};

pub(crate) const ACCOUNT: &str = "batch.json";
const RESULTS: &str = "results.jsonl";
const JUNIT: &str = "junit.xml";
pub(crate) const PATCHES: &str = "patches";
const SESSIONS: &str = "sessions";
const STARTED: &str = "started";
const SUPERSEDED: &str = "superseded";
const WORKTREES: &str = "worktrees";
const LOCK: &str = "lock";
const GIT_IGNORE: &str = ".gitignore";
const CONTENTS: [&str; 10] =
    [ACCOUNT, RESULTS, JUNIT, PATCHES, SESSIONS, STARTED, SUPERSEDED, WORKTREES, LOCK, GIT_IGNORE];

/// An output folder that this run alone is using.
pub(crate) struct Folder {
    pub path: PathBuf,
    pub account: Account,
    /// What earlier runs spent.
    pub spent: Money,
    /// Held while `results.jsonl` is written. It tells whether a write failed, and may have left half a line.
    is_torn: Mutex<bool>,
    _lock: File,
}

/// What a task's first attempt settled, and every later one goes on from.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Start {
    format: u32,
    pub fingerprint: Fingerprint,
    pub session_id: Id,
    pub base_commit: Option<String>,
}

impl Start {
    pub(crate) fn new(fingerprint: Fingerprint, base_commit: Option<String>) -> Self {
        Self { format: FORMAT, fingerprint, session_id: Id::random(), base_commit }
    }
}

impl Folder {
    /// Makes or opens the folder, or this shard's within it, and gives the results that it holds.
    pub(crate) fn open(out: &Path, shard: Option<Shard>) -> Result<(Self, Vec<TaskResult>), Error> {
        check_split(out, shard)?;
        let path = shard.map_or_else(|| out.to_owned(), |shard| out.join(shard.folder_name()));
        let path = fs::create_dir_all(&path).and_then(|()| path.canonicalize()).map_err(|e| Error::about(&path, e))?;
        let unusable = |error| Error::about(&path, error);
        let is_taken = |name: &&str| path.join(name).exists();
        let taken = [RESULTS, JUNIT, PATCHES, SESSIONS, STARTED, WORKTREES].into_iter().find(is_taken);
        if let Some(name) = taken.filter(|_| !is_a_runs(&path)) {
            return Err(Error::about(&path, format!("it holds `{name}` but no {ACCOUNT}; name another --out")));
        }
        let lock = File::create(path.join(LOCK)).map_err(unusable)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::Busy(path.clone()),
            TryLockError::Error(error) => unusable(error),
        })?;
        ignore_in_git(&path);
        let results = read_results(&path)?;
        // A run with no budget keeps no account, but its results tell.
        let known_cost = results.iter().filter_map(|result| Money::from_dollars(result.total_cost_usd?)).sum();
        let (account, spent) = Account::open(path.join(ACCOUNT), known_cost)?;
        for name in [PATCHES, STARTED] {
            fs::create_dir_all(path.join(name)).map_err(unusable)?;
        }
        Ok((Self { path, account, spent, is_torn: Mutex::default(), _lock: lock }, results))
    }

    /// Keeps these results alone, so that no task ever has two.
    pub(crate) fn begin_with(&self, results: &[TaskResult]) -> io::Result<()> {
        disk::if_there(fs::remove_file(self.path.join(JUNIT)))?;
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
        let appended = append().map_err(disk::at(&path));
        *is_torn = appended.is_err();
        appended
    }

    pub(crate) fn start_of(&self, id: &str) -> io::Result<Option<Start>> {
        let path = self.start_file(id);
        let read = || disk::if_there(fs::read(&path))?.map(|json| decode(&json).map_err(io::Error::other)).transpose();
        read().map_err(disk::at(&path))
    }

    pub(crate) fn set_start(&self, id: &str, start: &Start) -> io::Result<()> {
        disk::replace(&self.start_file(id), serde_json::to_string(start)? + "\n")
    }

    /// Gives the task's start this fuller form of its fingerprint, so that a later change of options shows.
    pub(crate) fn complete_fingerprint(&self, id: &str, fingerprint: &Fingerprint) -> io::Result<()> {
        match self.start_of(id)?.filter(|start| start.fingerprint.matches(fingerprint)) {
            Some(start) => self.set_start(id, &Start { fingerprint: fingerprint.clone(), ..start }),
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
        for (path, name) in [(patch, format!("{name}.patch")), (tree, name)] {
            if path.exists() {
                fs::rename(&path, self.superseded()?.join(name)).map_err(disk::at(&path))?;
            }
        }
        Ok(())
    }

    /// Keeps a result that no longer answers its task, with its work.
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
pub(crate) fn is_a_runs(folder: &Path) -> bool {
    folder.join(ACCOUNT).exists()
}

/// Split otherwise, finished tasks would run again and the budget would start over.
fn check_split(out: &Path, shard: Option<Shard>) -> Result<(), Error> {
    let names = fs::read_dir(out).into_iter().flatten().flatten().map(|entry| entry.file_name());
    let shards = names.filter_map(|name| Shard::of_folder_name(name.to_str()?)).map(Some);
    let count = |shard: Option<Shard>| shard.map(|shard| shard.count);
    match shards.chain(is_a_runs(out).then_some(None)).map(count).find(|found| *found != count(shard)) {
        None => Ok(()),
        Some(found) => {
            let split = found.map_or("without --shard".to_owned(), |count| format!("with --shard I/{count}"));
            Err(Error::about(out, format!("it holds a batch that ran {split}; do the same, or name another --out")))
        }
    }
}

/// A last line that a crash cut short is no result.
pub(crate) fn read_results(folder: &Path) -> Result<Vec<TaskResult>, Error> {
    let path = folder.join(RESULTS);
    let bytes = disk::if_there(fs::read(&path)).map_err(|error| Error::about(&path, error))?.unwrap_or_default();
    let is_torn =
        |line: &[u8]| !line.ends_with(b"\n") && serde_json::from_slice::<serde::de::IgnoredAny>(line).is_err();
    let lines = (1..).zip(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).split_inclusive(|b| *b == b'\n'));
    lines
        .filter(|(_, line)| !line.trim_ascii().is_empty() && !is_torn(line))
        .map(|(number, line)| decode(line).map_err(|why| Error::about(&path, format!("line {number}: {why}"))))
        .collect()
}

/// Writes the results and their JUnit file. `others` are of tasks that the batch no longer has.
pub(crate) fn write_summary(folder: &Path, summary: &Summary, others: &[TaskResult]) -> io::Result<()> {
    let lines: String = summary.results.iter().chain(others).map(TaskResult::to_line).collect();
    disk::replace(&folder.join(RESULTS), lines)?;
    disk::replace(&folder.join(JUNIT), junit::render(summary))
}
