//! Requests of the Messages API, which Anthropic and the three clouds take.

mod parameters;
mod prompt;

use std::time::Duration;

use agent_core::{Block, ModelError, Observer, Reply, Request};
use bytes::Bytes;
use serde_json::{Value, json};

use crate::{
    Caching,
    endpoint::{Endpoint, WireRequest},
    quirks::Quirks,
    resolved_model::ResolvedModel,
    stream::{Framing, ReplyFormat, SseFraming},
};

const API_VERSION: &str = "2023-06-01";
/// Unlike the tools' `eager_input_streaming`, the beta leaves the prompt as it is, and so the cache and old signatures.
const TOOL_STREAMING_BETA: &str = "fine-grained-tool-streaming-2025-05-14";
const SERVER_FALLBACK_BETA: &str = "server-side-fallback-2026-07-01";

/// What a request asks of the server.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operation {
    Stream,
    /// A request with `max_tokens: 0`, which may not be streamed.
    RefreshCache,
    CountTokens,
}

/// What differs between the services that serve the Messages API.
pub(crate) trait Service: Sync {
    /// The field of the answer to [`Operation::CountTokens`].
    const COUNT_FIELD: &str = "input_tokens";

    fn endpoint(&self) -> &Endpoint;

    fn resolve(&self, name: &str) -> ResolvedModel;

    /// By default, the request as Anthropic takes it.
    fn wire(&self, request: &MessagesRequest<'_>) -> WireRequest {
        let model = &request.model.wire_id;
        match request.operation {
            Operation::Stream => request.to_wire("/v1/messages".to_owned(), &json!({"model": model, "stream": true})),
            Operation::RefreshCache => request.to_wire("/v1/messages".to_owned(), &json!({"model": model})),
            Operation::CountTokens => request.to_wire("/v1/messages/count_tokens".to_owned(), &json!({"model": model})),
        }
    }

    fn framing(&self) -> Box<dyn Framing> {
        Box::new(SseFraming::default())
    }
}

/// A request fitted to one model, lacking only the fields in which services differ.
pub(crate) struct MessagesRequest<'a> {
    pub(crate) model: &'a ResolvedModel,
    pub(crate) operation: Operation,
    pub(crate) betas: Vec<String>,
    request: &'a Request,
    parameters: Value,
    caching: Caching,
}

impl<'a> MessagesRequest<'a> {
    fn new(
        endpoint: &Endpoint,
        request: &'a Request,
        model: &'a ResolvedModel,
        operation: Operation,
        max_tokens: u64,
        quirks: &Quirks,
    ) -> Self {
        // Without a reply, the other parameters must still be those that the cached prompt was sent with.
        let fitted_to = if operation == Operation::Stream { max_tokens } else { model.facts.max_output };
        let (mut parameters, needed) = parameters::fit(request, &model.facts, fitted_to, quirks);
        let has_client_tools = request.prefix.tools().iter().any(|tool| !tool.input_schema.is_null());
        let streaming = (endpoint.streams_tool_input && has_client_tools).then_some(TOOL_STREAMING_BETA);
        let fallback = endpoint.server_fallback.then_some(SERVER_FALLBACK_BETA);
        let mut betas = Vec::new();
        for beta in streaming.into_iter().chain(endpoint.betas.iter().map(String::as_str)).chain(needed).chain(fallback)
        {
            if !betas.iter().any(|listed| listed == beta) && !quirks.rejected_betas.contains(beta) {
                betas.push(beta.to_owned());
            }
        }
        match operation {
            Operation::Stream if fallback.is_some_and(|beta| !quirks.rejected_betas.contains(beta)) => {
                parameters["fallbacks"] = json!("default");
            }
            Operation::Stream => {}
            Operation::RefreshCache => parameters["max_tokens"] = json!(0),
            Operation::CountTokens => {
                parameters.as_object_mut().into_iter().for_each(|fields| fields.retain(|name, _| name == "thinking"))
            }
        }
        Self { model, operation, betas, request, parameters, caching: endpoint.caching.within(quirks) }
    }

    /// The body: the service's `fields`, the parameters, then the prompt.
    pub(crate) fn body(&self, fields: &Value) -> Bytes {
        let (fields, parameters) = (fields.to_string(), self.parameters.to_string());
        let mut body = format!("{{{}", without_brackets(&fields));
        if parameters != "{}" {
            body.extend([",", without_brackets(&parameters)]);
        }
        let knows_fallback_blocks = self.betas.iter().any(|beta| beta.starts_with("server-side-fallback"));
        prompt::write(&mut body, self.request, self.caching, knows_fallback_blocks);
        body.push('}');
        body.into()
    }

    /// The HTTP request, with the betas in a header.
    pub(crate) fn to_wire(&self, path: String, fields: &Value) -> WireRequest {
        let mut headers = vec![("anthropic-version", API_VERSION.to_owned())];
        if !self.betas.is_empty() {
            headers.push(("anthropic-beta", self.betas.join(",")));
        }
        WireRequest { path, headers, betas: self.betas.clone(), body: self.body(fields) }
    }
}

pub(crate) async fn call(
    service: &impl Service,
    request: &Request,
    observer: &dyn Observer,
) -> Result<Reply, ModelError> {
    let (endpoint, model) = (service.endpoint(), service.resolve(&request.model));
    let operation = if request.is_cache_refresh() { Operation::RefreshCache } else { Operation::Stream };
    let write = |max_tokens, quirks: &Quirks| {
        let mut format = ReplyFormat::new(request, &model);
        format.framing = service.framing();
        (service.wire(&MessagesRequest::new(endpoint, request, &model, operation, max_tokens, quirks)), format)
    };
    let reply = endpoint.call(request, &model, observer, write).await?;
    if reply.message.content().iter().any(is_fallback) {
        let text = format!("{} declined a request, and the API handed it to {}.", model.name, reply.model);
        endpoint.notice(text, observer).await;
    }
    Ok(reply)
}

pub(crate) async fn count_tokens<S: Service>(service: &S, request: &Request) -> Option<u64> {
    let (endpoint, model) = (service.endpoint(), service.resolve(&request.model));
    let quirks = endpoint.quirks(&model);
    let write = || service.wire(&MessagesRequest::new(endpoint, request, &model, Operation::CountTokens, 0, &quirks));
    endpoint.count(S::COUNT_FIELD, write).await
}

/// The API refuses `max_tokens: 0` beside a budget for thinking, and other thinking would miss the cache.
pub(crate) fn cache_lifetime(service: &impl Service, request: &Request) -> Option<Duration> {
    let (endpoint, model) = (service.endpoint(), service.resolve(&request.model));
    let quirks = endpoint.quirks(&model);
    // After a handover the replies come from the other model, but a refresh would go to this one.
    if request.messages.iter().flat_map(|message| message.content()).any(is_fallback) {
        return None;
    }
    let (parameters, _) = parameters::fit(request, &model.facts, model.facts.max_output, &quirks);
    endpoint.caching.within(&quirks).lifetime().filter(|_| parameters["thinking"]["type"] != "enabled")
}

/// Whether this block marks where the server moved to another model.
fn is_fallback(block: &Block) -> bool {
    matches!(block, Block::Other(fields) if fields["type"] == "fallback")
}

/// The members of a compact JSON array or object, without its brackets.
fn without_brackets(json: &str) -> &str {
    &json[1..json.len() - 1]
}
