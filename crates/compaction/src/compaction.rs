//! When history shrinks, and the little I/O that this takes.

use std::{fmt, sync::Arc};

use agent_core::{
    Compactor, Id, Model, Observer, OutputStore, ShrinkError, ToolOutput, ToolUse, async_trait,
    compaction::CompactionTrigger,
    compaction::{CompactedHistory, CompactionDecision, CompactionJob, ContextPressure},
};

use crate::{Plan, Planner, admit::admit, economy::rewrite_pays, summary};

const DEFAULT_RESULT_CHARS: usize = 30_000;

// Percentages of the usable window.
const SHRINK_FROM: u64 = 70;
/// One more batch of results, a quarter of the usable window, still leaves room to ask for a summary.
const URGENT_FROM: u64 = 85;
const NO_SUMMARY_FROM: u64 = 95;
/// All but a sliver of the whole window, as after a move to a smaller model.
const TOO_LARGE_TO_SEND_FROM: u64 = 110;

/// The standard [`Compactor`]. It keeps no state, so one can serve any number of conversations.
#[derive(Clone)]
pub struct Compaction {
    store: Option<Arc<dyn OutputStore>>,
    automatic: bool,
    economy: bool,
    result_chars: usize,
}

impl Default for Compaction {
    fn default() -> Self {
        Self { store: None, automatic: true, economy: true, result_chars: DEFAULT_RESULT_CHARS }
    }
}

impl Compaction {
    /// Sets where removed text is saved for the model to read back. Without a store it is only removed.
    #[must_use]
    pub fn store(mut self, store: Arc<dyn OutputStore>) -> Self {
        self.store = Some(store);
        self
    }

    /// Sets whether history shrinks unasked; it does by default. If not, a full window is [`CompactionDecision::WindowFull`].
    #[must_use]
    pub fn automatic(mut self, on: bool) -> Self {
        self.automatic = on;
        self
    }

    /// Sets whether history also shrinks to save money; it does by default.
    #[must_use]
    pub fn economy(mut self, on: bool) -> Self {
        self.economy = on;
        self
    }

    /// Sets the most characters of one result, other than a file's content; 30,000 by default.
    #[must_use]
    pub fn result_limit(mut self, characters: usize) -> Self {
        self.result_chars = characters;
        self
    }
}

impl fmt::Debug for Compaction {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Compaction");
        fields.field("automatic", &self.automatic).field("economy", &self.economy).finish_non_exhaustive()
    }
}

#[async_trait]
impl Compactor for Compaction {
    async fn admit(&self, call: &ToolUse, output: ToolOutput, room: u64) -> ToolOutput {
        admit(call, output, room, self.result_chars, self.store.as_deref()).await
    }

    fn due(&self, gauge: &ContextPressure<'_>) -> CompactionDecision {
        if !self.automatic {
            if fills(gauge.tokens, gauge.window, URGENT_FROM) {
                CompactionDecision::WindowFull
            } else {
                CompactionDecision::NotNeeded
            }
        } else if fills(gauge.tokens, gauge.window, SHRINK_FROM) {
            CompactionDecision::Compact(CompactionTrigger::Pressure)
        } else if self.economy && rewrite_pays(gauge) {
            CompactionDecision::Compact(CompactionTrigger::Economy)
        } else {
            CompactionDecision::NotNeeded
        }
    }

    async fn compact(
        &self,
        job: CompactionJob,
        model: &dyn Model,
        observer: &dyn Observer,
    ) -> Result<Option<CompactedHistory>, ShrinkError> {
        let pre_tokens = job.request.size.total();
        let mut planner = Planner::new(&job.items, job.window)
            .prefix_tokens(job.request.prefix.estimated_tokens())
            .measured_tokens(pre_tokens)
            .state(&job.state);
        let name = format!("history-{:.8}.txt", Id::random().to_string());
        let path = self.store.as_ref().map(|store| store.path_for(&name));
        let saving = |planner| path.as_deref().map_or(planner, |path| Planner::archive_path(planner, path));

        let mut plan = saving(planner).plan()?;
        if !is_worthwhile(&job, &plan) {
            return Ok(None);
        }
        let mut notes = None;
        if wants_summary(&job, &plan) {
            match summary::ask(&job, model, observer).await {
                Ok(text) => notes = Some(text),
                Err(error) if job.trigger == CompactionTrigger::Manual => return Err(ShrinkError::Summary(error)),
                // The digest does without, and the next request meets whatever went wrong with this one.
                Err(_) => {}
            }
        }
        if let Some(notes) = &notes {
            planner = planner.summary(notes);
            plan = saving(planner).plan()?;
        }
        if let Some(store) = &self.store
            && store.save(&name, std::mem::take(&mut plan.archive)).await.is_err()
        {
            plan = planner.plan()?;
        }
        Ok(Some(CompactedHistory::new(job.trigger, pre_tokens, plan.tokens, plan.parts)))
    }
}

fn fills(tokens: u64, window: u64, percent: u64) -> bool {
    u128::from(tokens) * 100 >= u128::from(window) * u128::from(percent)
}

/// A rewrite costs the cache and the model's thinking, so one that frees little waits until it is needed.
fn is_worthwhile(job: &CompactionJob, plan: &Plan) -> bool {
    let freed = plan.tokens_before.saturating_sub(plan.tokens);
    match job.trigger {
        CompactionTrigger::Manual => true,
        CompactionTrigger::Economy | CompactionTrigger::Pressure
            if !fills(job.request.size.total(), job.window, URGENT_FROM) =>
        {
            freed > plan.tokens_before / 10
        }
        _ => freed > 0,
    }
}

fn wants_summary(job: &CompactionJob, plan: &Plan) -> bool {
    match job.trigger {
        CompactionTrigger::Manual => !fills(job.request.size.total(), job.window, TOO_LARGE_TO_SEND_FROM),
        CompactionTrigger::StillTooLong => true,
        CompactionTrigger::Pressure => !fills(job.request.size.total(), job.window, NO_SUMMARY_FROM),
        // While the digest still lists every step, a summary would add to the bill that this is meant to cut.
        CompactionTrigger::Economy => plan.steps_left_out,
        _ => false,
    }
}
