//! Watches one attempt, so that it can be charged even if it never reports its usage.

use std::{sync::Mutex, time::Duration};

use agent_core::{Block, ModelError, ModelErrorKind, ModelEvent, Observer, Reply, Request, Tokens, Usage, async_trait};
use tokio::time::Instant;

use crate::{lock, quote::cautious_prompt_tokens};

/// Thinking is billed though it may never be streamed, so time is the only sign of it. This is above today's speeds.
const OUTPUT_TOKENS_A_SECOND: f64 = 200.0;
/// What the server may have written and we never received.
const OUTPUT_TOKENS_IN_TRANSIT: u64 = 256;

/// Passes events on, and keeps what they say of the cost.
pub(crate) struct Attempt<'a> {
    pub(crate) observer: &'a dyn Observer,
    began: Instant,
    prompt_tokens: u64,
    max_tokens: u64,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    usage: Option<Usage>,
    block_tokens: u64,
}

impl<'a> Attempt<'a> {
    pub(crate) fn new(request: &Request, observer: &'a dyn Observer) -> Self {
        Self {
            observer,
            began: Instant::now(),
            prompt_tokens: cautious_prompt_tokens(request),
            max_tokens: request.max_tokens,
            seen: Mutex::default(),
        }
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    /// Whether the server may have begun to work before this failure.
    pub(crate) fn may_be_billed(&self, error: &ModelError) -> bool {
        let seen = lock(&self.seen);
        let lost_touch = matches!(error.kind, ModelErrorKind::Broken | ModelErrorKind::Stalled);
        seen.usage.is_some() || seen.block_tokens > 0 || (lost_touch && error.status.is_none_or(|status| status < 300))
    }

    /// A cautious guess for an attempt that broke off or was dropped.
    pub(crate) fn unfinished_usage(&self) -> Usage {
        let seen = lock(&self.seen);
        let by_time = (self.elapsed().as_secs_f64() * OUTPUT_TOKENS_A_SECOND) as u64;
        let output = by_time.max(seen.block_tokens.saturating_mul(2)).saturating_add(OUTPUT_TOKENS_IN_TRANSIT);
        self.filled_in(seen.usage.clone().unwrap_or_default(), output)
    }

    /// A cautious guess for a complete reply, if its server counted nothing.
    pub(crate) fn uncounted_usage(&self, reply: &Reply) -> Option<Usage> {
        let output = || reply.message.estimated_tokens().saturating_mul(2);
        (reply.usage.tokens == Tokens::default()).then(|| self.filled_in(reply.usage.clone(), output()))
    }

    fn filled_in(&self, mut usage: Usage, output: u64) -> Usage {
        if usage.tokens.prompt() == 0 {
            usage.tokens.cache_write_5m = self.prompt_tokens;
        }
        usage.tokens.output = usage.tokens.output.max(output.min(self.max_tokens));
        usage
    }

    fn note_block(&self, block: &Block) {
        lock(&self.seen).block_tokens += block.estimated_tokens();
    }
}

#[async_trait]
impl Observer for Attempt<'_> {
    async fn observe(&self, event: ModelEvent) {
        match &event {
            ModelEvent::Usage(usage) => lock(&self.seen).usage = Some(usage.clone()),
            ModelEvent::Block(block) => self.note_block(block),
            _ => {}
        }
        self.observer.observe(event).await;
    }
}
