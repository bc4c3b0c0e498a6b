//! Text that is too large for the conversation.

use std::{
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use agent_core::{Id, OutputStore, async_trait, off_thread};
use parking_lot::Mutex;

use crate::{
    Error, SessionJournal,
    disk::{create_empty, make_folder},
    listing::entries,
    names::plain_file_name,
};

const DEFAULT_LIMIT: u64 = 2 << 30;

/// An owner-only folder of saved outputs, made when the first is saved.
///
/// It holds 2 GiB by default, and then refuses more. Only files that are still being filled can take it past that,
/// each by no more than the size that it was created for.
#[derive(Debug)]
pub struct SavedOutputs {
    folder: Arc<Folder>,
    limit: u64,
}

#[derive(Debug)]
struct Folder {
    path: PathBuf,
    is_temporary: bool,
    /// An upper bound on the size of the files; `None` until the folder is first used.
    used: Mutex<Option<u64>>,
}

impl SavedOutputs {
    /// Outputs that are kept beside this session's file.
    pub fn beside(journal: &SessionJournal) -> Self {
        Self::new(journal.folder().join("tool-results"), false)
    }

    /// Outputs in a folder of their own inside `parent`, which is removed when this is dropped.
    pub fn temporary(parent: &Path) -> Self {
        Self::new(parent.join(format!("agent-outputs-{}", Id::random())), true)
    }

    /// Sets how many bytes the folder may hold.
    #[must_use]
    pub fn with_limit(self, bytes: u64) -> Self {
        Self { limit: bytes, ..self }
    }

    fn new(path: PathBuf, is_temporary: bool) -> Self {
        Self { folder: Arc::new(Folder { path, is_temporary, used: Mutex::new(None) }), limit: DEFAULT_LIMIT }
    }
}

impl Folder {
    fn reserve(&self, bytes: u64, limit: u64) -> io::Result<()> {
        let mut used = self.used.lock();
        make_folder(&self.path)?;
        let fits = |used: &u64| used.saturating_add(bytes) <= limit;
        // Writers seldom use all that they reserved, so the files are measured before a refusal.
        let before = match used.filter(fits) {
            Some(counted) => counted,
            None => entries(&self.path)?.iter().filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum(),
        };
        *used = Some(if fits(&before) { before + bytes } else { before });
        if fits(&before) {
            return Ok(());
        }
        let message = format!("the saved outputs in {} would pass their limit of {limit} bytes", self.path.display());
        Err(io::Error::new(io::ErrorKind::QuotaExceeded, message))
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // On this thread, since the process may be about to exit.
        if self.is_temporary && self.used.get_mut().is_some() {
            let _ = std::fs::remove_dir_all(&self.path);
        }
    }
}

#[async_trait]
impl OutputStore for SavedOutputs {
    fn folder(&self) -> &Path {
        &self.folder.path
    }

    fn path_for(&self, name: &str) -> PathBuf {
        self.folder.path.join(plain_file_name(name))
    }

    async fn create(&self, name: &str, max_bytes: u64) -> io::Result<File> {
        let (folder, limit, path) = (self.folder.clone(), self.limit, self.path_for(name));
        off_thread(move || {
            folder.reserve(max_bytes, limit)?;
            Ok(create_empty(&path)?)
        })
        .await
    }

    async fn save(&self, name: &str, text: String) -> io::Result<PathBuf> {
        let (folder, limit, path) = (self.folder.clone(), self.limit, self.path_for(name));
        off_thread(move || {
            folder.reserve(text.len() as u64, limit)?;
            create_empty(&path)?.write_all(text.as_bytes()).map_err(Error::at(&path))?;
            Ok(path)
        })
        .await
    }
}
