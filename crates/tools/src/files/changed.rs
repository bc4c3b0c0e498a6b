use std::{
    collections::HashSet,
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use agent_core::{
    Attachment, AttachmentSource, RoundContext, StateChange, WorkState, async_trait, journal::FileStamp, off_thread,
};
use parking_lot::Mutex;

use super::disk::{self, MAX_HASHED};

const CHECKED_PER_ROUND: usize = 200;
const NAMED_PER_ROUND: usize = 20;
const MAX_REMEMBERED: usize = 10_000;
const TIME_LIMIT: Duration = Duration::from_secs(2);

/// Tells the model, once for each read, of files that have changed on disk since it read them.
///
/// A round looks at the size and time of 200 files at most, taking turns when there are more.
/// A file is opened only if its time alone has changed, to see whether it was merely touched.
#[derive(Debug, Default)]
pub struct ChangedFiles(Arc<Mutex<ChangeDetector>>);

#[derive(Debug, Default)]
struct ChangeDetector {
    /// The index in `files_read` at which the next round starts.
    next: usize,
    /// Files whose time changed but whose content did not, each with that time and its hash.
    touched: HashSet<(PathBuf, u64, Option<u64>)>,
}

impl ChangedFiles {
    /// Creates the source. It can serve any number of conversations.
    pub fn new() -> Self {
        Self::default()
    }
}

#[async_trait]
impl AttachmentSource for ChangedFiles {
    async fn collect(&self, round: &RoundContext) -> Vec<Attachment> {
        if round.state.files_read.is_empty() {
            return Vec::new();
        }
        let (detector, state) = (self.0.clone(), round.state.clone());
        // A check that is stuck on a dead mount keeps the lock, and later ones must not pile up behind it.
        let check = off_thread(move || detector.try_lock()?.check(&state));
        tokio::time::timeout(TIME_LIMIT, check).await.ok().flatten().into_iter().collect()
    }
}

impl ChangeDetector {
    fn check(&mut self, state: &WorkState) -> Option<Attachment> {
        let count = state.files_read.len();
        let mut note =
            Attachment::note("These files have changed since you read them, so what you saw is out of date.");
        for (path, &seen) in state.files_read.iter().cycle().skip(self.next % count).take(count.min(CHECKED_PER_ROUND))
        {
            self.next = (self.next + 1) % count;
            let name = format!("changed:{}:{}", seen.modified, path.display());
            if let Some(change) = (!state.announced.contains(&name)).then(|| self.change(path, seen)).flatten() {
                note.text += &format!("\n{} ({change})", path.display());
                note.changes.push(StateChange::Announced(name));
            }
            if note.changes.len() == NAMED_PER_ROUND {
                break;
            }
        }
        (!note.changes.is_empty()).then_some(note)
    }

    /// "modified" or "deleted", or `None` if the file is unchanged.
    fn change(&mut self, path: &Path, seen: FileStamp) -> Option<&'static str> {
        let now = match fs::metadata(path) {
            Ok(metadata) => disk::stamp(&metadata, None),
            Err(error) => return (error.kind() == ErrorKind::NotFound).then_some("deleted"),
        };
        if disk::same_content(seen, now) {
            return None;
        }
        let version = (path.to_path_buf(), now.modified, seen.hash);
        let is_identical = || {
            disk::load(path, MAX_HASHED)
                .is_ok_and(|(bytes, metadata)| disk::same_content(seen, disk::stamp(&metadata, Some(&bytes))))
        };
        if now.size != seen.size || seen.hash.is_none() || !(self.touched.contains(&version) || is_identical()) {
            return Some("modified");
        }
        if self.touched.len() == MAX_REMEMBERED {
            self.touched.clear();
        }
        self.touched.insert(version);
        None
    }
}
