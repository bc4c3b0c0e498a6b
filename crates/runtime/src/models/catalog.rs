//! The model table, with what settings, flags and the provider change in it.

use agent_core::{Catalog, ModelFacts, Money, model::Prices};

use super::Lineup;
use crate::{Provider, config::Config};

pub(super) const FAMILIES: [&str; 4] = ["opus", "sonnet", "haiku", "fable"];
/// Bedrock's regional inference profiles, which cost a tenth more than `global`.
const BEDROCK_REGIONS: [&str; 6] = ["us", "eu", "apac", "jp", "au", "ca"];

pub(super) fn for_run(config: &Config, lineup: &Lineup) -> Catalog {
    let mut base = Catalog::default();
    for family in FAMILIES {
        if let Some(model) = config.environment.get(&format!("ANTHROPIC_DEFAULT_{}_MODEL", family.to_uppercase())) {
            base.set_family(family, model);
        }
    }
    let mut catalog = on_provider(&base, lineup.provider, config);
    for provider in lineup.prefixed_providers() {
        let (there, prefixed) =
            (on_provider(&base, provider, config), |name: &str| format!("{}:{name}", provider.name()));
        for facts in there.models() {
            let mut entry = renamed(facts, prefixed(&facts.id));
            entry.aliases =
                facts.aliases.iter().chain(facts.provider_ids.values()).map(|name| prefixed(name)).collect();
            catalog.insert(entry);
        }
        for family in FAMILIES {
            let model = if provider == lineup.provider { base.resolve(family) } else { &portable(&base, family) };
            catalog.set_family(prefixed(family), prefixed(model));
        }
    }
    apply_flags(&mut catalog, config, &lineup.model);
    catalog
}

/// The table for a provider other than the run's own, which is asked for names without their prefix.
pub(super) fn for_other_provider(catalog: &Catalog) -> Catalog {
    let mut there = catalog.clone();
    FAMILIES.into_iter().for_each(|family| there.set_family(family, portable(catalog, family)));
    there
}

/// A family may be pinned to a profile or a deployment, whose name only the run's own provider knows.
fn portable(catalog: &Catalog, family: &str) -> String {
    let built_in = Catalog::default();
    built_in.find(catalog.resolve(family)).map_or(built_in.resolve(family), |facts| &facts.id).to_owned()
}

/// The table with this provider's prices, and then the settings' own entries.
fn on_provider(base: &Catalog, provider: Provider, config: &Config) -> Catalog {
    let mut catalog = base.clone();
    let vertex_is_regional = config.environment.get("CLOUD_ML_REGION").is_some_and(|region| region != "global");
    for facts in base.models() {
        match (provider, facts.provider_ids.get("bedrock").and_then(|id| id.split_once('.'))) {
            (Provider::Vertex, _) if vertex_is_regional => catalog.insert(a_tenth_dearer(facts.clone())),
            (Provider::Bedrock, Some((own_region, name))) => {
                if own_region != "global" {
                    catalog.insert(a_tenth_dearer(facts.clone()));
                }
                for region in BEDROCK_REGIONS {
                    catalog.insert(a_tenth_dearer(renamed(facts, format!("{region}.{name}"))));
                }
            }
            _ => {}
        }
    }
    config.layers.iter().rev().flat_map(|layer| &layer.settings.models).for_each(|facts| catalog.insert(facts.clone()));
    catalog
}

fn renamed(facts: &ModelFacts, id: String) -> ModelFacts {
    let mut facts = facts.clone();
    facts.id = id;
    facts.aliases.clear();
    facts.provider_ids.clear();
    facts
}

fn a_tenth_dearer(mut facts: ModelFacts) -> ModelFacts {
    if let Some(prices) = &mut facts.prices {
        let long_context = prices.long_context.as_mut().map(|tier| &mut tier.rates);
        for rates in [&mut prices.standard].into_iter().chain(long_context).chain(&mut prices.fast) {
            *rates = rates.zip_with(*rates, |rate, _| Money::from_picos(rate.picos() * 11 / 10));
        }
    }
    facts
}

fn apply_flags(catalog: &mut Catalog, config: &Config, model: &str) {
    let options = &config.options;
    if options.context_window.is_none() && options.model_price.is_none() {
        return;
    }
    let mut facts = ModelFacts::clone(&catalog.facts(model));
    if let Some(window) = options.context_window {
        facts.context_window = window;
        // Some servers refuse a request whose prompt and `max_tokens` together pass the window.
        facts.max_output = facts.max_output.min(window.div_ceil(4));
    }
    if let Some(rates) = options.model_price {
        let mut prices = Prices::default();
        prices.standard = rates;
        facts.prices = Some(prices);
    }
    catalog.insert(facts);
}
