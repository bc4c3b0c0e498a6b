//! The model catalog, as the provider, the settings and the flags change it.

use std::sync::Arc;

use agent_core::{Catalog, ModelFacts, Money, model::Prices};

use super::{aws_region, restrictions::FAMILIES, selection::ModelSelection};
use crate::{Provider, sources::Sources};

/// The prefixes of Bedrock's regional inference profiles.
const BEDROCK_REGIONS: [&str; 8] = ["us", "eu", "apac", "jp", "au", "ca", "in", GOV_CLOUD];
const GOV_CLOUD: &str = "us-gov";
/// The model before the default one. It has the same price, and needs no opt-in to data retention.
pub(super) const PREVIOUS_DEFAULT: &str = "claude-opus-5-5";

/// The model to go on with if the account may not use the default, unless the user has named or pinned a model.
pub(super) fn previous_default(selection: &ModelSelection, catalog: &Catalog) -> Option<&'static str> {
    (selection.is_default && catalog.resolve(&selection.model) == "claude-opus-5-6").then_some(PREVIOUS_DEFAULT)
}

pub(super) fn resolve(sources: &Sources, selection: &ModelSelection) -> Catalog {
    let mut base = Catalog::default();
    for family in FAMILIES {
        if let Some(model) = sources.environment.get(&format!("ANTHROPIC_DEFAULT_{}_MODEL", family.to_uppercase())) {
            // A cloud serves only Claude, so a name that tells nothing is a profile or a deployment of this family.
            let is_cloud = matches!(selection.provider, Provider::Bedrock | Provider::Vertex | Provider::Foundry);
            if is_cloud && base.facts(model).thinking_modes.is_empty() {
                let mut facts = renamed(&base.facts(family), base.resolve(model).to_owned());
                facts.prices = None;
                base.insert(facts);
            }
            base.set_family(family, model);
        }
    }
    let uses_bedrock = selection.providers().contains(&Provider::Bedrock);
    if uses_bedrock && aws_region::resolve(sources).is_some_and(|region| region.starts_with(GOV_CLOUD)) {
        // GovCloud has no `global` profiles.
        for mut facts in base.models().cloned().collect::<Vec<_>>() {
            if let Some(id) = facts.provider_ids.get_mut("bedrock") {
                id.replace_range(..id.find('.').unwrap_or(0), GOV_CLOUD);
                base.insert(facts);
            }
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
    for model in [&*selection.model].into_iter().chain(previous_default(selection, &catalog)) {
        apply_flags(&mut catalog, sources, model);
    }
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
    let openai_is_regional =
        sources.environment.get("OPENAI_BASE_URL").is_some_and(|url| url.contains(".api.openai.com"));
    for facts in base.models() {
        match (provider, facts.provider_ids.get("bedrock").and_then(|id| id.split_once('.'))) {
            (Provider::Vertex, _) if vertex_is_regional => catalog.insert(priced_for(facts.clone(), "regional")),
            (Provider::Bedrock, Some((own_region, name))) => {
                catalog.insert(priced_for(facts.clone(), own_region));
                for region in BEDROCK_REGIONS {
                    catalog.insert(priced_for(renamed(facts, format!("{region}.{name}")), region));
                }
            }
            _ if openai_is_regional && is_openai_model(facts) => catalog.insert(priced_for(facts.clone(), "regional")),
            _ => {}
        }
    }
    if provider.info().serves_claude {
        catalog.retain(|facts| !is_openai_model(facts));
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

fn is_openai_model(facts: &ModelFacts) -> bool {
    facts.id.starts_with("gpt-")
}

/// The model at its prices in a region: a tenth more than `global`, and on GovCloud a fifth. Opus 4.1 predates the tenth.
fn priced_for(mut facts: ModelFacts, region: &str) -> ModelFacts {
    let tenths = match region {
        GOV_CLOUD => 12,
        _ if region == "global" || facts.id.contains("claude-opus-4-1") => return facts,
        _ => 11,
    };
    if let Some(prices) = &mut facts.prices {
        let long_context = prices.long_context.as_mut().map(|tier| &mut tier.rates);
        for rates in [&mut prices.standard].into_iter().chain(long_context).chain(&mut prices.fast) {
            *rates = rates.zip_with(*rates, |rate, _| Money::from_picos(rate.picos() * tenths / 10));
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
