//! The opt-in jobs that run in the background after a successful turn.

use std::{path::PathBuf, sync::Arc, time::Duration};

use agent_context::{consolidate_memories, extract_memories, suggest_prompt};
use agent_core::{EventKind, Model, Request, event::EventSender};
use tokio::{task::JoinSet, time::Instant};

use crate::{limits::Limits, memory::MemoryConfig, models::ModelConfig, sources::Sources};

/// How long closing an agent waits for the jobs.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(crate) struct AfterTurnConfig {
    suggest_prompt: bool,
    /// The folder in which new memories are saved, if that job is on.
    extract_to: Option<PathBuf>,
    /// The memory folder to consolidate, if that job is on.
    consolidate: Option<PathBuf>,
    small_model: String,
}

impl AfterTurnConfig {
    pub(crate) fn resolve(sources: &Sources, models: &ModelConfig, memory: &MemoryConfig) -> Self {
        Self {
            suggest_prompt: sources.options.prompt_suggestions || sources.opted_in(|file| file.prompt_suggestions),
            extract_to: memory.folder.clone().filter(|_| sources.opted_in(|file| file.extract_memories)),
            consolidate: memory.folder.clone().filter(|_| sources.opted_in(|file| file.consolidate_memories)),
            small_model: models.small_model.clone(),
        }
    }

    pub(crate) fn build(self, model: Arc<dyn Model>, limits: Limits) -> AfterTurnJobs {
        AfterTurnJobs { config: self, model, deadline: limits.deadline.map(Into::into), running: JoinSet::new() }
    }
}

pub(crate) struct AfterTurnJobs {
    config: AfterTurnConfig,
    model: Arc<dyn Model>,
    deadline: Option<Instant>,
    running: JoinSet<()>,
}

impl AfterTurnJobs {
    pub(crate) fn start(&mut self, conversation: Request, events: EventSender) {
        let AfterTurnConfig { suggest_prompt: suggest, extract_to, consolidate, small_model } = self.config.clone();
        if !suggest && extract_to.is_none() && consolidate.is_none() {
            return;
        }
        let model = self.model.clone();
        while self.running.try_join_next().is_some() {}
        self.running.spawn(async move {
            if suggest && let Ok(Some(prompt)) = suggest_prompt(&*model, &conversation, &small_model).await {
                events.emit(EventKind::PromptSuggested(prompt)).await;
            }
            if let Some(folder) = extract_to
                && let Err(error) = extract_memories(&*model, &conversation, &small_model, &folder).await
            {
                events.notice(format!("No memories were saved: {error}")).await;
            }
            if let Some(folder) = consolidate
                && let Err(error) = consolidate_memories(&*model, &small_model, &folder).await
            {
                events.notice(format!("The memory folder was not consolidated: {error}")).await;
            }
        });
    }

    /// Waits for the jobs, for a limited time and never past the run's deadline.
    pub(crate) async fn finish(&mut self) {
        let latest = Instant::now() + LONGEST_WAIT;
        let deadline = self.deadline.map_or(latest, |deadline| latest.min(deadline));
        while let Ok(Some(_)) = tokio::time::timeout_at(deadline, self.running.join_next()).await {}
        self.running.shutdown().await;
    }
}
