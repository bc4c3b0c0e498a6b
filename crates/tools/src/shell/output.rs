//! A foreground command's output: masked, whole while it is small, and otherwise cut and saved.

use std::{io, path::PathBuf};

use agent_core::{OutputStore, Secrets, secrets::MaskedStream};
use agent_process::Capture;

use super::log::Log;
use crate::tasks::new_id;

const WHOLE_BYTES: usize = 200_000;
/// How much of a long output is returned. It is under the default cap on a result, so that it is not cut twice.
const EXCERPT_BYTES: usize = 24_000;

pub(super) struct Collector<'a> {
    store: &'a dyn OutputStore,
    masker: MaskedStream,
    buffer: Buffer,
}

enum Buffer {
    Whole(Vec<u8>),
    Excerpt(Capture, io::Result<Log>),
}

pub(super) struct Collected {
    pub(super) text: String,
    pub(super) saved_at: Option<PathBuf>,
    /// Where the whole output is, if `text` is only a part.
    pub(super) note: Option<String>,
}

impl<'a> Collector<'a> {
    pub(super) fn new(store: &'a dyn OutputStore, secrets: &Secrets) -> Self {
        Self { store, masker: secrets.stream(), buffer: Buffer::Whole(Vec::new()) }
    }

    pub(super) async fn push(&mut self, bytes: &[u8]) {
        let masked = self.masker.push(bytes);
        self.keep(&masked).await;
    }

    pub(super) async fn finish(mut self) -> Collected {
        let rest = self.masker.finish();
        self.keep(&rest).await;
        let (text, saved_at, note) = match self.buffer {
            Buffer::Whole(bytes) => (String::from_utf8_lossy(&bytes).into_owned(), None, None),
            Buffer::Excerpt(excerpt, Ok(log)) => (excerpt.text(), Some(log.path.clone()), Some(log.location_note())),
            Buffer::Excerpt(excerpt, Err(error)) => {
                (excerpt.text(), None, Some(format!("The whole output could not be saved: {error}")))
            }
        };
        Collected { text, saved_at, note }
    }

    /// Saves the output from here on, however short it is. Returns whether there is a file for it.
    pub(super) async fn save(&mut self) -> bool {
        if let Buffer::Whole(whole) = &self.buffer {
            let mut excerpt = Buffer::Excerpt(Capture::new(EXCERPT_BYTES), Log::create(self.store, &new_id('o')).await);
            excerpt.append(whole).await;
            self.buffer = excerpt;
        }
        matches!(self.buffer, Buffer::Excerpt(_, Ok(_)))
    }

    /// The output so far, and what is needed to go on saving it. `None` unless it is being saved.
    pub(super) fn into_saved(self) -> Option<(String, MaskedStream, Log)> {
        let Buffer::Excerpt(excerpt, Ok(log)) = self.buffer else { return None };
        Some((excerpt.text(), self.masker, log))
    }

    async fn keep(&mut self, bytes: &[u8]) {
        if matches!(&self.buffer, Buffer::Whole(whole) if whole.len() + bytes.len() > WHOLE_BYTES) {
            self.save().await;
        }
        self.buffer.append(bytes).await;
    }
}

impl Buffer {
    async fn append(&mut self, bytes: &[u8]) {
        match self {
            Self::Whole(whole) => whole.extend_from_slice(bytes),
            Self::Excerpt(excerpt, log) => {
                excerpt.push(bytes);
                if let Ok(log) = log {
                    log.append(bytes).await;
                }
            }
        }
    }
}
