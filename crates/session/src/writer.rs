//! Appends to one session's file. All of it blocks.

use std::{
    fs::File,
    io::Write,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use agent_core::{Entry, FileLock, Id, ItemKind, Record};
use serde_json::Value;

use crate::{
    Error,
    disk::{self, create_empty, folder_of, open_locked},
    encode::{Chain, Encoder, LineContext},
    listing::{LISTING_BYTES, prompt_preview},
};

type Mirror = dyn Fn(&Path, &str) + Send + Sync;

/// What the journals of one store share.
#[derive(Clone, derive_more::Debug)]
pub(crate) struct WriterConfig {
    pub(crate) context: LineContext,
    /// Gets a copy of each append.
    #[debug(skip)]
    pub(crate) mirror: Option<Arc<Mirror>>,
}

#[derive(Debug)]
pub(crate) struct Writer {
    pub(crate) session: Id,
    pub(crate) path: PathBuf,
    pub(crate) config: WriterConfig,
    /// Locked; `None` until the first append.
    pub(crate) file: Option<FileLock>,
    pub(crate) chain: Chain,
    /// The session's name, and the offset at which it was last written.
    pub(crate) name: Option<(String, Option<u64>)>,
    /// The content of the `.meta.json` beside a subagent's file.
    pub(crate) meta: Option<Value>,
    /// The last prompt since the last sync.
    prompt: Option<String>,
    folder_is_synced: bool,
}

impl Writer {
    pub(crate) fn new(session: Id, path: PathBuf, config: WriterConfig) -> Self {
        let chain = Chain::default();
        Self { session, path, config, file: None, chain, name: None, meta: None, prompt: None, folder_is_synced: false }
    }

    pub(crate) fn append(&mut self, records: &[Record]) -> Result<(), Error> {
        self.write(records, None)?;
        let prompt = records.iter().rev().find_map(|record| match &record.entry {
            Entry::User(entry) if entry.kind == ItemKind::Prompt && !entry.hidden => prompt_preview(&entry.message),
            _ => None,
        });
        self.prompt = prompt.or(self.prompt.take());
        Ok(())
    }

    pub(crate) fn rename(&mut self, name: String) -> Result<(), Error> {
        if self.name.as_ref().is_some_and(|(former, _)| *former == name) {
            return Ok(());
        }
        self.name = Some((name, None));
        if self.file.is_some() { self.write(&[], None) } else { Ok(()) }
    }

    pub(crate) fn sync(&mut self) -> Result<(), Error> {
        // The SDKs list only sessions with a prompt near an end, and a long tool list can fill the head.
        if let Some(prompt) = self.prompt.take().filter(|_| self.config.context.subagent.is_none()) {
            self.write(&[], Some(&prompt))?;
        }
        self.restore_if_gone()?;
        let Some(file) = &self.file else { return Ok(()) };
        file.sync_data().map_err(Error::at(&self.path))?;
        if !std::mem::replace(&mut self.folder_is_synced, true) {
            // Not every file system can sync a folder.
            let _ = File::open(folder_of(&self.path)).and_then(|folder| folder.sync_all());
        }
        Ok(())
    }

    fn write(&mut self, records: &[Record], last_prompt: Option<&str>) -> Result<(), Error> {
        self.restore_if_gone()?;
        let file = self.file.take().map_or_else(|| self.create(), Ok)?;
        let last = self.chain.last;
        let written = self.write_to(&file, records, last_prompt).map_err(Error::at(&self.path));
        self.file = Some(file);
        if written.is_err() {
            self.chain.last = last;
        }
        written
    }

    /// A command such as `git clean -fdx` can remove the file, whose content then survives only in our handle.
    fn restore_if_gone(&mut self) -> Result<(), Error> {
        if let Some(file) = self.file.as_ref().filter(|file| !disk::is_at(file, &self.path)) {
            self.file = Some(disk::restore(file, &self.path)?);
            self.folder_is_synced = false;
            self.write_meta()?;
        }
        Ok(())
    }

    fn write_meta(&self) -> Result<(), Error> {
        let Some(meta) = &self.meta else { return Ok(()) };
        let path = self.path.with_extension("meta.json");
        create_empty(&path)?.write_all(meta.to_string().as_bytes()).map_err(Error::at(&path))
    }

    fn create(&self) -> Result<FileLock, Error> {
        let file = open_locked(&self.path)?;
        if file.metadata().map_err(Error::at(&self.path))?.len() > 0 {
            return Err(Error::IdInUse(self.session));
        }
        self.write_meta()?;
        // A mirror gets no `.meta.json`, so the SDKs look for its content in an entry of this type.
        if let Some((mirror, mut meta)) = self.config.mirror.as_ref().zip(self.meta.clone()) {
            meta["type"] = "agent_metadata".into();
            mirror(&self.path, &format!("{meta}\n"));
        }
        Ok(file)
    }

    fn write_to(&mut self, mut file: &File, records: &[Record], last_prompt: Option<&str>) -> std::io::Result<()> {
        let length = file.metadata()?.len();
        let mut last_byte = [b'\n'];
        if length > 0 {
            file.read_exact_at(&mut last_byte, length - 1)?;
        }
        // A torn line is closed, so that it does not take the next one with it.
        let text = if last_byte == [b'\n'] { String::new() } else { "\n".to_owned() };
        let mut encoder =
            Encoder { text, session: self.session, context: &self.config.context, chain: &mut self.chain };

        let mut named_at = self.name.as_ref().and_then(|(_, at)| *at);
        // A listing reads only the two ends, so a name given in between is repeated as the file grows.
        let mut keep_name_near_an_end = |encoder: &mut Encoder<'_>| {
            let end = length + encoder.text.len() as u64;
            let is_near_an_end = |at: u64| at.min(end.saturating_sub(at)) < LISTING_BYTES / 2;
            if let Some((name, _)) = self.name.as_ref().filter(|_| !named_at.is_some_and(is_near_an_end)) {
                encoder.metadata_line("custom-title", "customTitle", name);
                named_at = Some(end);
            }
        };
        keep_name_near_an_end(&mut encoder);
        records.iter().try_for_each(|record| encoder.record(record))?;
        if let Some(prompt) = last_prompt {
            encoder.metadata_line("last-prompt", "lastPrompt", prompt);
        }
        keep_name_near_an_end(&mut encoder);

        if let Err(error) = file.write_all(encoder.text.as_bytes()) {
            // The caller treats all of these records as unwritten. If this fails too, readers skip the torn line.
            let _ = file.set_len(length);
            return Err(error);
        }
        if let Some((_, at)) = &mut self.name {
            *at = named_at;
        }
        if let Some(mirror) = &self.config.mirror {
            mirror(&self.path, encoder.text.trim_start());
        }
        Ok(())
    }
}
