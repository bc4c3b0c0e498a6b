//! Decides when to compact, and does the I/O around a plan: asking for a summary and saving what is removed.

use std::sync::Arc;

use agent_core::{
    Compactor, Id, ItemKind, Model, Observer, OutputStore, ShrinkError, ToolOutput, ToolUse, async_trait,
    compaction::{
        CompactedHistory, CompactedItem, CompactionDecision, CompactionJob, CompactionTrigger, ContextPressure,
    },
};
use tracing::Instrument;

use crate::{Plan, Planner, economy::compaction_pays, output_cap::cap_output, summary};

const DEFAULT_RESULT_CHARS: usize = 30_000;

// Percentages of the usable window.
const COMPACT_FROM: u64 = 70;
/// From here compaction is urgent. It leaves room for one more batch of results, and then for a summary request.
const URGENT_FROM: u64 = 85;
const NO_SUMMARY_FROM: u64 = 95;
/// From here the history nearly fills the whole window, as after a move to a smaller model, and cannot be summarised.
const TOO_LARGE_TO_SEND_FROM: u64 = 110;

/// The standard [`Compactor`]. It keeps no state, so one can serve any number of conversations.
#[derive(Clone, derive_more::Debug)]
#[debug("Compaction {{ automatic: {automatic}, economy: {economy} }}")]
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
    pub fn store(self, store: Arc<dyn OutputStore>) -> Self {
        Self { store: Some(store), ..self }
    }

    /// Sets whether compaction is automatic; it is by default. If not, a full window is
    /// [`CompactionDecision::WindowFull`].
    #[must_use]
    pub fn automatic(self, on: bool) -> Self {
        Self { automatic: on, ..self }
    }

    /// Sets whether history is also compacted to save money; it is by default.
    #[must_use]
    pub fn economy(self, on: bool) -> Self {
        Self { economy: on, ..self }
    }

    /// Sets the most characters of one result, other than a file's content; 30,000 by default.
    #[must_use]
    pub fn result_limit(self, characters: usize) -> Self {
        Self { result_chars: characters, ..self }
    }

    async fn run(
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
                // The digest works without a summary, and the next request will report a lasting error.
                Err(error) => tracing::debug!(%error, "compacting without a summary"),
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

#[async_trait]
impl Compactor for Compaction {
    async fn cap_output(&self, call: &ToolUse, output: ToolOutput, room: u64) -> ToolOutput {
        cap_output(call, output, room, self.result_chars, self.store.as_deref()).await
    }

    fn should_compact(&self, pressure: &ContextPressure<'_>) -> CompactionDecision {
        if !self.automatic {
            let is_full = fills(pressure.tokens, pressure.window, URGENT_FROM);
            if is_full { CompactionDecision::WindowFull } else { CompactionDecision::NotNeeded }
        } else if fills(pressure.tokens, pressure.window, COMPACT_FROM) {
            CompactionDecision::Compact(CompactionTrigger::Pressure)
        } else if self.economy && compaction_pays(pressure) {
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
        let span = tracing::info_span!("compaction", trigger = ?job.trigger, tokens = job.request.size.total());
        self.run(job, model, observer).instrument(span).await
    }
}

fn fills(tokens: u64, window: u64, percent: u64) -> bool {
    u128::from(tokens) * 100 >= u128::from(window) * u128::from(percent)
}

/// Compaction loses the prompt cache and the model's thinking, so one that frees little waits until it is needed.
fn is_worthwhile(job: &CompactionJob, plan: &Plan) -> bool {
    let freed = plan.tokens_before.saturating_sub(plan.tokens);
    match job.trigger {
        CompactionTrigger::Manual => true,
        // The run may be resumed with more money, so history is given up only for a request that can still do some work.
        CompactionTrigger::Budget => {
            let newest_result = job.items.iter().rfind(|item| item.kind == ItemKind::ToolResult);
            freed > plan.tokens_before / 4
                && newest_result.is_none_or(|item| plan.parts.contains(&CompactedItem::Keep(item.id)))
        }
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
