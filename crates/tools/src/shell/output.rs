//! A foreground command's output: masked, whole while it is small, and otherwise cut and saved.

use std::{io, path::PathBuf};

use agent_core::{OutputStore, Secrets, secrets::MaskedStream};
use agent_process::Capture;

use super::log::Log;
use crate::tasks::new_id;

const WHOLE_BYTES: usize = 200_000;
/// Under the default cap on a result, so that a second cut does not remove the count of bytes left out.
const EXCERPT_BYTES: usize = 24_000;

pub(super) struct Collector<'a> {
    store: &'a dyn OutputStore,
    masker: MaskedStream,
    kept: Kept,
}

enum Kept {
    Whole(Vec<u8>),
    Excerpt(Capture, io::Result<Log>),
}

pub(super) struct Collected {
    pub(super) text: String,
    pub(super) saved_at: Option<PathBuf>,
    /// What became of the rest, if `text` is not all.
    pub(super) note: Option<String>,
}

impl<'a> Collector<'a> {
    pub(super) fn new(store: &'a dyn OutputStore, secrets: &Secrets) -> Self {
        Self { store, masker: secrets.stream(), kept: Kept::Whole(Vec::new()) }
    }

    pub(super) async fn push(&mut self, bytes: &[u8]) {
        let masked = self.masker.push(bytes);
        self.keep(&masked).await;
    }

    pub(super) async fn finish(mut self) -> Collected {
        let rest = self.masker.finish();
        self.keep(&rest).await;
        let (text, saved_at, note) = match self.kept {
            Kept::Whole(bytes) => (String::from_utf8_lossy(&bytes).into_owned(), None, None),
            Kept::Excerpt(excerpt, Ok(log)) => (excerpt.text(), Some(log.path.clone()), Some(log.whereabouts())),
            Kept::Excerpt(excerpt, Err(error)) => {
                (excerpt.text(), None, Some(format!("The whole output could not be saved: {error}")))
            }
        };
        Collected { text, saved_at, note }
    }

    async fn keep(&mut self, bytes: &[u8]) {
        if let Kept::Whole(whole) = &self.kept
            && whole.len() + bytes.len() > WHOLE_BYTES
        {
            let mut excerpt = Kept::Excerpt(Capture::new(EXCERPT_BYTES), Log::create(self.store, &new_id('o')).await);
            excerpt.append(whole).await;
            self.kept = excerpt;
        }
        self.kept.append(bytes).await;
    }
}

impl Kept {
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
