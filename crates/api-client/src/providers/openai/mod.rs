//! OpenAI's two APIs. Each has a module that writes requests, and one that translates replies.

mod chat {
    pub(super) mod reply;
    pub(super) mod request;
}
mod content;
mod events;
mod responses {
    pub(super) mod reply;
    pub(super) mod request;
}

use agent_core::{Block, Model, ModelError, Observer, Reply, Request, ThinkingChoice, model::ThinkingMode};
use async_trait::async_trait;
use http::Uri;
use serde_json::{Value, json};

use crate::{
    Caching, ConfigError, Options,
    endpoint::{Endpoint, WireRequest},
    provider_data::Origin,
    quirks::{Quirk, Quirks},
    resolved_model::{ResolvedModel, nearest_effort},
    stream::ReplyFormat,
};

const AZURE_DOMAINS: [&str; 3] = [".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com"];
/// A prompt that is counted this many tokens short of its estimate, and at under half of it, has been cut.
const MIN_LOST_TOKENS: u64 = 2_048;

/// OpenAI, Azure OpenAI, or a server with one of their APIs, such as llama.cpp, vLLM, Ollama or OpenRouter.
///
/// Its credential is a [`Credential::bearer`](crate::Credential::bearer). The base URL is by default
/// `https://api.openai.com/v1`. One with no path gets `/v1`, or on Azure `/openai/v1`.
#[derive(Debug)]
pub struct OpenAi {
    endpoint: Endpoint,
    api: Api,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Api {
    Chat,
    Responses,
}

/// All that decides how one request is written.
pub(crate) struct Draft<'a> {
    request: &'a Request,
    model: &'a ResolvedModel,
    origin: &'a Origin,
    quirks: &'a Quirks,
    caching: Caching,
    max_tokens: u64,
    /// Whether the server is OpenAI's or Azure's own.
    is_first_party: bool,
}

impl OpenAi {
    /// Uses the Responses API on OpenAI's and Azure's own hosts, whose current models call tools only there, and Chat
    /// Completions on any other.
    pub fn new(options: Options) -> Result<Self, ConfigError> {
        let chat = Self::chat(options)?;
        let base = chat.endpoint.base.uri();
        // Azure's older routes, such as `/openai/deployments/NAME`, have only Chat Completions.
        let has_responses =
            is_openai(base) || (is_azure(base) && ["", "/openai", "/openai/v1"].contains(&path_of(base)));
        Ok(Self { api: if has_responses { Api::Responses } else { Api::Chat }, ..chat })
    }

    /// Posts to `/chat/completions`, whatever the host.
    pub fn chat(options: Options) -> Result<Self, ConfigError> {
        let mut endpoint = Endpoint::new(options, "https://api.openai.com/v1")?;
        endpoint.reply_shares_window = true;
        Ok(Self { endpoint, api: Api::Chat })
    }

    /// Posts to `/responses`, whatever the host.
    pub fn responses(options: Options) -> Result<Self, ConfigError> {
        Ok(Self { api: Api::Responses, ..Self::chat(options)? })
    }

    /// The base URL in force, without its query.
    pub fn base_url(&self) -> String {
        self.endpoint.base.to_string()
    }

    /// The URL that requests go to, without its query.
    pub fn url(&self) -> String {
        self.base_url() + &self.path()
    }

    fn path(&self) -> String {
        let base = self.endpoint.base.uri();
        let version = match path_of(base) {
            "" if is_azure(base) => "/openai/v1",
            "" => "/v1",
            _ => "",
        };
        format!("{version}/{}", self.api.route())
    }

    fn resolve(&self, name: &str) -> (ResolvedModel, Origin) {
        // A router has taken the prefix off, but the caller may have described the model under any of these.
        let catalog = &self.endpoint.catalog;
        let is_described = |prefix: &&str| catalog.find(&format!("{prefix}:{name}")).is_some();
        let prefix = ["openai-responses", "openai-chat"].into_iter().find(is_described).unwrap_or("openai");
        let (model, base) = (ResolvedModel::new(catalog, prefix, name), self.endpoint.base.uri());
        // The port is left out, since a local server may get a new one each time that it starts.
        let origin = Origin::new(&[self.api.route(), base.host().unwrap_or_default(), &model.wire_id]);
        (model, origin)
    }

