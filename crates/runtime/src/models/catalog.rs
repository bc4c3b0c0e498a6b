//! The model catalog, as the provider, the settings and the flags change it.

use std::sync::Arc;

use agent_core::{Catalog, ModelFacts, Money, model::Prices};

use super::{restrictions::FAMILIES, selection::ModelSelection};
use crate::{Provider, sources::Sources};

/// Bedrock's regional inference profiles, which cost 10% more than `global`.
const BEDROCK_REGIONS: [&str; 6] = ["us", "eu", "apac", "jp", "au", "ca"];

pub(super) fn resolve(sources: &Sources, selection: &ModelSelection) -> Catalog {
    let mut base = Catalog::default();
    for family in FAMILIES {
        if let Some(model) = sources.environment.get(&format!("ANTHROPIC_DEFAULT_{}_MODEL", family.to_uppercase())) {
            base.set_family(family, model);
        }
    }
    let mut catalog = on_provider(&base, selection.provider, sources);
    for provider in selection.prefixed_providers() {
        let (theirs, prefixed) =
            (on_provider(&base, provider, sources), |name: &str| format!("{}:{name}", provider.name()));
        for facts in theirs.models() {
            let mut entry = renamed(facts, prefixed(&facts.id));
            entry.aliases =
                facts.aliases.iter().chain(facts.provider_ids.values()).map(|name| prefixed(name)).collect();
            catalog.insert(entry);
        }
        for family in FAMILIES {
            let model = if provider == selection.provider { base.resolve(family) } else { &built_in_id(&base, family) };
            catalog.set_family(prefixed(family), prefixed(model));
        }
    }
    apply_flags(&mut catalog, sources, &selection.model);
    catalog
}

/// The catalog for the client of a provider other than the default one. That client gets names without their prefix.
pub(super) fn for_other_provider(catalog: &Catalog) -> Arc<Catalog> {
    let mut theirs = catalog.clone();
    FAMILIES.into_iter().for_each(|family| theirs.set_family(family, built_in_id(catalog, family)));
    Arc::new(theirs)
}

/// The id of a family's model that every provider understands. A variable may have pinned the family to a profile or a
/// deployment, whose name only the default provider knows.
fn built_in_id(catalog: &Catalog, family: &str) -> String {
    let built_in = Catalog::default();
    built_in.find(catalog.resolve(family)).map_or(built_in.resolve(family), |facts| &facts.id).to_owned()
}

/// The catalog with this provider's prices, and then the settings' own entries.
fn on_provider(base: &Catalog, provider: Provider, sources: &Sources) -> Catalog {
    let mut catalog = base.clone();
    let vertex_is_regional = sources.environment.get("CLOUD_ML_REGION").is_some_and(|region| region != "global");
    for facts in base.models() {
        match (provider, facts.provider_ids.get("bedrock").and_then(|id| id.split_once('.'))) {
            (Provider::Vertex, _) if vertex_is_regional => catalog.insert(with_regional_surcharge(facts.clone())),
            (Provider::Bedrock, Some((own_region, name))) => {
                if own_region != "global" {
                    catalog.insert(with_regional_surcharge(facts.clone()));
                }
                for region in BEDROCK_REGIONS {
                    catalog.insert(with_regional_surcharge(renamed(facts, format!("{region}.{name}"))));
                }
            }
            _ => {}
        }
    }
    sources.settings().rev().flat_map(|settings| &settings.models).for_each(|facts| catalog.insert(facts.clone()));
    catalog
}

fn renamed(facts: &ModelFacts, id: String) -> ModelFacts {
    let mut facts = facts.clone();
    facts.id = id;
    facts.aliases.clear();
    facts.provider_ids.clear();
    facts
}

fn with_regional_surcharge(mut facts: ModelFacts) -> ModelFacts {
    if let Some(prices) = &mut facts.prices {
        let long_context = prices.long_context.as_mut().map(|tier| &mut tier.rates);
        for rates in [&mut prices.standard].into_iter().chain(long_context).chain(&mut prices.fast) {
            *rates = rates.zip_with(*rates, |rate, _| Money::from_picos(rate.picos() * 11 / 10));
        }
    }
    facts
}

fn apply_flags(catalog: &mut Catalog, sources: &Sources, model: &str) {
    let options = &sources.options;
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
