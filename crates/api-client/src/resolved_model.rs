use std::sync::Arc;

use agent_core::{Catalog, Effort, ModelFacts};

/// The model that a request names, as one provider knows it.
pub(crate) struct ResolvedModel {
    /// The requested name, with a family such as `opus` resolved. The reply carries this name.
    pub(crate) name: String,
    /// The name that the provider takes.
    pub(crate) wire_id: String,
    pub(crate) facts: Arc<ModelFacts>,
}

impl ResolvedModel {
    pub(crate) fn new(catalog: &Catalog, provider: &str, asked: &str) -> Self {
        let name = catalog.resolve(asked);
        let facts = catalog.facts(name);
        let is_own_name = facts.id == name || facts.aliases.iter().any(|alias| alias == name);
        let wire_id = facts.provider_ids.get(provider).filter(|_| is_own_name).map_or(name, String::as_str).to_owned();
        // A router has taken the prefix off, but the caller may have described the model under it.
        let facts = catalog.find(&format!("{provider}:{name}")).cloned().unwrap_or(facts);
        Self { name: name.to_owned(), wire_id, facts }
    }
}

/// The highest effort that the model accepts up to `wanted`, or else its lowest.
pub(crate) fn nearest_effort(facts: &ModelFacts, wanted: Effort) -> Option<Effort> {
    let levels = || facts.effort_levels.iter().copied();
    levels().filter(|level| *level <= wanted).max().or_else(|| levels().min())
}
