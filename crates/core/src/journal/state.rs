use std::{
    collections::{BTreeMap, BTreeSet},
    fs::Metadata,
    hash::Hasher,
    path::{Path, PathBuf},
    sync::Arc,
    time::UNIX_EPOCH,
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::attempts::{AttemptChange, AttemptState};

/// A conversation's state apart from its messages. It is the sum of the [`StateChange`]s in the journal.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct WorkState {
    /// The folder in which the conversation runs.
    pub root: Option<PathBuf>,
    /// The shell's working folder, once it has left the root.
    pub cwd: Option<PathBuf>,
    /// Each file that the model has read or written, with its stamp at that time.
    pub files_read: BTreeMap<PathBuf, FileStamp>,
    /// The files that the file tools have changed.
    pub files_changed: BTreeSet<PathBuf>,
    /// The lines that the file tools added.
    pub lines_added: u64,
    /// The lines that the file tools removed.
    pub lines_removed: u64,
    /// The task list.
    pub todos: Vec<Todo>,
    /// The background commands and subagents that the model believes to be running: a description for each id.
    pub background_tasks: BTreeMap<String, String>,
    /// The keys of what the model is told only once, such as instruction files, memories and skills.
    pub announced: BTreeSet<String>,
    /// The git id of the starting tree. Only sessions of version 0.1 have it.
    pub baseline: Option<String>,
    /// What a [`ChangeTracker`](crate::turn::ChangeTracker) has recorded, in order.
    pub work: Vec<Arc<Value>>,
    /// The id of the tool call whose permission prompt is open.
    pub awaiting_approval: Option<String>,
    /// The attempts at the current task.
    pub attempts: AttemptState,
}

/// A file's size, time and hash, which show whether it has changed since.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileStamp {
    /// The file's length in bytes.
    pub size: u64,
    /// When the file last changed, in nanoseconds since 1970.
    pub modified: u64,
    /// A hash of the file's bytes that is the same on every machine; `None` for a file too large to hash.
    pub hash: Option<u64>,
}

impl FileStamp {
    /// The stamp of a file with this metadata and, if they were read, these bytes.
    pub fn new(metadata: &Metadata, content: Option<&[u8]>) -> Self {
        let age = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Self { size: metadata.len(), modified: age.map_or(0, |age| age.as_nanos() as u64), hash: content.map(fnv1a) }
    }
}

/// Stamps are stored in sessions, so the algorithm can never change.
fn fnv1a(bytes: &[u8]) -> u64 {
    let mut hasher = fnv::FnvHasher::default();
    hasher.write(bytes);
    hasher.finish()
}

/// One item of the task list.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Todo {
    /// What is to be done.
    pub content: String,
    /// The item's progress.
    pub status: TodoStatus,
}

impl Todo {
    /// An item with this status.
    pub fn new(content: impl Into<String>, status: TodoStatus) -> Self {
        Self { content: content.into(), status }
    }
}

/// The progress of a [`Todo`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum TodoStatus {
    Pending,
    InProgress,
    Completed,
}

/// One change to the [`WorkState`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StateChange {
    /// The conversation runs in this folder from now on. Recorded paths under the former folder move with it.
    Root(PathBuf),
    /// The shell moved to this folder.
    Cwd(PathBuf),
    /// The model has seen this file as it now is.
    FileRead(PathBuf, FileStamp),
    /// The model's view of this file is out of date, so it must read the file again.
    FileForgotten(PathBuf),
    /// A file tool changed this file.
    FileChanged {
        /// The file that changed.
        path: PathBuf,
        /// Lines added.
        added: u64,
        /// Lines removed.
        removed: u64,
    },
    /// The task list was replaced by this one.
    Todos(Vec<Todo>),
    /// The model has been told that a background command or subagent is running.
    TaskStarted {
        /// The task's id.
        id: String,
        /// What the task does.
        description: String,
    },
    /// The model has been told that the background task with this id has ended.
    TaskEnded(String),
    /// The model has been given the one-time attachment with this key.
    #[serde(rename = "told")]
    Announced(String),
    /// Changes were measured from this git tree. Only sessions of version 0.1 have it.
    Baseline(String),
    /// A record of a [`ChangeTracker`](crate::turn::ChangeTracker), in the tracker's own format.
    Work(Arc<Value>),
    /// A permission prompt has opened for the tool call with this id, or, with `None`, has closed.
    #[serde(rename = "asking")]
    AwaitingApproval(Option<String>),
    /// An attempt has begun or failed.
    Attempt(AttemptChange),
}

impl WorkState {
    /// Applies one change.
    pub fn apply(&mut self, change: &StateChange) {
        match change {
            StateChange::Root(root) => self.move_to(root),
            StateChange::Cwd(folder) => self.cwd = Some(folder.clone()),
            StateChange::FileRead(path, stamp) => drop(self.files_read.insert(path.clone(), *stamp)),
            StateChange::FileForgotten(path) => drop(self.files_read.remove(path)),
            StateChange::FileChanged { path, added, removed } => {
                self.files_changed.insert(path.clone());
                self.lines_added = self.lines_added.saturating_add(*added);
                self.lines_removed = self.lines_removed.saturating_add(*removed);
            }
            StateChange::Todos(todos) => self.todos.clone_from(todos),
            StateChange::TaskStarted { id, description } => {
                self.background_tasks.insert(id.clone(), description.clone());
            }
            StateChange::TaskEnded(id) => drop(self.background_tasks.remove(id)),
            StateChange::AwaitingApproval(call) => self.awaiting_approval.clone_from(call),
            StateChange::Attempt(change) => self.attempts.apply(change),
            StateChange::Baseline(mark) => self.baseline = Some(mark.clone()),
            StateChange::Work(record) => self.work.push(record.clone()),
            StateChange::Announced(name) => drop(self.announced.insert(name.clone())),
        }
    }

    fn move_to(&mut self, root: &Path) {
        let Some(former) = self.root.replace(root.to_path_buf()) else { return };
        let moved = |path: PathBuf| path.strip_prefix(&former).map(|rest| root.join(rest)).unwrap_or(path);
        self.cwd = None;
        self.files_read =
            std::mem::take(&mut self.files_read).into_iter().map(|(p, stamp)| (moved(p), stamp)).collect();
        self.files_changed = std::mem::take(&mut self.files_changed).into_iter().map(moved).collect();
    }
}
