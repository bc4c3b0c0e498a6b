//! Which session a run writes, and what it goes on from.

use std::{collections::HashSet, path::PathBuf, sync::Arc};

use agent_core::{Entry, History, Id, ItemKind, Journal};
use agent_session::{Fork, Opened, SavedOutputs, SessionJournal, Start, Store};

use crate::{Resume, SetupError, SetupErrorKind, config::Config, error::About};

/// Gets a session's file and the lines of each write to it.
pub(crate) type Mirror = Arc<dyn Fn(&std::path::Path, &str) + Send + Sync>;

pub(crate) struct Session {
    pub id: Id,
    pub journal: Option<Arc<SessionJournal>>,
    pub outputs: Arc<SavedOutputs>,
    pub history: History,
    pub start: Start,
    pub notices: Vec<String>,
}

/// Removes a new fork's file if the set-up fails. It would hold its id against a second try, and be what `--continue` finds.
pub(crate) struct UnusedFork(Option<PathBuf>);

impl UnusedFork {
    pub(crate) fn of(session: &Session) -> Self {
        Self(session.journal.as_ref().filter(|_| session.start == Start::Forked).and_then(|journal| journal.path()))
    }

    pub(crate) fn keep(mut self) {
        self.0 = None;
    }
}

impl Drop for UnusedFork {
    fn drop(&mut self) {
        let _ = self.0.take().map(std::fs::remove_file);
    }
}

pub(crate) fn store(config: &Config) -> Option<Store> {
    match &config.options.session_dir {
        Some(folder) => Some(Store::flat(config.locate(folder), &config.root)),
        None => Some(Store::projects(config.user_folder.as_ref()?.join("projects"), &config.root)),
    }
}

pub(crate) fn temporary_folder(config: &Config) -> PathBuf {
    let named = config.environment.path("TMPDIR").filter(|folder| folder.is_dir());
    let folder = named.unwrap_or_else(|| "/tmp".into());
    folder.canonicalize().unwrap_or(folder)
}

impl Session {
    pub(crate) async fn open(config: &Config, mirror: Option<Mirror>) -> Result<Self, SetupError> {
        let options = &config.options;

        let store = store(config).map(|store| match mirror {
            Some(mirror) => store.with_mirror(move |path, lines| mirror(path, lines)),
            None => store,
        });
        let unusable = match &store {
            _ if options.no_session_persistence => return Self::unsaved(config, store.as_ref()).await,
            Some(store) => match tokio::join!(store.check_writable(), naming_branch(store.clone(), config)) {
                (Ok(()), store) => return Self::saved(config, &store).await,
                (Err(error), _) => error.to_string(),
            },
            None => "neither HOME nor CLAUDE_CONFIG_DIR is set".to_owned(),
        };
        // A caller who names a store or a session counts on finding it again.
        if options.session_dir.is_some() || matches!(options.resume, Some(Resume::OrStart(_))) {
            return Err(SetupError::new("the session cannot be saved", unusable));
        }
        let mut session = Self::unsaved(config, store.as_ref()).await?;
        session.notices.push(format!("This session will not be saved: {unusable}. --session-dir names another place."));
        Ok(session)
    }

    async fn saved(config: &Config, store: &Store) -> Result<Self, SetupError> {
        let options = &config.options;
        let mut fork = Fork::default();
        (fork.id, fork.up_to) = (options.session_id, options.resume_session_at);
        let forks = options.fork_session || fork.up_to.is_some();
        let opened = match (&options.resume, earlier_file(config, Some(store)).await?) {
            (Some(Resume::OrStart(name)), _) if !forks => Some(store.open_named(name, History::default()).await),
            (_, Some(path)) if forks => Some(store.fork(path, fork, History::default()).await),
            (_, Some(path)) => Some(store.resume(path, History::default()).await),
            (_, None) => None,
        };
        let (journal, history, start, damage) = match (opened.transpose().about("the session")?, options.session_id) {
            (Some(Opened { journal, records, start, damage, .. }), _) => (journal, records, start, damage),
            (None, Some(id)) => (store.create(id).await.about("--session-id")?, History::default(), Start::New, None),
            (None, None) => (store.start(), History::default(), Start::New, None),
        };
        if let Some(name) = &options.name {
            journal.set_name(name).await.about("--name")?;
        }
        Ok(Self {
            id: journal.id(),
            outputs: Arc::new(SavedOutputs::beside(&journal)),
            journal: Some(Arc::new(journal)),
            history,
            start,
            notices: damage.iter().map(ToString::to_string).collect(),
        })
    }

