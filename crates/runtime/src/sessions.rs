//! Starts, resumes or forks the run's session.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use agent_core::{Entry, History, Id, ItemKind, Journal, OutputStore, off_thread};
use agent_session::{Fork, Opened, SavedOutputs, SessionJournal, Start, Store};

use crate::{
    Resume, SetupError, SetupErrorKind,
    error::{ResultExt, reject_if},
    paths::Paths,
    sources::Sources,
};

/// Gets a session's file and the lines of each write to it.
pub(crate) type Mirror = Arc<dyn Fn(&Path, &str) + Send + Sync>;

pub(crate) struct SessionConfig {
    store: Option<Store>,
    resume: Option<Resume>,
    fork: bool,
    /// The last message to keep of the resumed session.
    resume_at: Option<Id>,
    /// The only prompt that `resume_at` may drop.
    droppable_prompt: Option<Id>,
    id: Option<Id>,
    name: Option<String>,
    save: bool,
    /// Whether a store that cannot be written fails the run. A caller who names a store or a session expects to find it.
    must_save: bool,
    root: PathBuf,
    temp_folder: PathBuf,
}

pub(crate) struct Session {
    pub id: Id,
    pub journal: Option<Arc<SessionJournal>>,
    /// Where long tool outputs are saved.
    pub outputs: Arc<dyn OutputStore>,
    pub history: History,
    pub start: Start,
    pub notices: Vec<String>,
}

impl Session {
    /// Whether an earlier run of the session tracked its changes to the working tree.
    pub(crate) fn has_tracked_changes(&self) -> bool {
        let state = self.history.state();
        !state.work.is_empty() || state.baseline.is_some()
    }
}

/// Removes a new fork's file if the set-up fails. Otherwise a retry could not use its id, and `--continue` would find it.
pub(crate) struct ForkGuard(Option<PathBuf>);

impl ForkGuard {
    pub(crate) fn new(session: &Session) -> Self {
        Self(session.journal.as_ref().filter(|_| session.start == Start::Forked).and_then(|journal| journal.path()))
    }

    pub(crate) fn keep(mut self) {
        self.0 = None;
    }
}

impl Drop for ForkGuard {
    fn drop(&mut self) {
        let _ = self.0.take().map(std::fs::remove_file);
    }
}

pub(crate) fn store(paths: &Paths) -> Option<Store> {
    match &paths.session_dir {
        Some(folder) => Some(Store::flat(folder, &paths.root)),
        None => Some(Store::projects(paths.user_folder.as_ref()?.join("projects"), &paths.root)),
    }
}

impl SessionConfig {
    pub(crate) fn resolve(sources: &Sources) -> Result<Self, SetupError> {
        let options = &sources.options;
        let (resumes, by_name) = (options.resume.is_some(), matches!(options.resume, Some(Resume::OrStart(_))));
        let (has_id, has_name) = (options.session_id.is_some(), options.name.is_some());
        reject_if(by_name && (has_id || has_name), "--session", "it cannot be used with --session-id or --name")?;
        let save = !options.no_session_persistence;
        reject_if(by_name && !save, "--session", "it cannot be used with --no-session-persistence")?;
        let renames_original = has_id && resumes && !options.fork_session;
        reject_if(renames_original, "--session-id", "with --continue or --resume it needs --fork-session")?;
        let rewinds_nothing = options.resume_session_at.is_some() && !resumes;
        reject_if(rewinds_nothing, "--resume-session-at", "it needs --continue or --resume")?;
        Ok(Self {
            store: store(&sources.paths),
            resume: options.resume.clone(),
            fork: options.fork_session,
            resume_at: options.resume_session_at,
            droppable_prompt: options.resume_drops_turn,
            id: options.session_id,
            name: options.name.clone(),
            save,
            must_save: by_name || options.session_dir.is_some(),
            root: sources.paths.root.clone(),
            temp_folder: sources.temp_folder(),
        })
    }

    /// The folder in which the session is saved, if it is.
    pub(crate) fn folder(&self) -> Option<PathBuf> {
        self.store.as_ref().filter(|_| self.save).map(|store| store.project_folder().to_owned())
    }

    pub(crate) async fn open(self, mirror: Option<Mirror>) -> Result<Session, SetupError> {
        self.check_dropped_prompts().await?;
        let why_unsaved = match &self.store {
            _ if !self.save => return self.open_unsaved().await,
            Some(store) => {
                let root = self.root.clone();
                match tokio::join!(store.check_writable(), off_thread(move || agent_context::current_branch(&root))) {
                    (Ok(()), branch) => return self.open_saved(store.clone(), branch, mirror).await,
                    (Err(error), _) => error.to_string(),
                }
            }
            None => "neither HOME nor CLAUDE_CONFIG_DIR is set".to_owned(),
        };
        reject_if(self.must_save, "the session cannot be saved", &why_unsaved)?;
        let mut session = self.open_unsaved().await?;
        session
            .notices
            .push(format!("This session will not be saved: {why_unsaved}. --session-dir names another place."));
        Ok(session)
    }

