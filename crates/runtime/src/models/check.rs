//! `agent config --check`: one small request with a tool, and what its outcome means.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use agent_core::{
    CostMeter, Effort, Message, ModelError, ModelErrorKind, ModelEvent, Prefix, Reply, Request, ToolSpec,
    model::SystemPrompt,
};
use serde_json::json;

use crate::{Provider, SetupError, Shared, config::Config, sources::Sources};

const TOOL: &str = "confirm";
const MAX_TOKENS: u64 = 2_000;
const TIME_LIMIT: Duration = Duration::from_secs(60);

/// What a request to the configured provider showed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ProviderCheck {
    /// Whether the model answered with a call of the tool, which is all that a run needs.
    pub works: bool,
    /// What works and what to change, a line for each, with secrets masked.
    pub report: String,
}

pub(crate) async fn check(sources: Arc<Sources>) -> Result<ProviderCheck, SetupError> {
    let mut config = Config::resolve(sources.clone(), Instant::now()).await?;
    let client = config.network.build().await?;
    let connection = config.models.connect(&client)?;
    let (provider, name) = (config.models.selection.provider, config.models.selection.model.clone());
    // A fallback or a retry would hide the failure that the user has come to see.
    config.models.selection.fallbacks.clear();
    config.models.max_retries = Some(0);
    let stack = config.models.build(&client, None, &Shared::default(), config.limits)?;

    let schema = json!({"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]});
    let tool = ToolSpec::new(TOOL, "Confirms that tool calls work.", schema);
    let prefix = Prefix::new(SystemPrompt::new("You are checking a connection."), vec![tool]);
    let prompt = Message::user(format!("Call the {TOOL} tool once, with the word \"ready\"."));
    let (mut request, facts) = (Request::new(&name, Arc::new(prefix), vec![prompt]), stack.catalog.facts(&name));
    request.max_tokens = MAX_TOKENS;
    request.thinking = config.engine.settings.thinking;
    request.effort = config.engine.settings.effort.or(facts.effort_levels.first().map(|_| Effort::Low));

    let notes = Mutex::new(Vec::new());
    let observer = |event| {
        let note = match event {
            ModelEvent::Notice(text) => text,
            ModelEvent::FellBack(moved) => format!("Runs use {} in place of {}. {}", moved.to, facts.id, moved.error),
            _ => return,
        };
        notes.lock().expect("no holder panics").push(note);
    };
    let limit = config.limits.deadline.map_or(TIME_LIMIT, |end| end.saturating_duration_since(Instant::now()));
    let outcome = tokio::time::timeout(limit, stack.model.call(request, &observer)).await;
    let outcome = outcome.unwrap_or_else(|_| Err(ModelError::new(ModelErrorKind::Stalled, "no reply came in time")));

    let mut lines = vec![format!("Asked {} at {} ({}).", facts.id, connection.url, provider.name())];
    let works = match &outcome {
        Ok(reply) => describe_reply(reply, connection.credential_source, &mut lines),
        Err(error) => {
            lines.push(format!("Fails: {error}"));
            lines.extend(
                remedy(error, provider, connection.credential_source).map(|remedy| format!("Change: {remedy}")),
            );
            false
        }
    };
    lines.extend(notes.into_inner().expect("no holder panics").into_iter().map(|note| format!("Note: {note}")));
    if outcome.is_ok() {
        if facts.effort_levels.is_empty() && stack.catalog.find(&name).is_none() {
            let window = facts.context_window;
            lines.push(format!(
                "Note: The model's window is taken to be {window} tokens. If it is not, set --context-window."
            ));
        }
        if facts.prices.is_none() {
            lines.push("Note: The model has no price, so --max-budget-usd needs --model-price.".to_owned());
        }
        lines.extend(stack.ledger.report().total().map(|cost| format!("This check cost {cost}.")));
    }
    let report: String = lines.iter().map(|line| line.replace(char::is_control, " ") + "\n").collect();
    Ok(ProviderCheck { works, report: sources.secrets.mask(&report).into_owned() })
}

/// Returns whether the reply is a usable call.
fn describe_reply(reply: &Reply, credential_source: &str, lines: &mut Vec<String>) -> bool {
    lines.push(format!("Works: {} answered (credential: {credential_source}).", reply.model));
    let has_call = reply.message.tool_uses().any(|call| call.name == TOOL && call.input_error.is_none());
    if has_call {
        lines.push("Works: It called a tool.".to_owned());
    } else {
        lines.push(format!("Fails: It made no usable tool call, and wrote: {:.200}", reply.message.text()));
        lines.push(
            "Change: Choose a model that calls tools, and turn them on in the server: --jinja for llama.cpp, \
             --enable-auto-tool-choice for vLLM."
                .to_owned(),
        );
    }
    lines.push(match reply.usage.tokens.prompt() {
        0 => "Note: The server counts no tokens, so costs are high estimates.".to_owned(),
        _ => "Works: The server counts tokens.".to_owned(),
    });
    has_call
}

fn remedy(error: &ModelError, provider: Provider, credential_source: &str) -> Option<String> {
    use ModelErrorKind as Kind;
    Some(match error.kind {
        Kind::Connect | Kind::Stalled => "Check the base URL, HTTPS_PROXY and the firewall.".to_owned(),
        Kind::Broken => "Check that the base URL leads to this provider's API, and not to a web page.".to_owned(),
        Kind::Certificate => "Name the file of the certificate's authority with --ca-file.".to_owned(),
        Kind::Authentication => format!("Give a valid credential. This one came from: {credential_source}."),
        Kind::Permission => format!("Let the credential call models. It came from: {credential_source}."),
        Kind::Billing => "Add credit to the account, or raise its spend limit.".to_owned(),
        Kind::UnknownModel if provider == Provider::OpenAiResponses => {
            "Check --model and the base URL. If the server has no Responses API, use --provider openai-chat.".to_owned()
        }
        Kind::UnknownModel => "Check --model and the base URL.".to_owned(),
        Kind::ModelUnavailable => "Get access to this model, or name another with --model.".to_owned(),
        Kind::RateLimited | Kind::Overloaded | Kind::Server => {
            "Perhaps nothing, since a run retries this. If it lasts, add --fallback-model.".to_owned()
        }
        _ => return None,
    })
}
