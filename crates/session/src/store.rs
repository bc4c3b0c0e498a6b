//! Where sessions are stored, and how they are found.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use agent_core::{Id, off_thread};

use crate::{
    Error, SessionInfo, SessionJournal,
    disk::{create_empty, has_content, make_folder},
    encode::LineContext,
    listing::{SessionFile, entries, newest_first},
    name_cache,
    names::{id_of_name, project_key, session_file},
    writer::{Writer, WriterConfig},
};

/// A folder of sessions, as one project sees it. Making one touches no file.
#[derive(Clone, Debug)]
pub struct Store {
    folder: PathBuf,
    root: PathBuf,
    /// The project's subfolder; `None` if the sessions lie directly in the folder.
    key: Option<String>,
    config: WriterConfig,
}

impl Store {
    /// The store in a folder such as `~/.claude/projects`, for the project at the real, absolute path `root`.
    pub fn projects(folder: impl Into<PathBuf>, root: &Path) -> Self {
        Self { key: Some(project_key(root)), ..Self::flat(folder, root) }
    }

    /// A store whose sessions lie directly in `folder`, whichever project they are of.
    pub fn flat(folder: impl Into<PathBuf>, root: &Path) -> Self {
        let cwd = root.to_string_lossy().into_owned();
        let context =
            LineContext { cwd, git_branch: None, version: env!("CARGO_PKG_VERSION").to_owned(), subagent: None };
        Self { folder: folder.into(), root: root.into(), key: None, config: WriterConfig { context, mirror: None } }
    }

    /// Sets the branch that new lines name.
    #[must_use]
    pub fn with_git_branch(mut self, branch: impl Into<String>) -> Self {
        self.config.context.git_branch = Some(branch.into());
        self
    }

    /// Gives `mirror` the file and the lines of each write, a fork's too, once they are stored.
    /// It runs on a thread that may block, and the write waits for it.
    #[must_use]
    pub fn with_mirror(mut self, mirror: impl Fn(&Path, &str) + Send + Sync + 'static) -> Self {
        self.config.mirror = Some(Arc::new(mirror));
        self
    }

    /// The folder that holds this project's sessions.
    pub fn project_folder(&self) -> PathBuf {
        self.key.as_ref().map_or_else(|| self.folder.clone(), |key| self.folder.join(key))
    }

    /// Makes that folder, and checks that a file can be made in it.
    pub async fn check_writable(&self) -> Result<(), Error> {
        let folder = self.project_folder();
        off_thread(move || {
            make_folder(&folder)?;
            let probe = folder.join(format!(".probe-{}", Id::random()));
            create_empty(&probe)?;
            std::fs::remove_file(&probe).map_err(Error::at(&probe))
        })
        .await
    }

    /// A new session with a random id. Its file is made on the first append.
    pub fn start(&self) -> SessionJournal {
        self.journal(self.writer(Id::random()))
    }

    /// A new session with this id, which no session of any project may have. Its file is made on the first append.
    pub async fn create(&self, id: Id) -> Result<SessionJournal, Error> {
        self.blocking(move |store| Ok(store.journal(store.writer_if_unused(id)?))).await
    }

    /// The file of this project's session that changed last.
    pub async fn newest(&self) -> Result<Option<PathBuf>, Error> {
        self.blocking(|store| Ok(store.sessions()?.into_iter().next().map(|found| found.path))).await
    }

    /// The file of the session with this id in any project, or this name in this one, or else this path.
    /// A relative path starts at the project's root.
    pub async fn find(&self, query: &str) -> Result<PathBuf, Error> {
        let query = query.to_owned();
        self.blocking(move |store| {
            let as_path = || Some(store.root.join(&query)).filter(|path| path.is_file());
            let is_path = query.ends_with(".jsonl") && as_path().is_some();
            let found = if is_path { None } else { store.by_id_or_name(query.trim())? };
            found.or_else(as_path).ok_or_else(|| Error::NotFound { query: query.clone(), folder: store.folder.clone() })
        })
        .await
    }

    /// This project's sessions, newest first.
    pub async fn list(&self) -> Result<Vec<SessionInfo>, Error> {
        self.blocking(|store| Ok(store.sessions()?.into_iter().map(SessionFile::describe).collect())).await
    }

    /// Every project's sessions, newest first.
    pub async fn list_all(&self) -> Result<Vec<SessionInfo>, Error> {
        self.blocking(|store| {
            let files = store.project_folders()?.into_iter().flat_map(|folder| entries(&folder).unwrap_or_default());
            Ok(newest_first(files.collect()).into_iter().map(SessionFile::describe).collect())
        })
        .await
    }

    pub(crate) async fn blocking<T: Send + 'static>(&self, work: impl FnOnce(&Self) -> T + Send + 'static) -> T {
        let store = self.clone();
        off_thread(move || work(&store)).await
    }

    pub(crate) fn journal(&self, writer: Writer) -> SessionJournal {
        SessionJournal::new(writer, self.project_folder())
    }

    pub(crate) fn writer(&self, id: Id) -> Writer {
        Writer::new(id, self.file_of(id), self.config.clone())
    }

    pub(crate) fn file_of(&self, id: Id) -> PathBuf {
        self.project_folder().join(session_file(id))
    }

    pub(crate) fn writer_if_unused(&self, id: Id) -> Result<Writer, Error> {
        if self.by_id(id)?.is_some() { Err(Error::IdInUse(id)) } else { Ok(self.writer(id)) }
    }

    /// The id that a session started under this name has. A name that is an id stands for itself.
    pub(crate) fn id_for(&self, name: &str) -> Id {
        name.parse().unwrap_or_else(|_| id_of_name(self.key.as_deref().unwrap_or_default(), name))
    }

    pub(crate) fn by_id_or_name(&self, query: &str) -> Result<Option<PathBuf>, Error> {
        if let Some(path) = self.by_id(self.id_for(query))? {
            return Ok(Some(path));
        }
        Ok(name_cache::find(&self.project_folder(), self.sessions()?, query))
    }

    fn by_id(&self, id: Id) -> Result<Option<PathBuf>, Error> {
        let own = self.file_of(id);
        if has_content(&own) {
            return Ok(Some(own));
        }
        let mut files = self.project_folders()?.into_iter().map(|folder| folder.join(session_file(id)));
        Ok(files.find(|file| has_content(file)))
    }

    fn project_folders(&self) -> Result<Vec<PathBuf>, Error> {
        if self.key.is_some() { entries(&self.folder) } else { Ok(vec![self.folder.clone()]) }
    }

    fn sessions(&self) -> Result<Vec<SessionFile>, Error> {
        entries(&self.project_folder()).map(newest_first)
    }
}
