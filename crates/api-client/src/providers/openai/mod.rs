mod body;
mod chunks;

use std::collections::HashMap;

use agent_core::{Model, ModelError, ModelErrorKind, Observer, Reply, Request};
use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};
use serde_json::json;

use crate::{
    ConfigError, Options,
    endpoint::{Endpoint, Post},
    stream::Reading,
    target::{Target, nearest_effort},
};

/// The least room that a reply is given, however full the window seems.
const SMALLEST_REPLY: u64 = 256;

/// A server with OpenAI's chat completions API, such as llama.cpp, vLLM, Ollama or OpenRouter.
///
/// Its credential is a [`Credential::bearer`](crate::Credential::bearer).
#[derive(Debug)]
pub struct OpenAi {
    endpoint: Endpoint,
    /// Windows that the server has named in errors, by model.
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

    /// These servers reject a request whose prompt and `max_tokens` together pass the window.
    fn max_tokens(&self, request: &Request, target: &Target, prompt: u64) -> u64 {
        let window = self.windows().get(&target.name).copied().unwrap_or(target.facts.context_window);
        let room = window.saturating_sub(prompt).max(SMALLEST_REPLY);
        request.max_tokens.min(target.facts.max_output).min(room)
    }

    async fn attempt(
        &self,
        request: &Request,
        target: &Target,
        max_tokens: u64,
        observer: &dyn Observer,
    ) -> Result<Reply, ModelError> {
        let base = self.endpoint.base.uri();
        // OpenAI's reasoning models take only the newer name, and some other servers only the older.
        let is_openai = base.host().is_some_and(|host| host == "api.openai.com" || host.ends_with(".openai.azure.com"));
        let mut body = json!({"model": target.wire_id, "stream": true, "stream_options": {"include_usage": true}});
        body[if is_openai { "max_completion_tokens" } else { "max_tokens" }] = json!(max_tokens);
        if let Some(effort) = request.effort.and_then(|wanted| nearest_effort(&target.facts, wanted)) {
            body["reasoning_effort"] = json!(effort);
        }
        body::add_prompt(&mut body, request);

        let path = if base.path() == "/" { "/v1/chat/completions" } else { "/chat/completions" };
        let post = Post { path: path.to_owned(), headers: Vec::new(), body: body.to_string().into() };
        let mut reading = Reading::new(request, target);
        reading.dialect = Box::new(chunks::Chunks::new(&request.messages));
        self.endpoint.exchange(post, reading, observer).await
    }

    fn windows(&self) -> MutexGuard<'_, HashMap<String, u64>> {
        self.windows.lock()
    }
}

#[async_trait]
impl Model for OpenAi {
    async fn call(&self, request: Request, observer: &dyn Observer) -> Result<Reply, ModelError> {
        let target = Target::new(&self.endpoint.catalog, "openai", &request.model);
        let cautious_size = request.size.total().saturating_add(request.size.estimated / 4);
        let max_tokens = self.max_tokens(&request, &target, cautious_size);
        let outcome = self.attempt(&request, &target, max_tokens, observer).await;

        // A status shows that the request was turned away whole, so nothing was reported or paid for.
        if let Err(ModelError { kind, status: Some(_), .. }) = &outcome
            && let ModelErrorKind::PromptTooLong { tokens: Some(prompt), limit: Some(window) } = *kind
            && (SMALLEST_REPLY..max_tokens).contains(&window.saturating_sub(prompt))
        {
            self.windows().insert(target.name.clone(), window);
            return self.attempt(&request, &target, window - prompt, observer).await;
        }
        outcome
    }

    async fn warm_up(&self) {
        self.endpoint.preconnect();
    }
}
