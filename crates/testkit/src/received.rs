use std::{
    fmt,
    sync::{Arc, OnceLock},
    time::Instant,
};

use agent_core::{Message, Money, Request, Tokens, ToolResult};
use bytes::Bytes;
use hyper::http::{Version, request::Parts};
use serde_json::Value;

use crate::{
    Rejection,
    dialect::Dialect,
    prompt::{Prompt, block_text, block_type, blocks, string},
};

/// A request that arrived, and what became of it. Cheap to clone.
#[derive(Clone)]
pub struct Received {
    pub(crate) origin: Origin,
    /// Filled again on demand, so that a long log holds only bytes.
    pub(crate) json: Arc<OnceLock<Value>>,
    pub(crate) index: usize,
    pub(crate) rejection: Option<Rejection>,
    pub(crate) usage: Tokens,
    pub(crate) bill: Money,
    arrived: Instant,
    pub(crate) ended: Arc<OnceLock<Instant>>,
}

#[derive(Clone)]
pub(crate) enum Origin {
    Http { head: Arc<Parts>, body: Bytes, connection: usize, dialect: &'static dyn Dialect },
    Call(Request),
}

impl Received {
    pub(crate) fn new(origin: Origin, json: Value, arrived: Instant) -> Self {
        Self {
            origin,
            json: Arc::new(json.into()),
            index: 0,
            rejection: None,
            usage: Tokens::default(),
            bill: Money::ZERO,
            arrived,
            ended: Arc::default(),
        }
    }

    fn head(&self) -> Option<&Parts> {
        match &self.origin {
            Origin::Http { head, .. } => Some(head),
            Origin::Call(_) => None,
        }
    }

    /// Its place in the log, from 0.
    pub fn index(&self) -> usize {
        self.index
    }

    /// The body in the Messages API's shape; null if it could not be read.
    pub fn json(&self) -> &Value {
        self.json.get_or_init(|| match &self.origin {
            Origin::Http { head, body, dialect, .. } => dialect.body(head, body).unwrap_or_default(),
            Origin::Call(_) => Value::Null,
        })
    }

    /// The body as it was sent over HTTP.
    pub fn bytes(&self) -> &[u8] {
        match &self.origin {
            Origin::Http { body, .. } => body,
            Origin::Call(_) => &[],
        }
    }

    /// What a [`ScriptedModel`](crate::ScriptedModel) was given.
    pub fn request(&self) -> Option<&Request> {
        match &self.origin {
            Origin::Http { .. } => None,
            Origin::Call(request) => Some(request),
        }
    }

    /// The URL's path and query.
    pub fn path(&self) -> &str {
        self.head().and_then(|head| head.uri.path_and_query()).map_or("", |path| path.as_str())
    }

    /// The first header of this name.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers().find(|(sent, _)| sent.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    /// Every header whose value is text.
    pub fn headers(&self) -> impl Iterator<Item = (&str, &str)> {
        let headers = self.head().into_iter().flat_map(|head| &head.headers);
        headers.filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)))
    }

    /// Which connection carried it, from 0 in the order in which they were accepted.
    pub fn connection(&self) -> usize {
        match self.origin {
            Origin::Http { connection, .. } => connection,
            Origin::Call(_) => 0,
        }
    }

    /// Whether it came over HTTP/2.
    pub fn is_http2(&self) -> bool {
        self.head().is_some_and(|head| head.version == Version::HTTP_2)
    }

    /// When it arrived.
    pub fn arrived(&self) -> Instant {
        self.arrived
    }

    /// When the answer was handed over whole, broke off or lost its reader; `None` until then.
    pub fn ended(&self) -> Option<Instant> {
        self.ended.get().copied()
    }

    /// Why it was rejected: it was invalid, or the script had no answer. A scripted error is no rejection.
    pub fn rejection(&self) -> Option<&Rejection> {
        self.rejection.as_ref()
    }

    /// What its reply used. A stream that was scripted to break counts up to the break.
    pub fn usage(&self) -> Tokens {
        self.usage
    }

    /// What that costs at the catalog's prices.
    pub fn bill(&self) -> Money {
        self.bill
    }

    /// The id that the answer carried in its `request-id` header, or what its dialect has for that.
    pub fn request_id(&self) -> String {
        format!("req_{:06}", self.index)
    }

    /// The model that was asked for.
    pub fn model(&self) -> &str {
        string(&self.json()["model"])
    }

    /// The most that the reply may hold.
    pub fn max_tokens(&self) -> u64 {
        self.json()["max_tokens"].as_u64().unwrap_or(0)
    }

    /// The system prompt, a line break between its blocks.
    pub fn system(&self) -> String {
        join(blocks(&self.json()["system"]).iter())
    }

    /// The names of the tools on offer.
    pub fn tool_names(&self) -> Vec<&str> {
        blocks(&self.json()["tools"]).iter().map(|tool| string(&tool["name"])).collect()
    }

    /// The user and assistant messages as they were sent.
    pub fn messages(&self) -> Vec<Message> {
        self.raw_messages().iter().filter_map(|message| serde_json::from_value(message.clone()).ok()).collect()
    }

    fn raw_messages(&self) -> &[Value] {
        blocks(&self.json()["messages"])
    }

    fn between_replies(&self) -> impl DoubleEndedIterator<Item = &[Value]> {
        self.raw_messages().split(|message| message["role"] == "assistant")
    }

    /// The text before the first reply, which tells one conversation from another.
    pub fn first_user_text(&self) -> String {
        join(content(self.between_replies().next().unwrap_or_default()))
    }

    /// The text after the last reply, without that inside results.
    pub fn last_user_text(&self) -> String {
        join(content(self.between_replies().next_back().unwrap_or_default()))
    }

    /// The results that answer the last reply.
    pub fn tool_results(&self) -> Vec<ToolResult> {
        results(self.between_replies().next_back().unwrap_or_default())
    }

    /// The text of each of [`tool_results`](Self::tool_results).
    pub fn result_texts(&self) -> Vec<String> {
        self.tool_results().iter().map(|result| agent_core::text_of(&result.content)).collect()
    }

    /// Every result in the conversation.
    pub fn all_tool_results(&self) -> Vec<ToolResult> {
        results(self.raw_messages())
    }

    /// Whether any string in the body holds this text.
    pub fn contains(&self, text: &str) -> bool {
        holds(self.json(), text)
    }

    /// Whether this prompt begins with all of an earlier one, cache markers aside.
    pub fn extends(&self, earlier: &Self) -> bool {
        let digests = |request: &Self| -> Vec<_> {
            Prompt::new(request.json(), 1.0).parts.iter().map(|part| part.digest).collect()
        };
        digests(self).starts_with(&digests(earlier))
    }
}

impl fmt::Debug for Received {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "request {}: {}", self.index, self.json())
    }
}

fn content(messages: &[Value]) -> impl Iterator<Item = &Value> {
    messages.iter().flat_map(|message| blocks(&message["content"]))
}

fn join<'a>(blocks: impl Iterator<Item = &'a Value>) -> String {
    blocks.filter_map(block_text).collect::<Vec<_>>().join("\n")
}

fn results(messages: &[Value]) -> Vec<ToolResult> {
    let results = content(messages).filter(|block| block_type(block) == "tool_result");
    results.filter_map(|block| serde_json::from_value(block.clone()).ok()).collect()
}

fn holds(value: &Value, text: &str) -> bool {
    match value {
        Value::String(string) => string.contains(text),
        Value::Array(items) => items.iter().any(|item| holds(item, text)),
        Value::Object(fields) => fields.values().any(|field| holds(field, text)),
        _ => false,
    }
}
