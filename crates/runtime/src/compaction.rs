//! When history is compacted, and how long a tool result may be.

use std::sync::Arc;

use agent_compaction::Compaction;
use agent_core::OutputStore;

use crate::{SetupError, sources::Sources};

pub(crate) struct CompactionConfig {
    pub automatic: bool,
    /// Whether history is also compacted early where that saves money.
    economy: bool,
    max_result_characters: Option<usize>,
}

impl CompactionConfig {
    pub(crate) fn resolve(sources: &Sources) -> Result<Self, SetupError> {
        Ok(Self {
            automatic: !sources.environment.is_on("DISABLE_AUTO_COMPACT"),
            economy: !sources.options.full_context,
            max_result_characters: sources.environment.parse("BASH_MAX_OUTPUT_LENGTH")?,
        })
    }

    pub(crate) fn build(self, outputs: Arc<dyn OutputStore>) -> Compaction {
        let compaction = Compaction::default().store(outputs).automatic(self.automatic).economy(self.economy);
        self.max_result_characters.into_iter().fold(compaction, Compaction::result_limit)
    }
}
