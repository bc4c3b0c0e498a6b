//! The journal of one conversation.

use std::{io, path::PathBuf, sync::Arc};

use agent_core::{Id, Journal, Record, SubagentTask, async_trait, off_thread};
use parking_lot::Mutex;
use serde_json::json;

use crate::{
    Error,
    disk::folder_of,
    names::{checked_name, plain_file_name, session_file},
    writer::{Writer, WriterConfig},
};

/// A conversation's records in a file, made by a [`Store`](crate::Store). No other writer gets it until this is dropped.
#[derive(Debug)]
pub struct SessionJournal {
    /// Held until a write ends, so that appends keep their order even if a caller stops waiting.
    writer: Arc<tokio::sync::Mutex<Writer>>,
    location: Mutex<Location>,
    config: WriterConfig,
    /// The project's folder, in which `start_over` makes the next session.
    project: PathBuf,
}

#[derive(Debug)]
struct Location {
    session: Id,
    file: PathBuf,
    /// Holds subagents' files and saved outputs.
    folder: PathBuf,
}

impl Location {
    fn of(writer: &Writer) -> Self {
        let folder = folder_of(&writer.path).join(writer.session.to_string());
        Self { session: writer.session, file: writer.path.clone(), folder }
    }
}

impl SessionJournal {
    pub(crate) fn new(writer: Writer, project: PathBuf) -> Self {
        let (location, config) = (Mutex::new(Location::of(&writer)), writer.config.clone());
        Self { writer: Arc::new(writer.into()), location, config, project }
    }

    /// The session's id.
    pub fn id(&self) -> Id {
        self.location.lock().session
    }

    /// Names the session, so that [`Store::find`](crate::Store::find) finds it by that name. It makes no file.
    pub async fn set_name(&self, name: &str) -> Result<(), Error> {
        let name = checked_name(name)?;
        self.with_writer(|writer| writer.rename(name)).await
    }

    /// A journal for a subagent that this conversation starts. Its files are made on the first append.
    pub fn subagent(&self, task: &SubagentTask) -> Self {
        let location = self.location.lock();
        let mut meta = json!({"agentType": task.kind, "toolUseId": task.call_id});
        let mut config = self.config.clone();
        if let Some(parent) = config.context.subagent.replace(task.id.clone()) {
            meta["parentAgentId"] = parent.into();
        }
        let file = location.folder.join("subagents").join(format!("agent-{}.jsonl", plain_file_name(&task.id)));
        let mut writer = Writer::new(location.session, file, config);
        writer.meta = Some(meta);
        let journal = Self::new(writer, self.project.clone());
        journal.location.lock().folder.clone_from(&location.folder);
        journal
    }

    pub(crate) fn folder(&self) -> PathBuf {
        self.location.lock().folder.clone()
    }

    async fn with_writer<T: Send + 'static>(&self, work: impl FnOnce(&mut Writer) -> T + Send + 'static) -> T {
        let mut writer = self.writer.clone().lock_owned().await;
        off_thread(move || work(&mut writer)).await
    }
}

#[async_trait]
impl Journal for SessionJournal {
    async fn append(&self, records: &[Record]) -> io::Result<()> {
        if records.is_empty() {
            return Ok(());
        }
        let records = records.to_vec();
        Ok(self.with_writer(move |writer| writer.append(&records)).await?)
    }

    async fn sync(&self) -> io::Result<()> {
        Ok(self.with_writer(Writer::sync).await?)
    }

    async fn start_over(&self, session: Id) -> io::Result<()> {
        self.sync().await?;
        let mut writer = self.writer.lock().await;
        *writer = Writer::new(session, self.project.join(session_file(session)), self.config.clone());
        *self.location.lock() = Location::of(&writer);
        Ok(())
    }

    fn path(&self) -> Option<PathBuf> {
        Some(self.location.lock().file.clone())
    }
}