    fn draft<'a>(
        &self,
        request: &'a Request,
        (model, origin): &'a (ResolvedModel, Origin),
        max_tokens: u64,
        quirks: &'a Quirks,
    ) -> Draft<'a> {
        let (base, caching) = (self.endpoint.base.uri(), self.endpoint.caching.within(quirks));
        Draft { request, model, origin, quirks, caching, max_tokens, is_first_party: is_openai(base) || is_azure(base) }
    }
}

impl Api {
    fn route(self) -> &'static str {
        match self {
            Self::Chat => "chat/completions",
            Self::Responses => "responses",
        }
    }
}

impl Draft<'_> {
    fn effort(&self) -> Option<Value> {
        let (facts, request) = (&self.model.facts, self.request);
        let is_off = matches!(request.thinking, ThinkingChoice::Off | ThinkingChoice::Budget(0));
        if self.quirks.has(Quirk::NoEffort) {
            None
        } else if is_off && facts.thinking_modes.contains(&ThinkingMode::Disabled) {
            Some(json!("none"))
        } else {
            nearest_effort(facts, request.effort?).map(|effort| json!(effort))
        }
    }
}

#[async_trait]
impl Model for OpenAi {
    async fn call(&self, request: Request, observer: &dyn Observer) -> Result<Reply, ModelError> {
        let target = self.resolve(&request.model);
        let (model, origin) = &target;
        let write = |max_tokens, quirks: &Quirks| {
            let (draft, mut format) =
                (self.draft(&request, &target, max_tokens, quirks), ReplyFormat::new(&request, model));
            let (history, origin) = (&request.messages[..], origin.clone());
            let body = match self.api {
                Api::Chat => {
                    format.translator = Box::new(chat::reply::ChunkTranslator::new(history, origin));
                    chat::request::body(&draft)
                }
                Api::Responses => {
                    format.translator = Box::new(responses::reply::EventTranslator::new(history, origin));
                    responses::request::body(&draft)
                }
            };
            (WireRequest { path: self.path(), body: body.to_string().into(), ..WireRequest::default() }, format)
        };
        let reply = self.endpoint.call(&request, model, observer, write).await?;
        if was_cut(&request, reply.usage.tokens.prompt()) {
            let text = format!(
                "The server counted under half of the prompt for {}, so it may be cutting it to a small context window. \
                 On Ollama, raise OLLAMA_CONTEXT_LENGTH.",
                model.name
            );
            self.endpoint.notice(text, observer).await;
        }
        Ok(reply)
    }

    async fn warm_up(&self) {
        self.endpoint.preconnect();
    }

    async fn count_tokens(&self, request: &Request) -> Option<u64> {
        if self.api != Api::Responses {
            return None;
        }
        let target = self.resolve(&request.model);
        let quirks = self.endpoint.quirks(&target.0);
        let write = || {
            let body = responses::request::prompt(&self.draft(request, &target, 0, &quirks));
            WireRequest { path: self.path() + "/input_tokens", body: body.to_string().into(), ..WireRequest::default() }
        };
        self.endpoint.count("input_tokens", write).await
    }
}

fn is_openai(base: &Uri) -> bool {
    format!(".{}", base.host().unwrap_or_default().to_ascii_lowercase()).ends_with(".api.openai.com")
}

fn is_azure(base: &Uri) -> bool {
    AZURE_DOMAINS.iter().any(|domain| base.host().unwrap_or_default().to_ascii_lowercase().ends_with(domain))
}

fn path_of(base: &Uri) -> &str {
    base.path().trim_end_matches('/')
}

/// Whether the server dropped a part of the prompt without an error, as Ollama does. The request's own size is no
/// guide, since it rests on the server's earlier counts. Thinking and media are left out, as a server may not count them.
fn was_cut(request: &Request, counted: u64) -> bool {
    let blocks = request.messages.iter().flat_map(|message| message.content());
    let text = blocks.filter(|block| !block.is_thinking() && !block.holds_media()).map(Block::estimated_tokens);
    let estimate = request.prefix.estimated_tokens() + text.sum::<u64>();
    counted > 0 && estimate.saturating_sub(counted) > counted.max(MIN_LOST_TOKENS)
}
