//! Which provider, model and fallbacks a run uses.

use agent_core::{attempts::Attempts, model::DEFAULT_MODEL, subagent::AgentDefinition};

use super::restrictions::ModelRestrictions;
use crate::{
    Provider, SetupError,
    error::reject_if,
    sources::{Origin, Sources},
};

pub(crate) struct ModelSelection {
    /// The provider of every model whose name has no `provider:` prefix.
    pub provider: Provider,
    pub model: String,
    /// What chose the model, for `agent config`.
    pub chosen_by: &'static str,
    /// Whether the user left the choice of model to us.
    pub is_default: bool,
    pub fallbacks: Vec<String>,
    pub attempts: Option<Attempts>,
}

impl ModelSelection {
    pub(crate) fn resolve(sources: &Sources, main_agent: Option<&AgentDefinition>) -> Result<Self, SetupError> {
        let named = named_model(sources, main_agent)
            .or_else(|| Some((ModelRestrictions::replacement_for_default(sources)?, "availableModels")));
        let by_prefix = named.and_then(|(name, _)| Provider::from_prefix(name));
        let provider = named_provider(sources)?.or(by_prefix).unwrap_or_default();
        let lacks_model = named.is_none() && !provider.info().serves_claude;
        reject_if(lacks_model, provider.name(), "name the server's model with --model")?;
        let (model, chosen_by) = named.unwrap_or((DEFAULT_MODEL, "the default"));

        let fallbacks = sources
            .pick()
            .flag(Some(sources.options.fallback_models.clone()).filter(|list| !list.is_empty()))
            .setting(|settings| Some(settings.fallback_model.as_ref()?.to_list()))
            .value();
        let fallbacks = fallbacks.iter().flatten().map(|name| normalize(name).to_owned()).collect();
        // A model that managed settings choose holds for every attempt.
        let is_managed = sources.managed(|settings| settings.model.as_ref()).is_some();
        let attempts =
            sources.options.attempts.as_ref().map(|it| if is_managed { it.without_models() } else { it.clone() });
        Ok(Self { provider, model: model.to_owned(), chosen_by, is_default: named.is_none(), fallbacks, attempts })
    }

    /// The model, then the fallbacks, then those of the attempts.
    pub(super) fn names(&self) -> impl Iterator<Item = &String> {
        std::iter::once(&self.model)
            .chain(&self.fallbacks)
            .chain(self.attempts.iter().flat_map(Attempts::models).flatten())
    }

    /// The providers in the names of the form `provider:model`.
    pub(super) fn prefixed_providers(&self) -> Vec<Provider> {
        Provider::all()
            .filter(|&provider| self.names().any(|name| Provider::from_prefix(name) == Some(provider)))
            .collect()
    }

    /// Every provider that the run uses, the default one first.
    pub(crate) fn providers(&self) -> Vec<Provider> {
        let others = self.prefixed_providers().into_iter().filter(|provider| *provider != self.provider);
        std::iter::once(self.provider).chain(others).collect()
    }
}

/// The model that the user named, and where.
fn named_model<'a>(sources: &'a Sources, main_agent: Option<&'a AgentDefinition>) -> Option<(&'a str, &'static str)> {
    let first_attempt = sources.options.attempts.as_ref().and_then(|attempts| attempts.models()[0].as_deref());
    let (name, origin) = sources
        .pick()
        .flag(first_attempt.or(sources.options.model.as_deref()))
        .agent(main_agent.and_then(|agent| agent.model.as_deref()).filter(|model| *model != "inherit"))
        .variable(sources.environment.get("ANTHROPIC_MODEL"))
        .setting(|settings| settings.model.as_deref())
        .with_origin()?;
    let place = match origin {
        Origin::Managed => "managed settings",
        Origin::Flag if first_attempt.is_some() => "--attempts",
        Origin::Flag => "--model",
        Origin::Agent => "--agent",
        Origin::Variable => "ANTHROPIC_MODEL",
        Origin::Settings => "settings",
    };
    Some((normalize(name), place))
}

fn named_provider(sources: &Sources) -> Result<Option<Provider>, SetupError> {
    let switches = Provider::all().filter_map(|provider| Some((provider.info().switch?, provider)));
    let switched_on: Vec<_> = switches.filter(|(name, _)| sources.environment.is_on(name)).collect();
    if let (None, [(one, _), (other, _), ..]) = (sources.options.provider, &switched_on[..]) {
        return Err(SetupError::new(
            format!("{one} and {other}"),
            "both are set; unset one, or choose with --provider",
        ));
    }
    let by_variable = switched_on.first().map(|(_, provider)| *provider);
    Ok(sources.pick().flag(sources.options.provider).variable(by_variable).value())
}

/// Existing settings may say `default`, or add `[1m]` for the large context window that current models always have.
fn normalize(name: &str) -> &str {
    match name.trim().trim_end_matches("[1m]") {
        "" | "default" => DEFAULT_MODEL,
        name => name,
    }
}
