//! What the API rejects, in its words.

mod history;
mod media;
mod parameters;
mod tools;

use std::sync::Arc;

use agent_core::{Block, Catalog, ModelFacts, Request};
use serde_json::Value;

use crate::{
    Rejection,
    generation::Generation,
    prompt::{Prompt, string},
    rejection::require,
    signature::{self, Binding},
    wire,
};

/// The API that is simulated: its models, and what it accepts.
#[derive(Clone, Debug)]
#[must_use]
pub struct Rules {
    catalog: Catalog,
    window: Option<u64>,
    pub(crate) bytes_per_token: f64,
    only_known_models: bool,
    after_pause: bool,
    keeps_data: bool,
    missing_betas: Vec<String>,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            catalog: Catalog::default(),
            window: None,
            bytes_per_token: 4.0,
            only_known_models: false,
            after_pause: false,
            keeps_data: true,
            missing_betas: Vec::new(),
        }
    }
}

/// What a request's headers and route add to its body.
#[derive(Clone, Debug)]
pub(crate) struct Envelope {
    pub(crate) version: String,
    pub(crate) betas: Vec<String>,
    /// The most base64 that one image may be.
    pub(crate) max_image_bytes: usize,
    /// The service's refusal of a model that needs data retention.
    pub(crate) needs_retention: Rejection,
    /// Whether `max_tokens` counts against the window of every model.
    pub(crate) counts_max_tokens: bool,
}

impl Default for Envelope {
    fn default() -> Self {
        Self {
            version: "2023-06-01".to_owned(),
            betas: Vec::new(),
            max_image_bytes: 10 << 20,
            needs_retention: Rejection::new(
                400,
                "To use this model, your organization must have data retention enabled.",
            ),
            counts_max_tokens: false,
        }
    }
}

impl Rules {
    /// The Messages API with the built-in models.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes limits, parameters and prices from this catalog.
    pub fn catalog(self, catalog: Catalog) -> Self {
        Self { catalog, ..self }
    }

    /// Gives every model a window of so many tokens.
    pub fn window(self, tokens: u64) -> Self {
        Self { window: Some(tokens), ..self }
    }

    /// Counts a token for so many bytes of text, in place of 4. Panics unless that is positive.
    #[track_caller]
    pub fn bytes_per_token(self, bytes: f64) -> Self {
        assert!(bytes > 0.0, "a token cannot be {bytes} bytes");
        Self { bytes_per_token: bytes, ..self }
    }

    /// Answers 404 for a model that the catalog lacks. Otherwise such a model takes any parameters, and is free.
    pub fn only_known_models(self) -> Self {
        Self { only_known_models: true, ..self }
    }

    /// Refuses the models that need data retention, as on a new Bedrock or Vertex account.
    pub fn without_data_retention(self) -> Self {
        Self { keeps_data: false, ..self }
    }

    /// Refuses a request that asks for this beta.
    pub fn without_beta(mut self, beta: &str) -> Self {
        self.missing_betas.push(beta.to_owned());
        self
    }

    /// Says whether the last reply ended in `pause_turn`, after which a request may end in an assistant message.
    /// A [`Server`](crate::Server) or [`ScriptedModel`](crate::ScriptedModel) knows that of its own replies.
    pub fn after_pause(self, after_pause: bool) -> Self {
        Self { after_pause, ..self }
    }

    /// Checks a request body that is sent with these `anthropic-beta` values.
    pub fn validate(&self, body: &Value, betas: &[&str]) -> Result<(), Rejection> {
        let envelope = Envelope { betas: betas.iter().map(|&beta| beta.to_owned()).collect(), ..Envelope::default() };
        self.check(&self.prompt(body), &envelope, false)
    }

    /// Checks the prompt of a request that a [`Model`](agent_core::Model) is given.
    pub fn validate_request(&self, request: &Request) -> Result<(), Rejection> {
        self.validate(&self.body_of(request), &[])
    }

    /// Signs the unsigned thinking among the blocks that answer `request`, for a test that makes its own replies.
    pub fn sign(&self, request: &Request, reply: &mut [Block]) {
        let mut binding = Binding::after(&self.prompt(&self.body_of(request)));
        for block in reply {
            let mut json = serde_json::json!(block);
            if json["signature"] == "" {
                json["signature"] = Value::Null;
            }
            binding.sign(&mut json);
            if let Block::Thinking(thinking) = block {
                string(&json["signature"]).clone_into(&mut thinking.signature);
            }
        }
    }

    pub(crate) fn body_of(&self, request: &Request) -> Value {
        wire::body(request, &self.facts(&request.model))
    }

    pub(crate) fn prompt<'a>(&self, body: &'a Value) -> Prompt<'a> {
        Prompt::new(body, self.bytes_per_token)
    }

    pub(crate) fn facts(&self, model: &str) -> Arc<ModelFacts> {
        self.catalog.facts(model)
    }

    pub(crate) fn check(&self, prompt: &Prompt<'_>, envelope: &Envelope, paused: bool) -> Result<(), Rejection> {
        let body = prompt.body;
        for beta in &envelope.betas {
            require!(
                !self.missing_betas.contains(beta),
                "Unexpected value(s) `{beta}` for the `anthropic-beta` header."
            );
        }
        parameters::check_fields(body, envelope)?;
        let model = string(&body["model"]);
        let known = self.catalog.find(model).is_some();
        // A family name such as `opus` is the client's to resolve.
        if self.catalog.resolve(model) != model || (self.only_known_models && !known) {
            return Err(Rejection::new(404, format!("model: {model}")));
        }
        let facts = self.facts(model);
        let generation = Generation::of(&facts);
        if !self.keeps_data && ["opus-5-6", "fable", "mythos"].iter().any(|name| model.contains(name)) {
            return Err(envelope.needs_retention.clone());
        }
        if known {
            parameters::check_for_model(body, &facts)?;
        }
        parameters::check_markers(prompt)?;
        tools::check(body)?;
        history::check(prompt, paused || self.after_pause)?;
        media::check(prompt, envelope, &facts)?;
        let drops_mismatches = body["thinking"]["block_binding"]["prefix_mismatch_behavior"] == "drop_block";
        signature::verify(prompt, generation.binds_thinking_to_prefix() && !drops_mismatches)?;

        let (tokens, window) = (prompt.tokens(), self.window.unwrap_or(facts.context_window));
        require!(tokens <= window, "prompt is too long: {tokens} tokens > {window} maximum");
        let max_tokens = body["max_tokens"].as_u64().unwrap_or(0);
        require!(
            !(envelope.counts_max_tokens || generation.counts_max_tokens_against_window())
                || tokens.saturating_add(max_tokens) <= window,
            "input length and `max_tokens` exceed context limit: {tokens} + {max_tokens} > {window}"
        );
        Ok(())
    }
}

/// Checks a request body that is sent with no beta, under the default [`Rules`].
pub fn validate(body: &Value) -> Result<(), Rejection> {
    Rules::new().validate(body, &[])
}

/// Checks the prompt of a request that a [`Model`](agent_core::Model) is given, under the default [`Rules`].
pub fn validate_request(request: &Request) -> Result<(), Rejection> {
    Rules::new().validate_request(request)
}

/// Whether this is fit to be a tool's name or a call's id.
fn is_identifier(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-')
}
