use std::{
    collections::{BTreeMap, BTreeSet},
    fs::Metadata,
    path::{Path, PathBuf},
    sync::Arc,
    time::UNIX_EPOCH,
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What a conversation knows beside its messages. It is the sum of the [`StateChange`]s in the journal.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct WorkState {
    /// The folder in which the conversation runs.
    pub root: Option<PathBuf>,
    /// The shell's folder, once it has left the root.
    pub cwd: Option<PathBuf>,
    /// Each file that the model has read or written, as it then was.
    pub files_read: BTreeMap<PathBuf, FileStamp>,
    /// The files that the file tools have changed.
    pub files_changed: BTreeSet<PathBuf>,
    /// Lines that they added.
    pub lines_added: u64,
    /// Lines that they removed.
    pub lines_removed: u64,
    /// The task list.
    pub todos: Vec<Todo>,
    /// The background commands and subagents that the model believes to be running: a description for each id.
    pub background_tasks: BTreeMap<String, String>,
    /// Names for what has been told once and is not to be told again: instruction files, memories, skills.
    pub told: BTreeSet<String>,
    /// The id of the starting tree, in a session from before the work itself was stored.
    pub baseline: Option<String>,
    /// What a [`ChangeTracker`](crate::turn::ChangeTracker) has recorded, in order.
    pub work: Vec<Arc<Value>>,
    /// The call about which somebody was being asked.
    pub asking: Option<String>,
}

/// Tells whether a file is still as it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileStamp {
    /// Its length.
    pub size: u64,
    /// When it last changed, in nanoseconds since 1970.
    pub modified: u64,
    /// A hash of its bytes that is the same on every machine; `None` for a file too large to hash.
    pub hash: Option<u64>,
}

impl FileStamp {
    /// The stamp of a file with this metadata and, if they were read, these bytes.
    pub fn new(metadata: &Metadata, content: Option<&[u8]>) -> Self {
        let age = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Self { size: metadata.len(), modified: age.map_or(0, |age| age.as_nanos() as u64), hash: content.map(fnv1a) }
    }
}

/// Stamps are stored in sessions, so this function can never change.
fn fnv1a(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3))
}

/// One item of the task list.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Todo {
    /// What is to be done.
    pub content: String,
    /// How far it is.
    pub status: TodoStatus,
}

impl Todo {
    /// An item that is this far.
    pub fn new(content: impl Into<String>, status: TodoStatus) -> Self {
        Self { content: content.into(), status }
    }
}

/// How far a [`Todo`] is.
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
    /// The conversation runs in this folder from now on. Paths under the former one move with it.
    Root(PathBuf),
    /// The shell moved to this folder.
    Cwd(PathBuf),
    /// The model has seen this file as it now is.
    FileRead(PathBuf, FileStamp),
    /// What the model saw of this file no longer holds.
    FileForgotten(PathBuf),
    /// A file tool changed this file.
    FileChanged {
        /// The file.
        path: PathBuf,
        /// Lines added.
        added: u64,
        /// Lines removed.
        removed: u64,
    },
    /// The task list is now this.
    Todos(Vec<Todo>),
    /// The model has been told that a background command or subagent is running.
    TaskStarted {
        /// The task's id.
        id: String,
        /// What it is.
        description: String,
    },
    /// The model has been told that the background task with this id has ended.
    TaskEnded(String),
    /// The model has been told of this.
    Told(String),
    /// Changes were measured from this tree. Only older sessions have it.
    Baseline(String),
    /// One more record of a [`ChangeTracker`](crate::turn::ChangeTracker), which alone knows its form.
    Work(Arc<Value>),
    /// Somebody is being asked about the call with this id, which has not started; or no longer is.
    Asking(Option<String>),
}

impl WorkState {
    /// Makes one change.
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
            StateChange::Asking(call) => self.asking.clone_from(call),
            StateChange::Baseline(mark) => self.baseline = Some(mark.clone()),
            StateChange::Work(record) => self.work.push(record.clone()),
            StateChange::Told(name) => drop(self.told.insert(name.clone())),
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
