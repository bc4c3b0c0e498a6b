use std::{
    future::pending,
    ops::Deref,
    sync::Arc,
    time::{Duration, Instant},
};

use agent_core::{
    Block, Model, ModelError, ModelErrorKind, ModelEvent, Observer, Reply, Request, Tokens, Usage, async_trait,
};
use serde_json::Value;

use crate::{
    Fault, Log, Received, Rejection, Rules, Script,
    answer::{Delivery, Draft, Failure},
    api::{Api, ResponsePlan},
    cache::FIVE_MINUTES,
    received::Origin,
    stream::{StreamStep, beats},
    validate::Envelope,
};

/// A [`Model`] that plays a script with no socket, as strict about prompts as a [`Server`](crate::Server).
///
/// It stands for one attempt: it retries nothing, and [`hang`](crate::hang) and [`Fault::Stall`] never end. Its
/// pauses and its cache follow tokio's clock. Clones share the script, and it dereferences to its [`Log`].
#[derive(Clone, Debug)]
pub struct ScriptedModel {
    api: Arc<Api>,
    takes_refreshes: bool,
}

impl ScriptedModel {
    /// Plays this script under the default rules.
    pub fn new(script: impl Into<Script>) -> Self {
        Self::with_rules(Rules::new(), script)
    }

    /// Plays this script under these rules.
    pub fn with_rules(rules: Rules, script: impl Into<Script>) -> Self {
        Self { api: Arc::new(Api::new(rules, script.into(), true)), takes_refreshes: false }
    }

    /// Tells callers that its cache can be kept alive. Their refreshes are logged and billed, and use no answer up.
    #[must_use]
    pub fn with_cache_refreshes(self) -> Self {
        Self { takes_refreshes: true, ..self }
    }
}

impl Deref for ScriptedModel {
    type Target = Log;

    fn deref(&self) -> &Log {
        &self.api.log
    }
}

#[async_trait]
impl Model for ScriptedModel {
    async fn call(&self, request: Request, observer: &dyn Observer) -> Result<Reply, ModelError> {
        let received = Received::new(Origin::Call(request.clone()), self.api.rules.body_of(&request), Instant::now());
        let ResponsePlan { request_id, delivery, outcome, running: _running } =
            self.api.plan(received, Ok(Envelope::default()));
        for hold in &delivery.holds {
            hold.pass().await;
        }
        let failed = |error: &Rejection| Err(http_error(error, &delivery, &request_id));
        let planned = match outcome {
            Ok(reply) => reply,
            Err(Failure::Error(error)) => return failed(&error),
            Err(Failure::Raw { status, body, .. }) => {
                return failed(&Rejection::new(status, String::from_utf8_lossy(&body)));
            }
            Err(Failure::Hang) => pending().await,
            Err(Failure::Reset) => return Err(ModelError::new(ModelErrorKind::Broken, "the connection was reset")),
        };

        let usage = |tokens: Tokens| {
            let (mut usage, fields) = (Usage::from(tokens), planned.usage());
            (usage.fast, usage.us_only) = (fields["speed"] == "fast", fields["inference_geo"] == "us");
            usage
        };
        let (mut drafts, mut content) = (planned.drafts(), Vec::new());
        for beat in beats(&planned) {
            let event = match beat {
                StreamStep::Event(event) => event,
                StreamStep::Hold(hold) => {
                    hold.pass().await;
                    continue;
                }
                StreamStep::Fault(Fault::Stall) => pending().await,
                StreamStep::Fault(Fault::Error(status)) => return failed(&Rejection::mid_stream(status)),
                StreamStep::Fault(_) => return Err(ModelError::new(ModelErrorKind::Broken, "the stream broke off")),
            };
            if let Some(interval) = delivery.drip {
                tokio::time::sleep(interval).await;
            }
            let progress = match event["type"].as_str() {
                Some("message_start") => Some(ModelEvent::Usage(usage(Tokens::from_api(&event["message"]["usage"])))),
                Some("message_delta") => Some(ModelEvent::Usage(usage(planned.tokens))),
                Some("content_block_stop") => {
                    drafts.next().map(block).inspect(|block| content.push(block.clone())).map(ModelEvent::Block)
                }
                _ => None,
            };
            let partial = (request.partial_events && event["type"] != "ping").then_some(ModelEvent::Partial(event));
            for event in partial.into_iter().chain(progress) {
                observer.observe(event).await;
            }
        }
        let mut reply = Reply::new(request.model, content);
        reply.id.clone_from(&planned.id);
        reply.stop_reason = planned.stop_reason.clone();
        reply.stop_details = planned.stop_details.clone();
        reply.usage = usage(planned.tokens);
        reply.request_id = Some(request_id);
        Ok(reply)
    }

    fn cache_lifetime(&self, _: &Request) -> Option<Duration> {
        self.takes_refreshes.then_some(FIVE_MINUTES)
    }
}

fn block(draft: &Draft) -> Block {
    let mut block = serde_json::from_value(draft.block.clone()).unwrap_or_else(|_| Block::Other(draft.block.clone()));
    if let (Block::ToolUse(call), Some(input)) = (&mut block, &draft.raw_input) {
        match serde_json::from_str(input) {
            Ok(fields) => call.input = Value::Object(fields),
            Err(error) => call.input_error = Some(error.to_string()),
        }
    }
    block
}

fn http_error(rejection: &Rejection, delivery: &Delivery, request_id: &str) -> ModelError {
    let header = |name: &str| delivery.headers.iter().find(|(set, _)| set == name).map(|(_, value)| value);
    let wait = |name, unit: f64| Duration::try_from_secs_f64(header(name)?.parse::<f64>().ok()? * unit).ok();
    let mut error = ModelError::new(kind(rejection), &rejection.message);
    error.status = Some(rejection.status);
    error.request_id = Some(request_id.to_owned());
    error.retry_after = wait("retry-after-ms", 0.001).or_else(|| wait("retry-after", 1.0));
    error.should_retry = header("x-should-retry").and_then(|value| value.parse().ok());
    error
}

fn kind(rejection: &Rejection) -> ModelErrorKind {
    let message = rejection.message.to_lowercase();
    let says = |words: &[&str]| words.iter().any(|word| message.contains(word));
    let spend_limit = rejection.code.as_ref().is_some_and(|code| code.ends_with("spend_limit_reached"));
    match rejection.status {
        _ if spend_limit || says(&["api usage limits"]) => ModelErrorKind::Billing,
        _ if says(&["data retention"]) => ModelErrorKind::ModelUnavailable,
        ..=399 => ModelErrorKind::Broken,
        401 => ModelErrorKind::Authentication,
        402 => ModelErrorKind::Billing,
        403 => ModelErrorKind::Permission,
        404 => ModelErrorKind::UnknownModel,
        429 => ModelErrorKind::RateLimited,
        529 => ModelErrorKind::Overloaded,
        408 | 409 | 500.. => ModelErrorKind::Server,
        status if status == 413 || says(&["too long", "exceed context limit"]) => {
            let numbers: Vec<u64> = message.split(' ').filter_map(|word| word.parse().ok()).collect();
            ModelErrorKind::PromptTooLong { tokens: numbers.first().copied(), limit: numbers.last().copied() }
        }
        _ if says(&["`thinking`", "`redacted_thinking`"]) => ModelErrorKind::ThinkingRejected,
        _ if says(&["image", "pdf", "base64"]) => ModelErrorKind::MediaRejected,
        _ => ModelErrorKind::InvalidRequest,
    }
}
