//! Finds the files of a session's subagents.

use std::{
    io::Read,
    path::{Path, PathBuf},
};

use agent_core::{Id, off_thread};
use serde_json::Value;

use crate::{Error, disk::open_to_read, listing::entries};

const MAX_META_BYTES: u64 = 64 << 10;

/// The saved conversation of one subagent.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SubagentFile {
    /// The subagent's id.
    pub id: String,
    /// The file, which [`read`](crate::read) reads.
    pub path: PathBuf,
    /// The id of the tool call that started the subagent, if that is on record.
    pub call_id: Option<String>,
}

/// The subagents, at every depth, of the session with this file and id.
pub async fn subagent_files(file: &Path, session: Id) -> Result<Vec<SubagentFile>, Error> {
    let folder = file.with_file_name(session.to_string()).join("subagents");
    off_thread(move || {
        let mut paths = entries(&folder)?;
        paths.sort();
        Ok(paths.into_iter().filter_map(describe).collect())
    })
    .await
}

fn describe(path: PathBuf) -> Option<SubagentFile> {
    let id = path.file_name()?.to_str()?.strip_prefix("agent-")?.strip_suffix(".jsonl")?.to_owned();
    let file = open_to_read(&path.with_extension("meta.json")).ok();
    let meta: Value = file.and_then(|file| serde_json::from_reader(file.take(MAX_META_BYTES)).ok()).unwrap_or_default();
    Some(SubagentFile { id, path, call_id: meta["toolUseId"].as_str().map(str::to_owned) })
}
