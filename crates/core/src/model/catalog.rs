use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Deserializer, de::Error};

use crate::{Effort, Money};

/// The model that is used when none is named.
pub const DEFAULT_MODEL: &str = "opus";
/// The model for small side jobs, such as tool summaries.
pub const SMALL_MODEL: &str = "haiku";

/// The known models, with their limits, accepted parameters and prices.
#[derive(Clone, Debug, Deserialize)]
pub struct Catalog {
    families: BTreeMap<String, String>,
    models: Vec<Arc<ModelFacts>>,
}

/// One model's limits, accepted parameters and prices. The default describes an unknown model.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ModelFacts {
    /// The name that the API takes.
    pub id: String,
    /// Other names for the model.
    pub aliases: Vec<String>,
    /// The model's name at each cloud provider that offers it.
    pub provider_ids: BTreeMap<String, String>,
    /// The most tokens that a prompt may hold.
    pub context_window: u64,
    /// The highest `max_tokens`.
    pub max_output: u64,
    /// The values of `thinking.type` that the model accepts; empty if unknown.
    pub thinking_modes: Vec<ThinkingMode>,
    /// The effort levels that the model accepts.
    pub effort_levels: Vec<Effort>,
    /// The effort that applies when none is sent.
    pub default_effort: Option<Effort>,
    /// The highest effort at which thinking can be turned off, where that is limited.
    pub max_effort_without_thinking: Option<Effort>,
    /// The model's prices, if known.
    pub prices: Option<Prices>,
}

impl Default for ModelFacts {
    fn default() -> Self {
        Self {
            id: String::new(),
            aliases: Vec::new(),
            provider_ids: BTreeMap::new(),
            context_window: 200_000,
            max_output: 32_000,
            thinking_modes: Vec::new(),
            effort_levels: Vec::new(),
            default_effort: None,
            max_effort_without_thinking: None,
            prices: None,
        }
    }
}

/// A value of the API's `thinking.type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ThinkingMode {
    /// The model decides how much to think.
    Adaptive,
    /// The model thinks within a token budget.
    Enabled,
    /// The model does not think.
    Disabled,
    /// The model thinks only between tool calls, which on some models is the nearest to off.
    BetweenTools,
}

/// A model's price list.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct Prices {
    /// The usual rates.
    pub standard: Rates,
    /// The rates that replace the standard ones for a large prompt.
    pub long_context: Option<LongContext>,
    /// The rates that replace the standard ones on the fast tier.
    pub fast: Option<Rates>,
    /// The price of one server-side search.
    #[serde(default, rename = "web_search_usd", deserialize_with = "dollars")]
    pub web_search: Money,
}

/// The rates for a large prompt.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct LongContext {
    /// The prompt size above which the whole request is billed at these rates.
    pub above_prompt_tokens: u64,
    /// The rates for such a request.
    pub rates: Rates,
}

/// The price of one token of each class. JSON gives dollars per million tokens, and cache rates default to `input`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rates {
    /// An uncached prompt token.
    pub input: Money,
    /// A reply token.
    pub output: Money,
    /// A token read from the cache.
    pub cache_read: Money,
    /// A token cached for five minutes.
    pub cache_write_5m: Money,
    /// A token cached for an hour.
    pub cache_write_1h: Money,
}

impl Rates {
    /// Rates at which the cache neither saves nor costs anything.
    pub fn uncached(input: Money, output: Money) -> Self {
        Self { input, output, cache_read: input, cache_write_5m: input, cache_write_1h: input }
    }

    /// Combines each rate with the same rate of `other`.
    #[must_use]
    pub fn zip_with(self, other: Self, combine: impl Fn(Money, Money) -> Money) -> Self {
        Self {
            input: combine(self.input, other.input),
            output: combine(self.output, other.output),
            cache_read: combine(self.cache_read, other.cache_read),
            cache_write_5m: combine(self.cache_write_5m, other.cache_write_5m),
            cache_write_1h: combine(self.cache_write_1h, other.cache_write_1h),
        }
    }
}

