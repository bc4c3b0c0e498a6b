mod body;
mod chunks;

use std::collections::HashMap;

use agent_core::{Model, ModelError, ModelErrorKind, Observer, Reply, Request};
use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::json;

use crate::{
    ConfigError, Options,
    endpoint::{Endpoint, WireRequest},
    resolved_model::{ResolvedModel, nearest_effort},
    stream::ReplyFormat,
};

/// The lowest `max_tokens` that is sent, however full the context window seems.
const MIN_REPLY_TOKENS: u64 = 256;

/// A server with OpenAI's chat completions API, such as llama.cpp, vLLM, Ollama or OpenRouter.
///
/// Its credential is a [`Credential::bearer`](crate::Credential::bearer).
#[derive(Debug)]
pub struct OpenAi {
    endpoint: Endpoint,
    /// Context windows that the server has named in errors, by model.
    windows: Mutex<HashMap<String, u64>>,
}

impl OpenAi {
    /// Posts to `/chat/completions` under the base URL, by default `https://api.openai.com/v1`.
    /// A base URL with no path gets `/v1`.
    pub fn new(options: Options) -> Result<Self, ConfigError> {
        Ok(Self { endpoint: Endpoint::new(options, "https://api.openai.com/v1")?, windows: Mutex::default() })
    }

    /// The base URL in force, without its query.
    pub fn base_url(&self) -> String {
        self.endpoint.base.to_string()
    }

    /// These servers reject a request whose prompt and `max_tokens` together exceed the context window.
    fn max_tokens(&self, request: &Request, model: &ResolvedModel, prompt: u64) -> u64 {
        let window = self.windows.lock().get(&model.name).copied().unwrap_or(model.facts.context_window);
        let room = window.saturating_sub(prompt).max(MIN_REPLY_TOKENS);
        request.max_tokens.min(model.facts.max_output).min(room)
    }

    async fn attempt(
        &self,
        request: &Request,
        model: &ResolvedModel,
        max_tokens: u64,
        observer: &dyn Observer,
    ) -> Result<Reply, ModelError> {
        let base = self.endpoint.base.uri();
        // OpenAI's reasoning models take only the newer name, and some other servers only the older.
        let is_openai = base.host().is_some_and(|host| host == "api.openai.com" || host.ends_with(".openai.azure.com"));
        let mut body = json!({"model": model.wire_id, "stream": true, "stream_options": {"include_usage": true}});
        body[if is_openai { "max_completion_tokens" } else { "max_tokens" }] = json!(max_tokens);
        if let Some(effort) = request.effort.and_then(|wanted| nearest_effort(&model.facts, wanted)) {
            body["reasoning_effort"] = json!(effort);
        }
        body::add_prompt(&mut body, request);

        let path = if base.path() == "/" { "/v1/chat/completions" } else { "/chat/completions" };
        let wire = WireRequest { path: path.to_owned(), headers: Vec::new(), body: body.to_string().into() };
        let mut format = ReplyFormat::new(request, model);
        format.translator = Box::new(chunks::ChunkTranslator::new(&request.messages));
        self.endpoint.exchange(wire, format, observer).await
    }
}

#[async_trait]
impl Model for OpenAi {
    async fn call(&self, request: Request, observer: &dyn Observer) -> Result<Reply, ModelError> {
        let model = ResolvedModel::new(&self.endpoint.catalog, "openai", &request.model);
        let cautious_size = request.size.total().saturating_add(request.size.estimated / 4);
        let max_tokens = self.max_tokens(&request, &model, cautious_size);
        let outcome = self.attempt(&request, &model, max_tokens, observer).await;

        // An HTTP error means that nothing was streamed or billed, so the request can be sent again.
        if let Err(ModelError { kind, status: Some(_), .. }) = &outcome
            && let ModelErrorKind::PromptTooLong { tokens: Some(prompt), limit: Some(window) } = *kind
            && (MIN_REPLY_TOKENS..max_tokens).contains(&window.saturating_sub(prompt))
        {
            self.windows.lock().insert(model.name.clone(), window);
            return self.attempt(&request, &model, window - prompt, observer).await;
        }
        outcome
    }

    async fn warm_up(&self) {
        self.endpoint.preconnect();
    }
}
