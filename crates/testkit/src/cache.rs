use std::{collections::HashMap, time::Duration};

use agent_core::{ModelFacts, Money, Tokens};
use serde_json::Value;
use tokio::time::Instant;

use crate::{
    digest::Digest,
    generation::Generation,
    prompt::{BlockPath, Prompt, blocks, is_thinking},
};

/// How many blocks a marker looks back, its own included.
const LOOK_BACK: usize = 20;
pub(crate) const FIVE_MINUTES: Duration = Duration::from_secs(5 * 60);
const ONE_HOUR: Duration = Duration::from_secs(60 * 60);

/// The prompt's cache markers in order, each as the index of its part and its lifetime.
pub(crate) fn markers(prompt: &Prompt<'_>) -> Vec<(usize, Duration)> {
    let lifetime = |holder: &Value| {
        let control = &holder["cache_control"];
        control.is_object().then(|| if control["ttl"] == "1h" { ONE_HOUR } else { FIVE_MINUTES })
    };
    let mut markers = Vec::new();
    for (index, part) in prompt.parts.iter().enumerate() {
        let holders = blocks(&part.block["content"]).iter().chain([part.block]);
        markers.extend(holders.filter_map(lifetime).map(|lifetime| (index, lifetime)));
    }
    markers.extend(prompt.parts.iter().rposition(|part| !is_thinking(part.block)).zip(lifetime(prompt.body)));
    markers
}

/// The prompt cache: for each prefix that ended at a marker, when it was last used and how long it lives.
#[derive(Debug, Default)]
pub(crate) struct Cache(HashMap<Digest, (Instant, Duration)>);

impl Cache {
    /// Reads and writes as this request does, and gives the prompt's tokens by class.
    pub(crate) fn serve(&mut self, prompt: &Prompt<'_>, facts: &ModelFacts, now: Instant) -> Tokens {
        let prefixes = prefixes(prompt, facts);
        let mut markers = markers(prompt);
        markers.retain(|&(index, _)| prefixes[index].1 >= Generation::of(facts).min_cached_tokens());

        let is_live = |index: &usize| self.0.get(&prefixes[*index].0).is_some_and(|&(used, life)| now < used + life);
        let hits = markers.iter().filter_map(|&(index, _)| (0..=index).rev().take(LOOK_BACK).find(is_live));
        let mut tokens = Tokens::default();
        if let Some((key, size)) = hits.max().map(|index| prefixes[index]) {
            self.0.entry(key).and_modify(|(used, _)| *used = now);
            tokens.cache_read = size;
        }
        for (index, lifetime) in markers {
            let (key, size) = prefixes[index];
            let written = size.saturating_sub(tokens.prompt());
            *(if lifetime == ONE_HOUR { &mut tokens.cache_write_1h } else { &mut tokens.cache_write_5m }) += written;
            self.0.insert(key, (now, lifetime));
        }
        tokens.input = prompt.tokens() - tokens.prompt();
        tokens
    }
}

/// The key and the size of the prompt up to and including each part.
fn prefixes(prompt: &Prompt<'_>, facts: &ModelFacts) -> Vec<(Digest, u64)> {
    let body = prompt.body;
    let of_system = Digest::START.value(&body["speed"]);
    let of_messages =
        of_system.value(&body["tool_choice"]).value(&body["thinking"]).value(&body["output_config"]["effort"]);
    let (mut key, mut size) = (Digest::START.text(&facts.id), 0);
    let extend = |part: &crate::prompt::Part<'_>| {
        let parameters = match part.place {
            BlockPath::Tool(_) => Digest::START,
            BlockPath::System(_) => of_system,
            BlockPath::Message(..) => of_messages,
        };
        key = key.number(parameters.0).number(part.digest.0);
        size += part.tokens;
        (key, size)
    };
    prompt.parts.iter().map(extend).collect()
}

/// What these tokens cost; nothing on a model without prices.
pub(crate) fn price(tokens: &Tokens, facts: &ModelFacts, fast: bool) -> Money {
    let Some(prices) = &facts.prices else { return Money::ZERO };
    let long = prices.long_context.as_ref().filter(|tier| tokens.prompt() > tier.above_prompt_tokens);
    let rates = prices.fast.filter(|_| fast).or(long.map(|tier| tier.rates)).unwrap_or(prices.standard);
    rates.input.times(tokens.input)
        + rates.output.times(tokens.output)
        + rates.cache_read.times(tokens.cache_read)
        + rates.cache_write_5m.times(tokens.cache_write_5m)
        + rates.cache_write_1h.times(tokens.cache_write_1h)
        + prices.web_search.times(tokens.web_searches)
}
