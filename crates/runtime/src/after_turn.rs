//! The opt-in jobs that follow a successful turn, in the background.

use std::{sync::Arc, time::Duration};

use agent_context::{consolidate_memories, extract_memories, suggest_prompt};
use agent_core::{EventKind, Request, event::EventSender};
use tokio::{task::JoinSet, time::Instant};

use crate::{project::memory_folder, workshop::Workshop};

/// How long the end of a conversation waits for them.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub(crate) struct AfterTurn {
    workshop: Arc<Workshop>,
    small_model: String,
    running: JoinSet<()>,
}

impl AfterTurn {
    pub(crate) fn new(workshop: Arc<Workshop>, small_model: String) -> Self {
        Self { workshop, small_model, running: JoinSet::new() }
    }

    pub(crate) fn start(&mut self, conversation: Request, events: EventSender) {
        let config = &self.workshop.config;
        let suggest = config.options.prompt_suggestions || config.opted_in(|settings| settings.prompt_suggestions);
        let extract_to = memory_folder(config).filter(|_| config.opted_in(|settings| settings.extract_memories));
        let consolidate = memory_folder(config).filter(|_| config.opted_in(|settings| settings.consolidate_memories));
        if !suggest && extract_to.is_none() && consolidate.is_none() {
            return;
        }
        let (model, small_model) = (self.workshop.model.clone(), self.small_model.clone());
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

    /// Waits for the jobs, but not for long and not past the run's deadline.
    pub(crate) async fn finish(&mut self) {
        let latest = Instant::now() + LONGEST_WAIT;
        let deadline = self.workshop.deadline.map_or(latest, |deadline| latest.min(deadline.into()));
        while let Ok(Some(_)) = tokio::time::timeout_at(deadline, self.running.join_next()).await {}
        self.running.shutdown().await;
    }
}
