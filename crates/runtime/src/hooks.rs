//! The hooks of every settings layer, as one runner.

use std::collections::HashMap;

use agent_hooks::{HookConfig, HookRunner};
use agent_permissions::Policy;
use agent_process::Launcher;

use crate::{SetupError, config::Config, error::About};

/// The runner, and what the user should know of hooks that will not run.
pub(crate) fn runner(
    config: &Config,
    policy: &Policy,
    launcher: Launcher,
) -> Result<(HookRunner, Vec<String>), SetupError> {
    let all_disabled = config.managed(|settings| settings.disable_all_hooks) == Some(true);
    // Only an administrator can turn an administrator's hooks off.
    let managed_only = config.managed(|settings| settings.allow_managed_hooks_only) == Some(true)
        || config.setting(|settings| settings.disable_all_hooks) == Some(true);
    let (mut hooks, mut conditions) = (HookConfig::default(), HashMap::new());
    for layer in config.layers.iter().filter(|layer| !all_disabled && (layer.managed || !managed_only)) {
        let Some(written) = &layer.settings.hooks else { continue };
        let of_layer = HookConfig::parse(written).about(&layer.name)?;
        for rule in of_layer.conditions() {
            conditions.insert(rule.to_owned(), policy.matcher(rule, "a hook's `if`").about(&layer.name)?);
        }
        hooks.merge(of_layer);
    }
    let notices = hooks.notices().to_vec();
    let runner = HookRunner::new(hooks, launcher).with_rule_matcher(move |rule, hooked| {
        conditions.get(rule).is_none_or(|matcher| matcher.matches(hooked.call, hooked.access, hooked.cwd))
    });
    Ok((runner, notices))
}
