//! A command's output on disk.

use std::{
    fs::File,
    io::{self, Write},
    path::PathBuf,
    sync::Arc,
};

use agent_core::{OutputStore, off_thread};

const MAX_MEBIBYTES: usize = 64;
const MAX_BYTES: usize = MAX_MEBIBYTES << 20;
const CUT_MARK: &[u8] = b"\n[The file is full. Later output was not saved.]\n";

/// A file in the store that takes output until it is full or a write fails.
pub(super) struct Log {
    pub(super) path: PathBuf,
    file: Arc<File>,
    room: usize,
    /// Why the file lacks the end of the output, if it does.
    pub(super) cut: Option<String>,
}

impl Log {
    pub(super) async fn create(store: &dyn OutputStore, id: &str) -> io::Result<Self> {
        let name = format!("{id}.log");
        let file = Arc::new(store.create(&name, MAX_BYTES as u64).await?);
        Ok(Self { path: store.path_for(&name), file, room: MAX_BYTES - CUT_MARK.len(), cut: None })
    }

    pub(super) async fn append(&mut self, bytes: &[u8]) {
        if self.cut.is_some() || bytes.is_empty() {
            return;
        }
        let mut piece = bytes[..bytes.len().min(self.room)].to_vec();
        self.room -= piece.len();
        if piece.len() < bytes.len() {
            piece.extend_from_slice(CUT_MARK);
            self.cut = Some(format!("it holds {MAX_MEBIBYTES} MiB at most"));
        }
        let file = self.file.clone();
        if let Err(error) = off_thread(move || file.as_ref().write_all(&piece)).await {
            self.cut = Some(error.to_string());
        }
    }

    /// How many bytes of output the file holds.
    pub(super) fn length(&self) -> u64 {
        (MAX_BYTES - CUT_MARK.len() - self.room) as u64
    }

    /// A second handle on the file, for a process that goes on writing it.
    pub(super) fn share(&self) -> io::Result<File> {
        self.file.try_clone()
    }

    /// A sentence that tells the model where the output is saved.
    pub(super) fn location_note(&self) -> String {
        let path = self.path.display();
        match &self.cut {
            None => format!("The whole output is in {path}"),
            Some(why) => format!("Only the start of the output is in {path} ({why})"),
        }
    }
}