impl<'de> Deserialize<'de> for Rates {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct PerMillion {
            input: f64,
            output: f64,
            cache_read: Option<f64>,
            cache_write_5m: Option<f64>,
            cache_write_1h: Option<f64>,
        }
        let given = PerMillion::deserialize(deserializer)?;
        let each = |per_million: Option<f64>| price::<D>(per_million.unwrap_or(given.input) / 1e6);
        Ok(Self {
            input: each(Some(given.input))?,
            output: each(Some(given.output))?,
            cache_read: each(given.cache_read)?,
            cache_write_5m: each(given.cache_write_5m)?,
            cache_write_1h: each(given.cache_write_1h)?,
        })
    }
}

fn price<'de, D: Deserializer<'de>>(dollars: f64) -> Result<Money, D::Error> {
    Money::from_dollars(dollars).ok_or_else(|| D::Error::custom("a price cannot be negative"))
}

fn dollars<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Money, D::Error> {
    price::<D>(f64::deserialize(deserializer)?)
}

impl Default for Catalog {
    /// The models that this version knows.
    fn default() -> Self {
        serde_json::from_str(include_str!("../../data/models.json")).expect("a test reads the same file")
    }
}

impl Catalog {
    /// Adds a model, replacing any that has the same id.
    pub fn insert(&mut self, facts: ModelFacts) {
        self.models.retain(|known| known.id != facts.id);
        self.models.insert(0, Arc::new(facts));
    }

    /// Makes a family name, such as `opus`, stand for this model.
    pub fn set_family(&mut self, family: impl Into<String>, model: impl Into<String>) {
        self.families.insert(family.into(), model.into());
    }

    /// The model id for a family name, ignoring case and a `[1m]` suffix. Any other name is returned without the
    /// suffix.
    pub fn resolve<'a>(&'a self, name: &'a str) -> &'a str {
        let name = match name.strip_suffix("[1m]").unwrap_or(name) {
            // Claude Code's names for a choice among families. `opusplan` uses Opus only to plan.
            "opusplan" => "sonnet",
            "best" => "fable",
            name => name,
        };
        self.families.iter().find(|(family, _)| family.eq_ignore_ascii_case(name)).map_or(name, |(_, model)| model)
    }

    /// The model with this family name, id, alias or cloud id.
    pub fn find(&self, name: &str) -> Option<&Arc<ModelFacts>> {
        let name = self.resolve(name);
        let by_id = || self.models.iter().find(|facts| facts.id == name);
        let by_other_name = || {
            self.models.iter().find(|facts| facts.aliases.iter().chain(facts.provider_ids.values()).any(|n| n == name))
        };
        by_id().or_else(by_other_name)
    }

    /// The facts of the model with this name. An unknown name has no prices. It gets the limits and parameters of a
    /// known model whose id it contains, as a profile's ARN or a gateway's alias may, and otherwise cautious ones.
    pub fn facts(&self, name: &str) -> Arc<ModelFacts> {
        self.find(name).cloned().unwrap_or_else(|| {
            let id = self.resolve(name).to_owned();
            let like = self.named_within(&id).cloned().unwrap_or_default();
            Arc::new(ModelFacts { id, aliases: Vec::new(), provider_ids: BTreeMap::new(), prices: None, ..like })
        })
    }

    fn named_within(&self, name: &str) -> Option<&ModelFacts> {
        let plain = |name: &str| name.to_ascii_lowercase().replace(['.', '_'], "-");
        let name = plain(name);
        let is_within = |id: &&String| {
            let Some((before, after)) = name.split_once(&plain(id)) else { return false };
            let next_word = after.split(|c: char| !c.is_ascii_alphanumeric()).nth(1).unwrap_or_default();
            let is_number = |digits| next_word.len() == digits && next_word.bytes().all(|byte| byte.is_ascii_digit());
            // `claude-opus-5-7` is not `claude-opus-5`, and `gpt-5.4-mini` is not `gpt-5.4`.
            let is_same = match id.starts_with("claude-") {
                true => !is_number(1) && !is_number(2),
                false => after.is_empty() || is_number(4),
            };
            is_same && !before.ends_with(char::is_alphanumeric) && !after.starts_with(char::is_alphanumeric)
        };
        self.models().find(|facts| facts.aliases.iter().chain([&facts.id]).any(|id| is_within(&id)))
    }

    /// Removes the models that `keep` does not accept.
    pub fn retain(&mut self, keep: impl Fn(&ModelFacts) -> bool) {
        self.models.retain(|facts| keep(facts));
    }

    /// Every known model.
    pub fn models(&self) -> impl Iterator<Item = &ModelFacts> {
        self.models.iter().map(Arc::as_ref)
    }
}
