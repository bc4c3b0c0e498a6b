//! `--record` and `--replay`, which sit between every conversation and the model stack.

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use agent_core::{
    End, EndClass, Model, ModelError, ModelErrorKind, Observer, Reply, Request, SubagentTask, async_trait,
};
use agent_replay::{Comparison, Player, Recorder, Surroundings};

use crate::{
    SetupError,
    error::{ResultExt, reject_if},
    memory::MemoryConfig,
    secrets::masked,
    sources::Sources,
};

pub(crate) struct RecordingConfig {
    file: PathBuf,
    /// The flag and its value as the user wrote them, for errors.
    flag: String,
    /// How a replay is compared with its recording; `None` to record.
    replay: Option<Comparison>,
    surroundings: Surroundings,
}

impl RecordingConfig {
    /// `None` if the run neither records nor replays.
    pub(crate) fn resolve(sources: &Sources, memory: &MemoryConfig) -> Result<Option<Self>, SetupError> {
        let Sources { options, paths, .. } = sources;
        reject_if(options.replay_exact && options.replay.is_none(), "--replay-exact", "it needs --replay")?;
        let comparison = if options.replay_exact { Comparison::Exact } else { Comparison::Outcomes };
        let (flag, file, replay) = match (&options.record, &options.replay) {
            (None, None) => return Ok(None),
            (Some(file), None) => ("--record", file, None),
            (None, Some(file)) => ("--replay", file, Some(comparison)),
            (Some(_), Some(_)) => return Err(SetupError::new("--record", "it cannot be used with --replay")),
        };
        let mut surroundings = masked::surroundings(&sources.secrets, &paths.root).volatile_tokens(is_task_id);
        let home = paths.home.iter().map(|folder| ("home".to_owned(), folder));
        let memory = memory.folder.iter().map(|folder| ("memory".to_owned(), folder));
        let added = paths.added_folders.iter().zip(1..).map(|(folder, number)| (format!("added-{number}"), folder));
        for (name, folder) in home.chain(memory).chain(added) {
            surroundings = surroundings.folder(name, folder);
        }
        Ok(Some(Self { file: paths.absolute(file), flag: format!("{flag} {}", file.display()), replay, surroundings }))
    }

    pub(crate) fn with_scratch_folder(self, folder: Option<PathBuf>) -> Self {
        let surroundings = folder.into_iter().fold(self.surroundings, |all, folder| all.folder("scratch", folder));
        Self { surroundings, ..self }
    }

    /// In a replay, the model that takes the providers' place, so that no credential is needed.
    pub(crate) fn offline_model(&self) -> Option<Arc<dyn Model>> {
        self.replay.is_some().then(|| Arc::new(Offline) as _)
    }
}

/// Gives each conversation its model: the real one, one that records, or one that replays.
#[derive(Clone)]
pub(crate) enum RecordReplay {
    Off(Arc<dyn Model>),
    Recording(Recorder),
    /// The flag says whether the current turn is the last.
    Replaying(Player, Arc<AtomicBool>),
}

impl RecordReplay {
    /// `outputs` is the folder of the session's saved tool outputs.
    pub(crate) async fn open(
        config: Option<RecordingConfig>,
        model: Arc<dyn Model>,
        outputs: &Path,
    ) -> Result<Self, SetupError> {
        let Some(RecordingConfig { file, flag, replay, surroundings }) = config else { return Ok(Self::Off(model)) };
        let surroundings = surroundings.folder("outputs", outputs);
        Ok(match replay {
            None => Self::Recording(Recorder::create(model, file, surroundings).await.context(flag)?),
            Some(comparison) => {
                Self::Replaying(Player::open(file, surroundings, comparison).await.context(flag)?, Arc::default())
            }
        })
    }

    /// The model for the main conversation, or for this subagent's.
    pub(crate) fn conversation_model(&self, subagent: Option<&SubagentTask>) -> Arc<dyn Model> {
        match self {
            Self::Off(model) => model.clone(),
            Self::Recording(main) => Arc::new(subagent.map_or_else(|| main.clone(), |task| main.subagent(task))),
            Self::Replaying(main, _) => Arc::new(subagent.map_or_else(|| main.clone(), |task| main.subagent(task))),
        }
    }

    /// The model for requests outside any conversation: those of tools and of after-turn jobs.
    pub(crate) fn side_model(&self) -> Arc<dyn Model> {
        match self {
            Self::Off(model) => model.clone(),
            Self::Recording(main) => Arc::new(main.side_requests()),
            Self::Replaying(main, _) => Arc::new(main.side_requests()),
        }
    }

    /// Says that the next turn is the last, so that a replay fails if the recording holds further turns.
    pub(crate) fn mark_last_turn(&self) {
        if let Self::Replaying(_, is_last) = self {
            is_last.store(true, Ordering::Relaxed);
        }
    }

    /// Ends the turn in the recording. Returns the failure to report instead of `end`, with its message, if the recording
    /// could not be written or the replay diverged.
    pub(crate) fn end_turn(&self, end: &End) -> Option<(End, String)> {
        let is_success = end.class() == EndClass::Success;
        match self {
            Self::Off(_) => None,
            Self::Recording(recorder) => {
                let error = recorder.end_turn().err()?;
                let end = if is_success { End::JournalFailed } else { end.clone() };
                Some((end, format!("The recording is incomplete: {error}.")))
            }
            Self::Replaying(player, is_last) => {
                let must_be_used_up = is_success && is_last.load(Ordering::Relaxed);
                let divergence =
                    player.end_turn().and_then(|()| if must_be_used_up { player.finish() } else { Ok(()) });
                let was_cut_off = end.class() == EndClass::Interrupted || *end == End::Timeout;
                divergence.err().filter(|_| !was_cut_off).map(|found| (End::ReplayDiverged, found.to_string()))
            }
        }
    }
}

struct Offline;

#[async_trait]
impl Model for Offline {
    async fn call(&self, _: Request, _: &dyn Observer) -> Result<Reply, ModelError> {
        Err(ModelError::new(ModelErrorKind::InvalidRequest, "a replay asks no model"))
    }
}

/// Whether a word is the random id of a subagent, a background command or a saved output.
fn is_task_id(word: &str) -> bool {
    let digits = word.strip_prefix(['a', 'b', 'o']);
    digits.is_some_and(|digits| digits.len() == 8 && digits.bytes().all(|digit| digit.is_ascii_hexdigit()))
}
