use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Money;

/// Counts of everything that has a price. Each token is in exactly one class.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Tokens {
    /// Prompt tokens that neither came from the cache nor went into it.
    pub input: u64,
    /// Reply tokens, thinking included.
    pub output: u64,
    /// Prompt tokens that came from the cache.
    pub cache_read: u64,
    /// Prompt tokens cached for five minutes.
    pub cache_write_5m: u64,
    /// Prompt tokens cached for an hour.
    pub cache_write_1h: u64,
    /// Searches that the server ran.
    pub web_searches: u64,
}

impl Tokens {
    /// Counts of uncached prompt tokens and of output tokens.
    pub const fn new(input: u64, output: u64) -> Self {
        Self { input, output, cache_read: 0, cache_write_5m: 0, cache_write_1h: 0, web_searches: 0 }
    }

    /// Sets the tokens read from the cache.
    #[must_use]
    pub const fn with_cache_read(self, cache_read: u64) -> Self {
        Self { cache_read, ..self }
    }

    /// Sets the tokens cached for five minutes and for an hour.
    #[must_use]
    pub const fn with_cache_writes(self, cache_write_5m: u64, cache_write_1h: u64) -> Self {
        Self { cache_write_5m, cache_write_1h, ..self }
    }

    /// Sets the number of web searches.
    #[must_use]
    pub const fn with_web_searches(self, web_searches: u64) -> Self {
        Self { web_searches, ..self }
    }

    /// Subtracts each count of `other`, stopping at zero.
    #[must_use]
    pub fn saturating_sub(self, other: Self) -> Self {
        self.zip_with(other, u64::saturating_sub)
    }

    fn zip_with(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        Self {
            input: combine(self.input, other.input),
            output: combine(self.output, other.output),
            cache_read: combine(self.cache_read, other.cache_read),
            cache_write_5m: combine(self.cache_write_5m, other.cache_write_5m),
            cache_write_1h: combine(self.cache_write_1h, other.cache_write_1h),
            web_searches: combine(self.web_searches, other.web_searches),
        }
    }

    /// Prompt tokens that went into the cache.
    pub fn cache_write(&self) -> u64 {
        self.cache_write_5m.saturating_add(self.cache_write_1h)
    }

    /// All prompt tokens, cached or not.
    pub fn prompt(&self) -> u64 {
        self.input.saturating_add(self.cache_read).saturating_add(self.cache_write())
    }

    /// These counts as the API's `usage` object.
    pub fn to_api(&self) -> Value {
        json!({
            "input_tokens": self.input,
            "output_tokens": self.output,
            "cache_creation_input_tokens": self.cache_write(),
            "cache_read_input_tokens": self.cache_read,
            "cache_creation": {
                "ephemeral_5m_input_tokens": self.cache_write_5m,
                "ephemeral_1h_input_tokens": self.cache_write_1h,
            },
            "server_tool_use": {"web_search_requests": self.web_searches},
        })
    }

    /// Reads the API's `usage` object. A missing count is zero, and a cache write of no stated kind lasts five minutes.
    pub fn from_api(usage: &Value) -> Self {
        let count = |value: &Value| value.as_u64().unwrap_or(0);
        let cache_write_1h = count(&usage["cache_creation"]["ephemeral_1h_input_tokens"]);
        Self {
            input: count(&usage["input_tokens"]),
            output: count(&usage["output_tokens"]),
            cache_read: count(&usage["cache_read_input_tokens"]),
            cache_write_5m: count(&usage["cache_creation_input_tokens"])
                .saturating_sub(cache_write_1h)
                .max(count(&usage["cache_creation"]["ephemeral_5m_input_tokens"])),
            cache_write_1h,
            web_searches: count(&usage["server_tool_use"]["web_search_requests"]),
        }
    }
}

impl AddAssign for Tokens {
    fn add_assign(&mut self, other: Self) {
        *self = self.zip_with(other, u64::saturating_add);
    }
}

/// What one attempt at a request used, as the server reported it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Usage {
    /// The top-level counts.
    pub tokens: Tokens,
    /// Whether the fast tier served the attempt.
    pub fast: bool,
    /// Whether inference was pinned to the US, which costs a tenth more.
    pub us_only: bool,
    /// Server-side compaction and advisor work, which `tokens` leaves out.
    pub side_work: Vec<ServerWork>,
    /// The conversation's size after this reply, where `tokens` adds up several passes and so overstates it.
    pub context_tokens: Option<u64>,
    /// What the server says that it charged, which takes the place of the catalog's price.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reported_cost: Option<Money>,
}

/// Billed work that the server did in addition to the reply, such as its own compaction.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, derive_more::Constructor)]
#[non_exhaustive]
pub struct ServerWork {
    /// The model that did the work, if it is not the reply's.
    pub model: Option<String>,
    /// The tokens that the work used.
    pub tokens: Tokens,
}

impl Usage {
    /// The conversation's tokens including this reply, if the server reported them.
    pub fn context_size(&self) -> Option<u64> {
        let prompt = self.tokens.prompt();
        self.context_tokens.or((prompt > 0).then(|| prompt.saturating_add(self.tokens.output)))
    }
}

impl From<Tokens> for Usage {
    fn from(tokens: Tokens) -> Self {
        Self { tokens, ..Self::default() }
    }
}
