//! What a server has said, in its errors, that it needs or refuses.
//!
//! A gateway or a deployment can hide any model behind any name, so this is learned and not configured. A rejected
//! request is free, and [`Endpoint::call`](crate::endpoint::Endpoint::call) sends it again in the form that is asked for.

use std::collections::BTreeSet;

use agent_core::{ModelError, ModelErrorKind, Request};

use crate::errors::number_after;

/// The lowest `max_tokens` that is sent, however full the context window seems.
const MIN_REPLY_TOKENS: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Quirk {
    NoThinkingBudget,
    NoThinkingParameter,
    NoEffort,
    NoCacheTtl,
    NoCacheMarkers,
    NoStreamOptions,
    OtherMaxTokensName,
    NoReasoningSummary,
    NoInclude,
    /// DeepSeek: every call comes with `reasoning_content`.
    NeedsReasoning,
    /// Groq: reasoning may not be sent back.
    RejectsReasoning,
    /// Gemini: every turn of calls has a signature.
    NeedsSignatures,
    RejectsSignatures,
    /// Mistral: a user message may not follow a tool message.
    NoUserAfterTool,
    /// Mistral: a call's id is nine letters and digits.
    ShortCallIds,
}

/// Words by which an error refuses a field. All wordings here are in lower case.
const REFUSED: &[&str] = &[
    "not supported",
    "unsupported",
    "does not support",
    "not permitted",
    "not allowed",
    "extra_forbidden",
    "unrecognized",
    "unknown",
];

/// An error shows a quirk if it has a phrase from each of the two lists. The first match wins.
const SIGNS: &[(Quirk, &[&str], &[&str])] = &[
    (Quirk::NoThinkingBudget, &["thinking.type.enabled"], REFUSED),
    (Quirk::NoThinkingParameter, &["thinking.type.", "adaptive thinking"], REFUSED),
    (Quirk::NoCacheTtl, &["ephemeral.ttl", "cache_control.ttl"], REFUSED),
    (Quirk::NoCacheMarkers, &["cache_control"], REFUSED),
    (Quirk::NoStreamOptions, &["stream_options"], REFUSED),
    (Quirk::OtherMaxTokensName, &["max_completion_tokens"], REFUSED),
    (Quirk::NoReasoningSummary, &["reasoning summaries", "reasoning.summary"], &["verified", "supported"]),
    (Quirk::NoInclude, &["encrypted content", "reasoning.encrypted_content"], REFUSED),
    (Quirk::NoEffort, &["effort"], REFUSED),
    (Quirk::NeedsReasoning, &["reasoning_content"], &["passed back", "missing"]),
    (Quirk::RejectsReasoning, &["reasoning"], REFUSED),
    (Quirk::NeedsSignatures, &["thought_signature", "thought signature"], &["missing"]),
    (Quirk::RejectsSignatures, &["thought_signature", "thought signature"], &["valid", "corrupt"]),
    (Quirk::NoUserAfterTool, &["role 'user'"], &["after role 'tool'"]),
    (Quirk::ShortCallIds, &["tool call id"], &["length of 9"]),
];

/// The fields of the Messages API that need a beta, each with the start of that beta's name.
const BETA_FIELDS: &[(&str, &str)] =
    &[("task_budget", "task-budgets"), ("thinking.display", "thinking-display"), ("fallbacks", "server-side-fallback")];

/// What is known of one model on one server.
#[derive(Clone, Debug, Default)]
pub(crate) struct Quirks {
    known: BTreeSet<Quirk>,
    pub(crate) rejected_betas: BTreeSet<String>,
    pub(crate) max_tools: Option<usize>,
    max_output: Option<u64>,
    /// The most that the prompt and `max_tokens` may add up to.
    window: Option<u64>,
}

/// What an error is read against.
pub(crate) struct Sent<'a> {
    pub(crate) max_tokens: u64,
    pub(crate) betas: &'a [String],
    /// The prompt's size: our cautious estimate, until an error gives the server's count.
    pub(crate) prompt_tokens: &'a mut u64,
}

impl Quirks {
    pub(crate) fn has(&self, quirk: Quirk) -> bool {
        self.known.contains(&quirk)
    }

    /// `wanted`, lowered to the server's limits. `window` applies until the server has named one.
    pub(crate) fn max_tokens(&self, wanted: u64, prompt_tokens: u64, window: Option<u64>) -> u64 {
        let room = self.window.or(window).map(|window| window.saturating_sub(prompt_tokens).max(MIN_REPLY_TOKENS));
        [room, self.max_output].into_iter().flatten().fold(wanted, u64::min)
    }

    /// Fails if the prompt leaves under a tenth of a learned window. The caller has not heard of that window, and would
    /// otherwise go on getting shorter replies and never compact.
    pub(crate) fn check_room(&self, request: &Request) -> Result<(), ModelError> {
        match self.window.filter(|window| request.size.total() > window - window / 10) {
            Some(window) => Err(too_long(window, format!("the prompt fills the server's limit of {window} tokens"))),
            None => Ok(()),
        }
    }

