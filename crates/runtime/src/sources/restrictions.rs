//! Settings that only forbid. Any layer may set them, even an untrusted one, and no other layer can lift them.

use super::{Ignored, Layer, SettingsFile, Sources, Trust};
use crate::SetupError;

/// Managed keys that say that the real policy is elsewhere.
const POLICY_SOURCES: [&str; 2] = ["policyHelper", "forceRemoteSettingsRefresh"];

impl Sources {
    /// Whether any layer turns this restriction on.
    pub(crate) fn restricts(&self, key: impl Fn(&SettingsFile) -> Option<bool>) -> bool {
        self.settings().any(|settings| key(settings) == Some(true))
    }

    /// Whether `strictPluginOnlyCustomization` covers this kind: `skills`, `agents`, `hooks` or `mcp`.
    pub(crate) fn is_plugin_only(&self, kind: &str) -> bool {
        self.restricts(|settings| Some(settings.strict_plugin_only_customization.as_ref()?.covers(kind)))
    }

    /// The allow lists of a key. A value must be on every one. The lists of trusted layers are joined into one, or with
    /// `managed_only` those of managed layers. Any other layer's list stays separate, so that it can only narrow.
    pub(crate) fn allow_lists<T: Clone>(
        &self,
        managed_only: bool,
        key: impl Fn(&SettingsFile) -> Option<&Vec<T>>,
    ) -> Vec<Vec<T>> {
        let is_joined =
            |layer: &Layer| layer.trust == Trust::Managed || (layer.trust == Trust::Trusted && !managed_only);
        let (mut joined, mut separate) = (None::<Vec<_>>, Vec::new());
        for (layer, list) in self.layers.iter().filter_map(|layer| Some((layer, key(&layer.settings)?.clone()))) {
            if is_joined(layer) {
                joined.get_or_insert_default().extend(list);
            } else {
                separate.push(list);
            }
        }
        joined.into_iter().chain(separate).collect()
    }

    /// Fails if `disableSideloadFlags` is set. `flag` is the one that loads plugins, agents or servers.
    pub(crate) fn check_sideload(&self, flag: &str) -> Result<(), SetupError> {
        match self.layers.iter().find(|layer| layer.settings.disable_sideload_flags == Some(true)) {
            Some(layer) => {
                Err(SetupError::forbidden(flag, format!("disableSideloadFlags in {} forbids it", layer.name)))
            }
            None => Ok(()),
        }
    }

    /// Tells the user of the allow rules that `allowManagedPermissionRulesOnly` turns off.
    pub(super) fn note_ignored_allow_rules(&mut self) {
        if self.restricts(|settings| settings.allow_managed_permission_rules_only) {
            let unmanaged = self.layers.iter().filter(|layer| layer.trust != Trust::Managed);
            let layers = unmanaged.filter(|layer| !layer.settings.permissions.allow.is_empty());
            let by_flag = (!self.options.allowed_tools.is_empty()).then_some("--allowedTools");
            let places = by_flag.into_iter().chain(layers.map(|layer| layer.name.as_str()));
            let why = "allowManagedPermissionRulesOnly is set";
            self.ignored.extend(places.map(|place| Ignored::with_notice(place, "its allow rules", why)));
        }
    }

    /// Fails if a managed layer takes its policy from a source that this program cannot read.
    pub(super) fn check_policy_is_known(&self) -> Result<(), SetupError> {
        for layer in self.layers.iter().filter(|layer| layer.trust == Trust::Managed) {
            let is_set =
                |key: &&str| layer.settings.unknown.get(*key).is_some_and(|set| !set.is_null() && set != false);
            if let Some(key) = POLICY_SOURCES.into_iter().find(is_set) {
                let problem =
                    format!("`{key}` is not supported, and a run would go without the policy that it supplies");
                return Err(SetupError::new(&layer.name, problem));
            }
        }
        Ok(())
    }
}
