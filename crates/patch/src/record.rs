//! The work as a session holds it: a list of checkpoints, each with what is new since the one before.
//! Sessions in this form must stay readable for ever.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    contents::ContentStore,
    delta::Delta,
    repo_path::RepoPath,
    version::{ObjectId, Version, same},
};

/// A longer checkpoint is split, since the SDKs take no line of more than 1 MiB.
const MAX_RECORD: usize = 256 << 10;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Checkpoint {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start: Option<Start>,
    /// Whether what changes from now on is the session's own work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub working: Option<bool>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<(RepoPath, Change)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub submodules: Vec<(RepoPath, Change)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub deltas: Vec<Delta>,
    /// Ignored files and folders that the session made. They become its work if the rules change.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignored: Vec<RepoPath>,
    /// Whether an attempt begins with the work as this checkpoint leaves it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub mark: bool,
    /// Whether the work since the last mark was taken back, so that no resume looks for what is missing of it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub taken_back: bool,
}

/// The tree in which a process began.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Start {
    /// Nanoseconds since 1970.
    pub at: String,
    /// Identifies the checkout. See `checkout_id`.
    #[serde(rename = "place")]
    pub checkout: String,
    /// The last commit of the repository, and of those nested in it.
    pub commits: Vec<(RepoPath, ObjectId)>,
    /// The tracked files that differed from those commits; `None` if they were too many to list.
    pub modified: Option<Vec<(RepoPath, Option<Version>)>>,
    /// The untracked files; `None` if they were too many to list.
    pub untracked: Option<Vec<(RepoPath, Option<Version>)>>,
    /// The filters that git's configuration defined.
    pub filters: Vec<String>,
}

impl Start {
    pub(crate) fn time(&self) -> SystemTime {
        UNIX_EPOCH + Duration::from_nanos(self.at.parse().unwrap_or(0))
    }
}

/// The change to one file. `None` means that it is absent. Recording a change whose sides are equal removes the entry.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Change {
    pub base: Option<Version>,
    pub now: Option<Version>,
    #[serde(default, skip_serializing_if = "ChangeKind::is_own")]
    pub kind: ChangeKind,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ChangeKind {
    #[default]
    Own,
    /// Only the checks wrote the file, so it is no part of the patch.
    Checks,
    /// A resume could not restore the change. A later one tries again.
    Missing,
}

impl ChangeKind {
    pub(crate) fn is_own(&self) -> bool {
        *self == Self::Own
    }
}

impl Change {
    pub(crate) fn is_none(&self) -> bool {
        same(self.base.as_ref(), self.now.as_ref())
    }
}

impl Checkpoint {
    pub(crate) fn into_records(self) -> Vec<Arc<Value>> {
        if self == Self::default() {
            return Vec::new();
        }
        let value = serde_json::to_value(self).expect("a checkpoint has only string keys");
        let text = value.to_string();
        if text.len() <= MAX_RECORD {
            return vec![Arc::new(value)];
        }
        drop(value);
        let (mut parts, mut rest) = (Vec::new(), text.as_str());
        while !rest.is_empty() {
            let part;
            (part, rest) = rest.split_at(rest.floor_char_boundary(MAX_RECORD));
            parts.push(Arc::new(json!({"part": parts.len(), "last": rest.is_empty(), "text": part})));
        }
        parts
    }
}

/// The state that results from applying all of a session's checkpoints.
#[derive(Default)]
pub(crate) struct Recorded {
    pub starts: Vec<Start>,
    /// Whether the last process ended in the middle of its work.
    pub was_killed: bool,
    pub files: BTreeMap<RepoPath, Change>,
    pub submodules: BTreeMap<RepoPath, Change>,
    pub deltas: Vec<Delta>,
    pub ignored: BTreeSet<RepoPath>,
    /// The files that went back to their base since the last start, with that base.
    pub reverted: BTreeMap<RepoPath, Option<Version>>,
    /// The work at the last mark.
    pub marked: BTreeMap<RepoPath, Change>,
    /// How many checkpoints cannot be read.
    pub damaged: usize,
}

impl Recorded {
    pub(crate) fn read(records: &[Arc<Value>]) -> Self {
        let mut recorded = Self::default();
        for (_, checkpoint) in checkpoints(records) {
            match checkpoint {
                Ok(checkpoint) => recorded.apply(checkpoint),
                Err(_) => recorded.damaged += 1,
            }
        }
        recorded
    }

    fn apply(&mut self, checkpoint: Checkpoint) {
        if let Some(start) = checkpoint.start {
            self.starts.push(start);
            self.reverted.clear();
        }
        let reverted = checkpoint.files.iter().filter(|(_, change)| change.is_none() && change.kind.is_own());
        self.reverted.extend(reverted.map(|(name, change)| (name.clone(), change.base.clone())));
        self.was_killed = checkpoint.working.unwrap_or(self.was_killed);
        checkpoint.files.into_iter().for_each(|(name, change)| set(&mut self.files, name, change));
        checkpoint.submodules.into_iter().for_each(|(name, change)| set(&mut self.submodules, name, change));
        self.deltas.extend(checkpoint.deltas);
        self.ignored.extend(checkpoint.ignored);
        if checkpoint.taken_back {
            self.files.retain(|name, change| change.kind != ChangeKind::Missing || self.marked.contains_key(name));
        }
        if checkpoint.mark {
            self.marked = self.files.clone();
        }
    }

    pub(crate) fn move_deltas_to(&mut self, contents: &mut ContentStore) {
        self.deltas.drain(..).for_each(|delta| contents.add(delta));
    }
}

/// The checkpoints in these records, each with the index of its last record.
pub(crate) fn checkpoints(records: &[Arc<Value>]) -> impl Iterator<Item = (usize, serde_json::Result<Checkpoint>)> {
    let mut text = String::new();
    records.iter().enumerate().filter_map(move |(index, record)| {
        let Some(part) = record["text"].as_str() else { return Some((index, Checkpoint::deserialize(&**record))) };
        // A checkpoint that a kill cut short has no last part, and is dropped here.
        if record["part"] == 0 {
            text.clear();
        }
        text.push_str(part);
        (record["last"] == true).then(|| (index, serde_json::from_str(&std::mem::take(&mut text))))
    })
}

pub(crate) fn set(changes: &mut BTreeMap<RepoPath, Change>, name: RepoPath, change: Change) {
    if change.is_none() {
        changes.remove(&name);
    } else {
        changes.insert(name, change);
    }
}