    fn forks(&self) -> bool {
        self.fork || self.resume_at.is_some()
    }

    async fn open_saved(
        &self,
        mut store: Store,
        branch: Option<String>,
        mirror: Option<Mirror>,
    ) -> Result<Session, SetupError> {
        store = branch.into_iter().fold(store, Store::with_git_branch);
        if let Some(mirror) = mirror {
            store = store.with_mirror(move |path, lines| mirror(path, lines));
        }
        let mut fork = Fork::default();
        (fork.id, fork.up_to) = (self.id, self.resume_at);
        let opened = match (&self.resume, self.resumed_file().await?) {
            (Some(Resume::OrStart(name)), _) if !self.forks() => Some(store.open_named(name, History::default()).await),
            (_, Some(path)) if self.forks() => Some(store.fork(path, fork, History::default()).await),
            (_, Some(path)) => Some(store.resume(path, History::default()).await),
            (_, None) => None,
        };
        let (journal, history, start, damage) = match (opened.transpose().context("the session")?, self.id) {
            (Some(Opened { journal, records, start, damage, .. }), _) => (journal, records, start, damage),
            (None, Some(id)) => (store.create(id).await.context("--session-id")?, History::default(), Start::New, None),
            (None, None) => (store.start(), History::default(), Start::New, None),
        };
        if let Some(name) = &self.name {
            journal.set_name(name).await.context("--name")?;
        }
        Ok(Session {
            id: journal.id(),
            outputs: Arc::new(SavedOutputs::beside(&journal)),
            journal: Some(Arc::new(journal)),
            history,
            start,
            notices: damage.iter().map(ToString::to_string).collect(),
        })
    }

    async fn open_unsaved(&self) -> Result<Session, SetupError> {
        let mut session = Session {
            id: self.id.unwrap_or_else(Id::random),
            journal: None,
            outputs: Arc::new(SavedOutputs::temporary(&self.temp_folder)),
            history: History::default(),
            start: Start::New,
            notices: Vec::new(),
        };
        if let Some(path) = self.resumed_file().await? {
            let read = agent_session::read(path, self.resume_at, History::default()).await.context("the session")?;
            session.history = read.records;
            session.notices.extend(read.damage.iter().map(ToString::to_string));
            (session.id, session.start) =
                if self.fork { (session.id, Start::Forked) } else { (read.id, Start::Resumed) };
        }
        Ok(session)
    }

    /// `--resume-drops-turn`: a host that rewinds by one turn must not lose a prompt that it does not know about.
    async fn check_dropped_prompts(&self) -> Result<(), SetupError> {
        const REJECTED: &str = "Resume rejected by --resume-drops-turn";
        let Some(expected) = self.droppable_prompt else { return Ok(()) };
        let (Some(at), Some(path)) = (self.resume_at, self.resumed_file().await?) else {
            return Err(SetupError::new(REJECTED, "it needs --resume and --resume-session-at"));
        };
        let kept = agent_session::read(&path, Some(at), Vec::new()).await.context("the session")?.records;
        let kept: HashSet<Id> = kept.iter().map(|record| record.id).collect();
        let all = agent_session::read(&path, None, Vec::new()).await.context("the session")?.records;
        let is_prompt = |entry: &Entry| matches!(entry, Entry::User(user) if user.kind == ItemKind::Prompt);
        match all.iter().find(|record| is_prompt(&record.entry) && !kept.contains(&record.id) && record.id != expected)
        {
            Some(other) => Err(SetupError::new(REJECTED, format!("it would also drop the prompt {}", other.id))),
            None => Ok(()),
        }
    }

    /// The file that `--continue` or `--resume` means.
    async fn resumed_file(&self) -> Result<Option<PathBuf>, SetupError> {
        match (&self.resume, &self.store) {
            (None, _) => Ok(None),
            (Some(Resume::OrStart(_)), _) if !self.forks() => Ok(None),
            (Some(Resume::Latest), Some(store)) => {
                let newest = store.newest().await.context("--continue")?;
                let problem = "this folder has no session yet; --session NAME starts or resumes one";
                reject_if(newest.is_none(), "--continue", problem).map(|()| newest)
            }
            (Some(Resume::Latest), None) => {
                Err(SetupError::new("--continue", "there is no session store; set HOME or --session-dir"))
            }
            (Some(Resume::Session(query) | Resume::OrStart(query)), Some(store)) => {
                let found = store.find(query).await.map(Some).context("--resume");
                found.map_err(|error| error.with_kind(SetupErrorKind::SessionNotFound))
            }
            (Some(Resume::Session(path) | Resume::OrStart(path)), None) => Ok(Some(self.root.join(path))),
        }
    }
}
