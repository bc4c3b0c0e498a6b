//! `--record` and `--replay`: what stands between every conversation and the model stack.

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use agent_core::{
    End, EndClass, Model, ModelError, ModelErrorKind, Observer, Reply, Request, SubagentTask, async_trait,
};
use agent_replay::{Comparison, Player, Recorder, Surroundings};

use crate::{SetupError, assembly::blocking, config::Config, error::About, permissions, project::memory_folder};

/// Gives each conversation its model.
#[derive(Clone)]
pub(crate) enum Tape {
    Off(Arc<dyn Model>),
    Recording(Recorder),
    /// With whether the turn under way is the last.
    Playing(Player, Arc<AtomicBool>),
}

impl Tape {
    /// `outputs` is the folder of this session's saved outputs.
    pub(crate) async fn open(config: &Arc<Config>, model: Arc<dyn Model>, outputs: &Path) -> Result<Self, SetupError> {
        let options = &config.options;
        match (&options.record, &options.replay) {
            (None, None) => Ok(Self::Off(model)),

            (Some(file), _) => {
                let recorder = Recorder::create(model, config.locate(file), surroundings(config, outputs).await?);
                recorder.await.map(Self::Recording).about(format!("--record {}", file.display()))
            }
            (None, Some(file)) => {
                let comparison = if options.replay_exact { Comparison::Exact } else { Comparison::Outcomes };
                let player = Player::open(config.locate(file), surroundings(config, outputs).await?, comparison);
                player
                    .await
                    .map(|player| Self::Playing(player, Arc::default()))
                    .about(format!("--replay {}", file.display()))
            }
        }
    }

    /// For the main conversation, or for this subagent's.
    pub(crate) fn conversation(&self, subagent: Option<&SubagentTask>) -> Arc<dyn Model> {
        match self {
            Self::Off(model) => model.clone(),
            Self::Recording(main) => Arc::new(subagent.map_or_else(|| main.clone(), |task| main.subagent(task))),
            Self::Playing(main, _) => Arc::new(subagent.map_or_else(|| main.clone(), |task| main.subagent(task))),
        }
    }

    /// For the requests of tools and of the jobs after a turn.
    pub(crate) fn aside(&self) -> Arc<dyn Model> {
        match self {
            Self::Off(model) => model.clone(),
            Self::Recording(main) => Arc::new(main.aside()),
            Self::Playing(main, _) => Arc::new(main.aside()),
        }
    }

    /// Has the next turn answer for the recorded prompts that are never given.
    pub(crate) fn expect_no_further_turn(&self) {
        if let Self::Playing(_, is_last) = self {
            is_last.store(true, Ordering::Relaxed);
        }
    }

    /// The failure and its cause, if a turn that is about to end this way left its recording incomplete or diverged.
    pub(crate) fn end_turn(&self, end: &End) -> Option<(End, String)> {
        let is_success = end.class() == EndClass::Success;
        match self {
            Self::Off(_) => None,
            Self::Recording(recorder) => {
                let error = recorder.end_turn().err()?;
                let end = if is_success { End::JournalFailed } else { end.clone() };
                Some((end, format!("The recording is incomplete: {error}.")))
            }
            Self::Playing(player, is_last) => {
                let must_be_used_up = is_success && is_last.load(Ordering::Relaxed);
                let divergence =
                    player.end_turn().and_then(|()| if must_be_used_up { player.finish() } else { Ok(()) });
                let was_cut_off = end.class() == EndClass::Interrupted || *end == End::Timeout;
                divergence.err().filter(|_| !was_cut_off).map(|found| (End::ReplayDiverged, found.to_string()))
            }
        }
    }
}

/// What takes the providers' place in a replay, so that no credential is looked for.
pub(crate) fn provider(config: &Config) -> Option<Arc<dyn Model>> {
    config.options.replay.as_ref().map(|_| Arc::new(Disconnected) as Arc<dyn Model>)
}

struct Disconnected;

#[async_trait]
impl Model for Disconnected {
    async fn call(&self, _: Request, _: &dyn Observer) -> Result<Reply, ModelError> {
        Err(ModelError::new(ModelErrorKind::InvalidRequest, "a replay asks no model"))
    }
}

async fn surroundings(config: &Arc<Config>, outputs: &Path) -> Result<Surroundings, SetupError> {
    let mut folders = vec![("outputs".to_owned(), outputs.to_path_buf())];
    folders.extend(config.home.clone().map(|home| ("home".to_owned(), home)));
    folders.extend(memory_folder(config).map(|memory| ("memory".to_owned(), memory)));
    let added = blocking(config, permissions::added_folders).await?;
    folders.extend(added.into_iter().zip(1..).map(|(folder, number)| (format!("added-{number}"), folder)));
    let base = Surroundings::new(&config.root).secrets(config.secrets.clone()).volatile_tokens(is_task_id);
    Ok(folders.into_iter().fold(base, |surroundings, (name, folder)| surroundings.folder(name, folder)))
}

/// The random name of a subagent, a background command or a saved output.
fn is_task_id(word: &str) -> bool {
    let digits = word.strip_prefix(['a', 'b', 'o']);
    digits.is_some_and(|digits| digits.len() == 8 && digits.bytes().all(|digit| digit.is_ascii_hexdigit()))
}
