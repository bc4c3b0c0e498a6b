//! The API: it checks each request, bills it, and answers well or badly.

use std::time::Duration;

use agent_core::{
    Block, Message, Model, ModelError, ModelErrorKind, ModelEvent, Observer, Reply, Request, RequestPurpose,
    StopReason, Tokens, ToolUse, Usage, async_trait,
};
use serde_json::json;
use tokio::time::sleep;

use crate::{
    requests,
    setup::invoice,
    world::{World, WorldState},
};

const TOKENS_A_SECOND: u64 = 100;

impl WorldState {
    fn tokens_of(&self, request: &Request, messages: usize) -> u64 {
        let estimate = request.messages[..messages].iter().map(Message::estimated_tokens).sum::<u64>();
        (request.prefix.estimated_tokens() + estimate) * self.setup.density / 100
    }

    /// The prompt's tokens, or why the request is turned away.
    fn admit(&mut self, request: &Request) -> Result<Tokens, ModelError> {
        use ModelErrorKind::*;
        let (tokens, limit) = (self.tokens_of(request, request.messages.len()), self.setup.real_window);
        let Request { purpose, model, max_tokens, .. } = request;
        self.trace(format_args!("{purpose:?} request to {model}: {tokens} tokens in, {max_tokens} allowed out"));
        self.counters.add("requests", 1);
        let shared = if *purpose == RequestPurpose::Background { None } else { requests::check(self, request, tokens) };
        let vague = PromptTooLong { tokens: None, limit: None };
        let kind = if tokens > limit {
            if self.percent(30) { vague } else { PromptTooLong { tokens: Some(tokens), limit: Some(limit) } }
        } else if self.percent(self.setup.fault_rate) {
            let transient = [Connect, Stalled, RateLimited, Overloaded, Overloaded, Server];
            let permanent = [UnknownModel, InvalidRequest, ThinkingRejected, MediaRejected, vague, vague];
            (if self.percent(70) { transient } else { permanent })[self.rng.usize(..6)]
        } else {
            let cache_read = shared.filter(|_| !self.percent(5)).map_or(0, |shared| self.tokens_of(request, shared));
            return Ok(Tokens::new(0, 0).with_cache_read(cache_read).with_cache_writes(tokens - cache_read, 0));
        };
        self.trace(format_args!("  fails: {kind:?}"));
        Err(ModelError::new(kind, "simulated"))
    }

    fn call(&mut self) -> Block {
        let id = match self.percent(5) {
            true => ["same", "", "odd.id"][self.rng.usize(..3)].to_owned(),
            false => format!("call_{}", self.rng.u32(..)),
        };
        let (tool, input) = match self.rng.u32(..100) {
            _ if self.setup.is_stuck => ("Poll", json!({})),
            0..2 => ("Run", json!([])),
            2..8 => ("Delegate", json!({})),
            8..20 => ("Write", json!({"content": self.text_within(0.1)})),
            20..50 => ("Read", json!({"file_path": self.rng.u32(..5)})),
            _ => ("Run", json!({"command": self.rng.u32(..)})),
        };
        Block::ToolUse(ToolUse::new(id, tool, input))
    }

    fn blocks(&mut self, request: &Request) -> Vec<Block> {
        let mut blocks = Vec::new();
        if self.percent(40) {
            let signature = if self.percent(5) { String::new() } else { self.sent.sign(request) };
            blocks.push(Block::thinking(self.text(30), signature));
        }
        if self.percent(self.setup.fault_rate / 2) {
            blocks.push(Block::text(" \n"));
            return blocks;
        }
        if request.messages.last().is_some_and(|last| last.text().contains(requests::LAST_CALL)) && self.percent(60) {
            blocks.push(Block::ToolUse(ToolUse::new(format!("call_{}", self.rng.u32(..)), "GiveUp", json!({}))));
            return blocks;
        }
        let calls = if request.purpose == RequestPurpose::Main { self.setup.call_rate } else { 10 };
        let makes_calls = self.percent(calls);
        if !makes_calls || self.percent(50) {
            blocks.push(Block::text(self.text_within(if self.faults_off { 0.0 } else { 0.1 })));
        }
        let most = if self.percent(20) && !self.setup.is_stuck { 6 } else { 1 };
        let count = if makes_calls { self.rng.u32(1..=most) } else { 0 };
        blocks.extend((0..count).map(|_| self.call()));
        blocks
    }

    fn reply(&mut self, request: &Request, prompt: Tokens) -> Reply {
        use StopReason::*;
        let mut reply = Reply::new(&request.model, self.blocks(request));
        if self.percent(self.setup.fault_rate / 2) {
            let odd = [MaxTokens, MaxTokens, PauseTurn, PauseTurn, Refusal, ServerTimeout, SchemaEnforcementFailed];
            reply.stop_reason = odd[self.rng.usize(..odd.len())].clone();
        }
        let mut output = reply.message.estimated_tokens() * self.setup.density / 100;
        let room = self.setup.real_window - prompt.prompt();
        if output > request.max_tokens.min(room) {
            reply = Reply::new(&request.model, vec![Block::text("Cut")]);
            reply.stop_reason = if room < request.max_tokens { ModelContextWindowExceeded } else { MaxTokens };
            output = request.max_tokens.min(room);
        }
        reply.usage = prompt.into();
        reply.usage.tokens.output = output;
        if self.percent(4) {
            // Thinking that is billed and never shown takes all that was allowed.
            reply.usage.context_tokens = Some(prompt.prompt() + output);
            reply.usage.tokens.output = request.max_tokens;
        }
        self.trace(format_args!("  {:?} after {} tokens", reply.stop_reason, reply.usage.tokens.output));
        reply
    }
}

#[async_trait]
impl Model for World {
    async fn call(&self, request: Request, observer: &dyn Observer) -> Result<Reply, ModelError> {
        let admitted = self.state().admit(&request);
        self.step().await;
        let prompt = admitted?;
        let (reply, breaks) = {
            let mut state = self.state();
            state.billed += invoice(&request.model, prompt);
            let rate = state.setup.fault_rate / 3;
            (state.reply(&request, prompt), state.percent(rate))
        };
        observer.observe(ModelEvent::Usage(Usage::from(prompt))).await;
        self.step().await;
        let text = reply.message.text();
        if request.partial_events && !text.is_empty() {
            let start = json!({"type": "content_block_start", "content_block": {"type": "text", "text": text}});
            observer.observe(ModelEvent::Partial(start)).await;
        }
        let output = reply.usage.tokens.output / if breaks { 2 } else { 1 };
        sleep(Duration::from_millis(output * 1_000 / TOKENS_A_SECOND)).await;
        self.state().billed += invoice(&request.model, Tokens::new(0, output));
        for block in reply.message.content().iter().filter(|block| matches!(block, Block::ToolUse(_))) {
            observer.observe(ModelEvent::Block(block.clone())).await;
        }
        self.step().await;
        if breaks { Err(ModelError::new(ModelErrorKind::Broken, "simulated")) } else { Ok(reply) }
    }
}
