//! Finds a session by its name without reading every session each time.
//!
//! Sessions only grow, so a name that was read at some length holds for as long as the file has that length.

use std::{collections::HashMap, fs, io::Write, path::Path, path::PathBuf};

use agent_core::Id;

use crate::{disk, listing::SessionFile};

const FILE: &str = ".names.json";
/// Fewer sessions than this are read about as fast as the cache is written.
const MIN_SESSIONS_TO_CACHE: usize = 50;

/// The length and the name of each session.
type Names = HashMap<Id, (u64, Option<String>)>;

/// The first of these sessions, all of `folder`, that has this name.
pub(crate) fn find(folder: &Path, sessions: Vec<SessionFile>, name: &str) -> Option<PathBuf> {
    let file = folder.join(FILE);
    let stored = disk::has_content(&file).then(|| fs::read(&file).ok()).flatten();
    let mut cached: Names = stored.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
    let (mut names, mut read) = (Names::new(), 0);
    for session in &sessions {
        let known = cached.remove(&session.id).filter(|(length, _)| *length == session.length);
        read += usize::from(known.is_none());
        names.insert(session.id, known.unwrap_or_else(|| (session.length, session.name())));
    }
    if read >= MIN_SESSIONS_TO_CACHE {
        save(&file, &names);
    }
    sessions.into_iter().find(|session| names[&session.id].1.as_deref() == Some(name)).map(|session| session.path)
}

/// A folder that cannot be written is only slower to search.
fn save(file: &Path, names: &Names) {
    let temporary = file.with_added_extension(Id::random().to_string());
    let json = serde_json::to_vec(names).expect("ids are strings");
    let is_written = disk::create_empty(&temporary).is_ok_and(|mut open| open.write_all(&json).is_ok());
    if !(is_written && fs::rename(&temporary, file).is_ok()) {
        let _ = fs::remove_file(temporary);
    }
}
