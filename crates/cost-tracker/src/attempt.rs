//! Watches one attempt, so that it can be charged even if it never reports its usage.

use std::{sync::Arc, time::Duration};

use agent_core::{
    Block, ModelError, ModelErrorKind, ModelEvent, Observer, Reply, Request, StopReason, Tokens, Usage, async_trait,
    message::estimate_tokens,
    model::{PromptSize, StreamProgress},
};
use parking_lot::Mutex;
use tokio::time::Instant;

/// Thinking is billed though it may never be streamed, so time is the only sign of it. This is above today's speeds.
const OUTPUT_TOKENS_PER_SECOND: f64 = 200.0;
/// What the server may have written and we never received.
const OUTPUT_TOKENS_IN_TRANSIT: u64 = 256;

/// An observer that forwards one attempt's events, and keeps what they say about its cost.
pub(crate) struct Attempt<'a> {
    pub(crate) observer: &'a dyn Observer,
    began: Instant,
    size: PromptSize,
    max_prompt: u64,
    max_tokens: u64,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    usage: Option<Usage>,
    received: StreamProgress,
    block_tokens: u64,
    searches: u64,
}

impl<'a> Attempt<'a> {
    pub(crate) fn new(request: &Request, max_prompt: u64, observer: &'a dyn Observer) -> Self {
        Self {
            observer,
            began: Instant::now(),
            size: request.size,
            max_prompt,
            max_tokens: request.max_tokens,
            progress: Mutex::default(),
        }
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    /// Whether the server may have begun to work before this failure.
    pub(crate) fn may_be_billed(&self, error: &ModelError) -> bool {
        let progress = self.progress.lock();
        let connection_lost = matches!(error.kind, ModelErrorKind::Broken | ModelErrorKind::Stalled);
        // The Responses API turns a request away inside a stream that has begun, with no counts.
        let was_turned_away = progress.received.content_bytes == 0
            && matches!(
                error.kind,
                ModelErrorKind::RateLimited | ModelErrorKind::Billing | ModelErrorKind::PromptTooLong { .. }
            );
        progress.usage.as_ref().is_some_and(|usage| !was_turned_away || usage.tokens.prompt() > 0)
            || progress.block_tokens > 0
            || (connection_lost && error.status.is_none_or(|status| status < 300))
    }

    /// The model that the server named.
    pub(crate) fn reported_model(&self) -> Option<Arc<str>> {
        self.progress.lock().received.model.clone()
    }

    /// A high estimate of the usage of an attempt that broke off or was dropped.
    pub(crate) fn unfinished_usage(&self) -> Usage {
        let progress = self.progress.lock();
        let mut usage = progress.usage.clone().unwrap_or_default();
        let arrived = progress.block_tokens.max(estimate_tokens(progress.received.content_bytes));
        let output = self.output_by_time().max(arrived.saturating_mul(2)).saturating_add(OUTPUT_TOKENS_IN_TRANSIT);
        self.fill_prompt(&mut usage.tokens, &progress.received);
        self.fill_output(&mut usage.tokens, output, progress.searches);
        usage
    }

    /// A complete reply's usage with a high estimate for each count that it lacks, or `None` if it lacks none.
    pub(crate) fn completed_usage(&self, reply: &Reply) -> Option<Usage> {
        let progress = self.progress.lock();
        let mut usage = reply.usage.clone();
        self.fill_prompt(&mut usage.tokens, &progress.received);
        if progress.received.lacks_output || (usage.tokens.output == 0 && !reply.message.content().is_empty()) {
            let written = reply.message.estimated_tokens().saturating_mul(2);
            let output = match reply.stop_reason {
                StopReason::MaxTokens => self.max_tokens,
                _ if reply.message.content().iter().any(Block::is_thinking) => written.max(self.output_by_time()),
                _ => written,
            };
            self.fill_output(&mut usage.tokens, output, progress.searches);
        }
        (usage != reply.usage).then_some(usage)
    }

    /// The conversation's size after a reply with incomplete counts. The next request's price is computed from it.
    pub(crate) fn context_tokens(&self, reply: &Reply, completed: &Usage) -> Option<u64> {
        let reported = reply.usage.tokens.prompt();
        let prompt = if completed.tokens.prompt() == reported { reported } else { reported.max(self.size.total()) };
        // With no count at all, the whole conversation stays an estimate.
        (reported > 0).then(|| prompt.saturating_add(completed.tokens.output))
    }

    fn output_by_time(&self) -> u64 {
        (self.elapsed().as_secs_f64() * OUTPUT_TOKENS_PER_SECOND) as u64
    }

    /// Adds the unreported rest of the prompt to the most expensive token class that has no count.
    fn fill_prompt(&self, tokens: &mut Tokens, received: &StreamProgress) {
        let rest = self.max_prompt.saturating_sub(tokens.prompt());
        // A server that has no cache gives no cache counts either, but its input is then the whole prompt.
        let min_new = self.size.estimated / 2;
        let omits_new = tokens.input < min_new && tokens.prompt() < self.size.measured.saturating_add(min_new);
        let is_short = omits_new || tokens.prompt() < self.size.total() / 2;
        if tokens.prompt() == 0 || (received.lacks_cache_write && (is_short || received.lacks_input)) {
            tokens.cache_write_5m += rest;
        } else if received.lacks_input {
            tokens.input += rest;
        } else if received.lacks_cache_read && is_short {
            tokens.cache_read += rest;
        }
    }

    fn fill_output(&self, tokens: &mut Tokens, output: u64, searches: u64) {
        tokens.output = tokens.output.max(output.min(self.max_tokens));
        tokens.web_searches = tokens.web_searches.max(searches);
    }

    fn note_block(&self, block: &Block) {
        let mut progress = self.progress.lock();
        progress.block_tokens += block.estimated_tokens();
        progress.searches += u64::from(matches!(block, Block::Other(fields) if fields["name"] == "web_search"));
    }
}

#[async_trait]
impl Observer for Attempt<'_> {
    async fn observe(&self, event: ModelEvent) {
        match &event {
            ModelEvent::Usage(usage) => self.progress.lock().usage = Some(usage.clone()),
            ModelEvent::Received(received) => return self.progress.lock().received = received.clone(),
            ModelEvent::Block(block) => self.note_block(block),
            _ => {}
        }
        self.observer.observe(event).await;
    }
}