    async fn unsaved(config: &Config, store: Option<&Store>) -> Result<Self, SetupError> {
        let options = &config.options;
        let mut session = Self {
            id: options.session_id.unwrap_or_else(Id::random),
            journal: None,
            outputs: Arc::new(SavedOutputs::temporary(&temporary_folder(config))),
            history: History::default(),
            start: Start::New,
            notices: Vec::new(),
        };
        if let Some(path) = earlier_file(config, store).await? {
            let read =
                agent_session::read(path, options.resume_session_at, History::default()).await.about("the session")?;
            session.history = read.records;
            session.notices.extend(read.damage.iter().map(ToString::to_string));
            (session.id, session.start) =
                if options.fork_session { (session.id, Start::Forked) } else { (read.id, Start::Resumed) };
        }
        Ok(session)
    }
}

async fn naming_branch(store: Store, config: &Config) -> Store {
    let root = config.root.clone();
    match tokio::task::spawn_blocking(move || agent_context::current_branch(&root)).await {
        Ok(Some(branch)) => store.with_git_branch(branch),
        _ => store,
    }
}

/// A host that rewinds by one turn must not lose a prompt that it has not heard of.
pub(crate) async fn check_dropped_turn(config: &Config) -> Result<(), SetupError> {
    const REJECTED: &str = "Resume rejected by --resume-drops-turn";
    let Some(expected) = config.options.resume_drops_turn else { return Ok(()) };
    let (Some(at), Some(path)) =
        (config.options.resume_session_at, earlier_file(config, store(config).as_ref()).await?)
    else {
        return Err(SetupError::new(REJECTED, "it needs --resume and --resume-session-at"));
    };
    let kept = agent_session::read(&path, Some(at), Vec::new()).await.about("the session")?.records;
    let kept: HashSet<Id> = kept.iter().map(|record| record.id).collect();
    let all = agent_session::read(&path, None, Vec::new()).await.about("the session")?.records;
    let is_prompt = |entry: &Entry| matches!(entry, Entry::User(user) if user.kind == ItemKind::Prompt);
    match all.iter().find(|record| is_prompt(&record.entry) && !kept.contains(&record.id) && record.id != expected) {
        Some(other) => Err(SetupError::new(REJECTED, format!("it would also drop the prompt {}", other.id))),
        None => Ok(()),
    }
}

/// The file that `--continue` or `--resume` means.
async fn earlier_file(config: &Config, store: Option<&Store>) -> Result<Option<PathBuf>, SetupError> {
    match (&config.options.resume, store) {
        (None, _) => Ok(None),
        (Some(Resume::OrStart(_)), _) if !config.options.fork_session && config.options.resume_session_at.is_none() => {
            Ok(None)
        }
        (Some(Resume::Latest), Some(store)) => match store.newest().await.about("--continue")? {
            None => Err(SetupError::new(
                "--continue",
                "this folder has no session yet; --session NAME starts or resumes one",
            )),
            newest => Ok(newest),
        },
        (Some(Resume::Latest), None) => {
            Err(SetupError::new("--continue", "there is no session store; set HOME or --session-dir"))
        }
        (Some(Resume::Session(query) | Resume::OrStart(query)), Some(store)) => {
            let found = store.find(query).await.map(Some).about("--resume");
            found.map_err(|error| error.of_kind(SetupErrorKind::SessionNotFound))
        }
        (Some(Resume::Session(path) | Resume::OrStart(path)), None) => Ok(Some(config.root.join(path))),
    }
}
