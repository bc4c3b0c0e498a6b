//! Decides what a request gets, for the server and the scripted model alike.

use std::{
    collections::HashSet,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use agent_core::StopReason;
use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::json;

use crate::{
    Answer, Log, Received, Rejection, Rules, Script,
    answer::{Delivery, Failure, Kind},
    cache::{self, Cache},
    digest::Digest,
    prompt::{Prompt, is_blank, is_thinking, part_digest},
    received::Origin,
    reply::Reply,
    validate::Envelope,
};

/// The model to which the server hands a declined request that allows it.
const DEFAULT_FALLBACK: &str = "claude-opus-4-8";

#[derive(Debug)]
pub(crate) struct Api {
    pub(crate) rules: Rules,
    pub(crate) log: Log,
    keep_bodies: bool,
    state: Mutex<ApiState>,
}

#[derive(Debug)]
struct ApiState {
    script: Script,
    cache: Cache,
    /// How far the cache's clock is ahead of tokio's.
    skipped: Duration,
    /// The last block of each reply that ended in `pause_turn`.
    paused: HashSet<Digest>,
}

pub(crate) struct ResponsePlan {
    pub(crate) request_id: String,
    pub(crate) delivery: Delivery,
    pub(crate) outcome: Result<Reply, Failure>,
    pub(crate) running: Running,
}

impl ResponsePlan {
    /// Logs a request that is not for a model, and plans its answer.
    pub(crate) fn for_side_route(script: &mut Script, mut request: Received, log: &Log) -> Self {
        request.index = log.request_count();
        let answer = next_answer(script, &request).and_then(|answer| match answer.kind {
            Kind::Failure(failure) => Ok((answer.delivery, failure)),
            _ => Err(Rejection::new(400, "a side route cannot give a model's reply")),
        });
        request.rejection = answer.as_ref().err().cloned();
        let (delivery, failure) = answer.unwrap_or_else(|rejection| (Delivery::default(), Failure::Error(rejection)));
        let (request_id, running) = (request.request_id(), Running(request.ended.clone()));
        log.push(request);
        Self { request_id, delivery, outcome: Err(failure), running }
    }
}

/// Logs the end of an answer when it is dropped.
pub(crate) struct Running(Arc<OnceLock<Instant>>);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.get_or_init(Instant::now);
    }
}

impl Api {
    pub(crate) fn new(rules: Rules, script: Script, keep_bodies: bool) -> Self {
        let state =
            Mutex::new(ApiState { script, cache: Cache::default(), skipped: Duration::ZERO, paused: HashSet::new() });
        Self { rules, log: Log::default(), keep_bodies, state }
    }

    pub(crate) fn expire_cache(&self) {
        self.state.lock().cache = Cache::default();
    }

    pub(crate) fn advance_clock(&self, time: Duration) {
        self.state.lock().skipped += time;
    }

    /// Logs the request and plans its answer. `envelope` is an error if the wire has already rejected it.
    pub(crate) fn plan(&self, mut request: Received, envelope: Result<Envelope, Rejection>) -> ResponsePlan {
        let original = request.clone();
        let prompt = self.rules.prompt(original.json());
        let mut state = self.state.lock();
        request.index = self.log.request_count();

        let paused = prompt.parts.last().is_some_and(|part| state.paused.contains(&part.digest));
        let checked = envelope.and_then(|envelope| self.rules.check(&prompt, &envelope, paused));
        let mut answer = checked.and_then(|()| model_answer(&mut state.script, &request)).unwrap_or_else(|rejection| {
            request.rejection = Some(rejection.clone());
            rejection.into()
        });
        let delivery = std::mem::take(&mut answer.delivery);
        let outcome = match answer.kind {
            Kind::Failure(failure) => Err(failure),
            _ => Ok(self.reply(&mut state, &mut request, &prompt, answer)),
        };
        let plan = ResponsePlan {
            request_id: request.request_id(),
            delivery,
            outcome,
            running: Running(request.ended.clone()),
        };
        if let Origin::Http { body, .. } = &mut request.origin {
            request.json = Arc::default();
            if !self.keep_bodies {
                *body = Bytes::new();
            }
        }
        self.log.push(request);
        plan
    }

    fn reply(&self, state: &mut ApiState, request: &mut Received, prompt: &Prompt<'_>, answer: Answer) -> Reply {
        let facts = self.rules.facts(request.model());
        let input = state.cache.serve(prompt, &facts, tokio::time::Instant::now() + state.skipped);
        let reply = Reply::new(answer, prompt, input, request.index, self.rules.bytes_per_token);
        if reply.stop_reason == StopReason::PauseTurn {
            let last = reply.drafts().map(|draft| &draft.block).filter(|b| !is_thinking(b) && !is_blank(b)).last();
            state.paused.extend(last.map(|block| part_digest("assistant", block)));
        }
        request.usage = reply.tokens;
        request.bill = cache::price(&reply.tokens, &facts, reply.usage()["speed"] == "fast");
        reply
    }
}

/// The script's next answer, as the request's own parameters change it.
fn model_answer(script: &mut Script, request: &Received) -> Result<Answer, Rejection> {
    // A request that only refreshes the cache reaches no model, and so uses no answer up.
    if request.max_tokens() == 0 {
        return Ok(Answer::new());
    }
    let answer = next_answer(script, request)?;
    if answer.stop_reason != Some(StopReason::Refusal) || request.json()["fallbacks"] != "default" {
        return Ok(answer);
    }
    let (from, to) = (json!({"model": request.model()}), json!({"model": DEFAULT_FALLBACK}));
    let marker =
        Answer::new().block(json!({"type": "fallback", "from": from, "to": to, "trigger": {"type": "refusal"}}));
    let mut second = next_answer(script, request)?;
    second.pieces.splice(..0, marker.pieces);
    Ok(second)
}

fn next_answer(script: &mut Script, request: &Received) -> Result<Answer, Rejection> {
    let problem = match catch_unwind(AssertUnwindSafe(|| script.next(request))) {
        Ok(Some(answer)) => return Ok(answer),
        Ok(None) => "has no answer left".to_owned(),
        Err(panic) => {
            let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            format!("panicked: {}", message.unwrap_or_default())
        }
    };
    Err(Rejection::new(400, format!("the test's script {problem}")))
}