    /// Notes what `error` asks for. It becomes `PromptTooLong` if it shows that only a smaller prompt can pass.
    pub(crate) fn learn(&mut self, error: &mut ModelError, sent: Sent<'_>) {
        let text = error.message.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
        if let Some((limit, requested)) = allowance(&text) {
            if !self.learn_window(limit, requested.checked_sub(sent.max_tokens), sent) {
                *error = too_long(limit, std::mem::take(&mut error.message));
            }
        } else if let ModelErrorKind::PromptTooLong { tokens, limit: Some(limit) } = error.kind {
            self.learn_window(limit, tokens, sent);
        } else if error.kind != ModelErrorKind::InvalidRequest {
            // Other kinds have their own remedies.
        } else if let Some(limit) = output_limit(&text).filter(|limit| (1..sent.max_tokens).contains(limit)) {
            self.max_output = Some(limit);
        } else if let Some(limit) = tool_limit(&text) {
            self.max_tools = usize::try_from(limit).ok();
        } else if !self.learn_betas(&text, sent.betas) {
            let sign = SIGNS.iter().find(|(_, subject, complaint)| says(subject) && says(complaint));
            self.known.extend(sign.map(|(quirk, ..)| *quirk));
        }
    }

    /// Returns whether a lower `max_tokens` would let the prompt pass.
    fn learn_window(&mut self, window: u64, counted: Option<u64>, sent: Sent<'_>) -> bool {
        let prompt = counted.unwrap_or(*sent.prompt_tokens);
        let has_room = (MIN_REPLY_TOKENS..sent.max_tokens).contains(&window.saturating_sub(prompt));
        if has_room {
            (self.window, *sent.prompt_tokens) = (Some(window), prompt);
        }
        has_room
    }

    fn learn_betas(&mut self, text: &str, sent: &[String]) -> bool {
        let has_named_field =
            |beta: &str| BETA_FIELDS.iter().any(|(field, start)| beta.starts_with(start) && text.contains(field));
        let is_named = |beta: &&String| text.contains(&beta.to_lowercase()) || has_named_field(beta);
        let mut rejected: Vec<_> = sent.iter().filter(is_named).collect();
        // Bedrock does not say which. The list has the most widely served betas first.
        if rejected.is_empty() && (text.contains("beta flag") || text.contains("anthropic-beta")) {
            rejected.extend(sent.last());
        }
        self.rejected_betas.extend(rejected.iter().copied().cloned());
        !rejected.is_empty()
    }

    /// What the user loses by the quirks that `earlier` lacks.
    pub(crate) fn losses_since(&self, earlier: &Self) -> Vec<String> {
        let betas = self.rejected_betas.difference(&earlier.rejected_betas);
        let mut losses: Vec<_> = betas.map(|beta| format!("the beta {beta}")).collect();
        losses.extend(self.known.difference(&earlier.known).filter_map(|quirk| match quirk {
            Quirk::NoThinkingBudget => Some("a budget for thinking".to_owned()),
            Quirk::NoEffort => Some("an effort level".to_owned()),
            Quirk::NoCacheTtl => Some("the one-hour cache".to_owned()),
            Quirk::NoCacheMarkers => Some("prompt caching".to_owned()),
            _ => None,
        }));
        let max_tools = self.max_tools.filter(|_| earlier.max_tools.is_none());
        losses.extend(max_tools.map(|limit| format!("the tools after the first {limit}")));
        losses
    }
}

fn too_long(limit: u64, message: String) -> ModelError {
    ModelError::new(ModelErrorKind::PromptTooLong { tokens: None, limit: Some(limit) }, message)
}

/// The tokens a minute that the account may use, and those of a request that alone exceeds them. No wait helps it.
fn allowance(text: &str) -> Option<(u64, u64)> {
    let (_, figures) = text.split_once("request too large")?.1.split_once("tokens per min")?;
    number_after(figures, "limit").zip(number_after(figures, "requested"))
}

fn output_limit(text: &str) -> Option<u64> {
    const NAMES: [&str; 5] =
        ["max_tokens", "max_completion_tokens", "max_output_tokens", "maxoutputtokens", "maximum tokens"];
    const LEADS: [&str; 8] =
        ["less than or equal to `", "less than or equal to", "at most", "[1,", "model limit of", "<=", " >", "exceed"];
    let exclusive = || number_after(text, "(inclusive) to")?.checked_sub(1);
    let limit = LEADS.iter().find_map(|lead| number_after(text, lead)).or_else(exclusive);
    limit.filter(|_| NAMES.iter().any(|name| text.contains(name)))
}

fn tool_limit(text: &str) -> Option<u64> {
    let limit =
        ["maximum number of items is", "array with maximum length"].iter().find_map(|lead| number_after(text, lead));
    limit.filter(|limit| *limit > 0 && text.contains("'tools'"))
}
