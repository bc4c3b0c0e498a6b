//! Which entry of the catalog prices a reply, given the name that its server reported.

use agent_core::{Catalog, ModelFacts};

/// The entry for the model that served a request for `asked`, if that is another model and its price is known.
pub(crate) fn other_model<'a>(catalog: &'a Catalog, asked: &str, reported: &str) -> Option<&'a ModelFacts> {
    if reported == catalog.resolve(asked) {
        return None;
    }
    let asked = catalog.facts(asked);
    let (route, asked_model) = split(&asked.id);
    let exact = catalog.find(reported);
    let (_, model) = split(exact.map_or(reported, |facts| &facts.id));
    // A price that the user gave a deployment or a gateway's alias holds for whichever Claude model is behind it.
    let has_own_price = model.starts_with(CLAUDE) && !asked_model.starts_with(CLAUDE);
    if asked.prices.is_some() && (model == asked_model || has_own_price) {
        return None;
    }
    let is_same = |facts: &&ModelFacts| facts.prices.is_some() && split(&facts.id).1 == model;
    let on_route = |route: &str| catalog.models().filter(is_same).find(|facts| split(&facts.id).0 == route);
    // The request's own provider and region come first, since prices differ by both.
    let provider = route.split_inclusive(':').next().filter(|provider| provider.ends_with(':')).unwrap_or_default();
    let own_route = Some(route).filter(|route| !route.is_empty()).and_then(on_route);
    let exact = exact.map(|facts| &**facts).filter(is_same);
    own_route.or_else(|| exact.filter(|_| provider.is_empty())).or_else(|| on_route(provider)).or(exact)
}

const CLAUDE: &str = "claude-";

/// A name's route, such as `bedrock:us.anthropic.` or `anthropic/`, and its model without a date or a version.
fn split(name: &str) -> (&str, String) {
    let start = name.rfind(CLAUDE).or_else(|| Some(name.rfind('/').or(name.find(":gpt-"))? + 1)).unwrap_or(0);
    let mut model = name[start..].to_ascii_lowercase().replace(['.', '@'], "-");
    while let Some(at) = model.rfind('-').filter(|at| is_release(&model[at + 1..], model.starts_with(CLAUDE))) {
        model.truncate(at);
    }
    (&name[..start], model)
}

/// Whether the last word of a name is a date, `latest`, or Bedrock's `v1:0`. In other families, `v3` is a model.
fn is_release(word: &str, is_claude: bool) -> bool {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit() || byte == b':');
    word == "latest"
        || (word.len() == 8 && is_number(word))
        || (is_claude && word.strip_prefix('v').is_some_and(is_number))
}
