//! What reported usage costs.

use agent_core::{
    Catalog, Charge, ModelFacts, Money, Tokens, Usage,
    model::{Prices, Rates},
};

/// A budget was set for a model whose price is not known.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the price of model `{model}` is unknown, so a budget in dollars cannot be kept: \
    give its prices in the `models` setting, or run without a budget"
)]
#[non_exhaustive]
pub struct UnknownPrice {
    /// The model that has no price.
    pub model: String,
}

/// A model's prices, or why a budget cannot be kept with it. Lets a program refuse before it starts.
pub fn require_prices(facts: &ModelFacts) -> Result<&Prices, UnknownPrice> {
    facts.prices.as_ref().ok_or_else(|| UnknownPrice { model: facts.id.clone() })
}

/// What a reply's own tokens cost. Side work has its own model and prices; [`charges`] includes it.
pub fn price(prices: &Prices, usage: &Usage) -> Money {
    let Tokens { input, output, cache_read, cache_write_5m, cache_write_1h, web_searches, .. } = usage.tokens;
    // The counts of several passes are added up, and no one pass had a larger prompt than the final context.
    let prompt = usage.tokens.prompt().min(usage.context_tokens.unwrap_or(u64::MAX));
    let rates = rates_for(prices, prompt, usage.fast);
    let tokens = rates.input.times(input)
        + rates.output.times(output)
        + rates.cache_read.times(cache_read)
        + rates.cache_write_5m.times(cache_write_5m)
        + rates.cache_write_1h.times(cache_write_1h);
    (if usage.us_only { with_us_surcharge(tokens) } else { tokens }) + prices.web_search.times(web_searches)
}

/// What one attempt on `model` cost: its own charge, then one for each piece of side work.
pub fn charges(catalog: &Catalog, model: &str, usage: &Usage) -> Vec<Charge> {
    let charge = |model: &str, usage: &Usage| {
        Charge::new(
            catalog.resolve(model).to_owned(),
            usage.tokens,
            usage.reported_cost.or_else(|| Some(price(catalog.find(model)?.prices.as_ref()?, usage))),
        )
    };
    let side_charges = usage.side_work.iter().map(|work| {
        let mut side = Usage::from(work.tokens);
        side.us_only = usage.us_only;
        side.fast = usage.fast && work.model.is_none();
        charge(work.model.as_deref().unwrap_or(model), &side)
    });
    std::iter::once(charge(model, usage)).chain(side_charges).collect()
}

pub(crate) fn rates_for(prices: &Prices, prompt_tokens: u64, fast: bool) -> Rates {
    let long = prices.long_context.as_ref().filter(|tier| prompt_tokens > tier.above_prompt_tokens);
    match (prices.fast.filter(|_| fast), long) {
        (Some(fast), Some(long)) => max_rates(fast, long.rates),
        (Some(fast), None) => fast,
        (None, Some(long)) => long.rates,
        (None, None) => prices.standard,
    }
}

pub(crate) fn max_rates(a: Rates, b: Rates) -> Rates {
    a.zip_with(b, Money::max)
}

/// Inference that is pinned to the US costs a tenth more.
pub(crate) fn with_us_surcharge(amount: Money) -> Money {
    amount + Money::from_picos(amount.picos().div_ceil(10))
}
