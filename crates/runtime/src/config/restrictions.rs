//! Settings that only forbid. Any layer may set one, an untrusted checkout's too, and no layer lifts another's.

use serde_json::Value;

use super::{Config, Ignored, Layer, SettingsFile};
use crate::{SetupError, models::provider_prefix};

/// What an untrusted checkout may set to any value.
const HARMLESS_KEYS: [&str; 24] = [
    "effortLevel",
    "outputStyle",
    "permissions.deny",
    "permissions.ask",
    "permissions.disableBypassPermissionsMode",
    "permissions.blockReadsOutsideWorkingDirectories",
    "ignorePatterns",
    "allowManagedPermissionRulesOnly",
    "disableSkillShellExecution",
    "skillOverrides",
    "disableSideloadFlags",
    "allowedMcpServers",
    "deniedMcpServers",
    "disabledMcpjsonServers",
    "availableModels",
    "availableModelsMatch",
    "enforceAvailableModels",
    "deniedModels",
    "allowedProviders",
    "maxEffortLevel",
    "sandbox.autoAllowBashIfSandboxed",
    "sandbox.filesystem.denyRead",
    "sandbox.filesystem.denyWrite",
    // It makes exceptions only to the `denyRead` of its own file.
    "sandbox.filesystem.allowRead",
];
/// Managed keys that say that the real policy is elsewhere.
const POLICY_SOURCES: [&str; 2] = ["policyHelper", "forceRemoteSettingsRefresh"];
/// Keys that restrict something that this program cannot check, or that would restrict in their proper place.
pub(super) const UNENFORCED_KEYS: [&str; 10] = [
    "forceLoginMethod",
    "forceLoginOrgUUID",
    "requiredMinimumVersion",
    "requiredMaximumVersion",
    "processWrapper",
    "deny",
    "ask",
    "disallowedTools",
    "disableBypassPermissionsMode",
    "PreToolUse",
];

/// Whether an untrusted checkout may set the key at this dotted path to this value.
pub(super) fn is_harmless(path: &str, value: &Value) -> bool {
    match path {
        // The provider decides who gets the code, and which credential is used.
        "model" => value.as_str().and_then(provider_prefix).is_none(),
        "permissions.defaultMode" => value == "plan",
        "autoMemoryEnabled" => value == false,
        "sandbox.enabled" => value == true,
        _ => HARMLESS_KEYS.contains(&path),
    }
}

impl Config {
    /// Whether any layer turns this on.
    pub(crate) fn restricts(&self, key: impl Fn(&SettingsFile) -> Option<bool>) -> bool {
        self.layers.iter().any(|layer| key(&layer.settings) == Some(true))
    }

    /// Whether `strictPluginOnlyCustomization` covers this kind: `skills`, `agents`, `hooks` or `mcp`.
    pub(crate) fn is_plugin_only(&self, kind: &str) -> bool {
        self.restricts(|settings| Some(settings.strict_plugin_only_customization.as_ref()?.covers(kind)))
    }

    /// The lists that a thing must be on, every one. Trusted layers' lists are joined, or with `managed_only` those of
    /// managed layers alone. An untrusted layer's stays apart, so that it cannot add to the others.
    pub(crate) fn allow_lists<'a, T>(
        &'a self,
        managed_only: bool,
        key: impl Fn(&'a SettingsFile) -> Option<&'a Vec<T>>,
    ) -> Vec<Vec<&'a T>> {
        let is_joined = |layer: &Layer| if managed_only { layer.managed } else { layer.trusted };
        let (mut joined, mut apart) = (None::<Vec<_>>, Vec::new());
        for (layer, list) in self.layers.iter().filter_map(|layer| Some((layer, key(&layer.settings)?))) {
            if is_joined(layer) {
                joined.get_or_insert_default().extend(list);
            } else {
                apart.push(list.iter().collect());
            }
        }
        joined.into_iter().chain(apart).collect()
    }

    /// Tells the user of the allow rules that `allowManagedPermissionRulesOnly` sets aside.
    pub(super) fn note_unused_rules(&mut self) {
        if self.restricts(|settings| settings.allow_managed_permission_rules_only) {
            let layers =
                self.layers.iter().filter(|layer| !layer.managed && !layer.settings.permissions.allow.is_empty());
            let by_flag = (!self.options.allowed_tools.is_empty()).then_some("--allowedTools");
            let places = by_flag.into_iter().chain(layers.map(|layer| layer.name.as_str()));
            let why = "allowManagedPermissionRulesOnly is set";
            self.ignored.extend(places.map(|place| Ignored::loudly(place, "its allow rules", why)));
        }
    }

    /// Fails if a setting forbids one of the flags, or if the managed policy cannot be known.
    pub(super) fn refuse_forbidden(&self) -> Result<(), SetupError> {
        for layer in self.layers.iter().filter(|layer| layer.managed) {
            let is_set =
                |key: &&str| layer.settings.unknown.get(*key).is_some_and(|set| !set.is_null() && set != false);
            if let Some(key) = POLICY_SOURCES.into_iter().find(is_set) {
                let problem =
                    format!("`{key}` is not supported, and a run would go without the policy that it supplies");
                return Err(SetupError::new(&layer.name, problem));
            }
        }
        let options = &self.options;
        let sideloads =
            [("--plugin-dir", self.plugin_folders().next().is_some()), ("--agents", options.agents.is_some())];
        sideloads.into_iter().filter(|(_, is_given)| *is_given).try_for_each(|(flag, _)| self.refuse_sideload(flag))?;

        // The sandbox's network is all or nothing.
        let limits_hosts = |layer: &&Layer| {
            layer.settings.sandbox.unknown.get("network").is_some_and(|network| {
                network["deniedDomains"].as_array().is_some_and(|hosts| !hosts.is_empty())
                    || network["allowManagedDomainsOnly"] == true
                    || network["strictAllowlist"] == true
            })
        };
        match self.layers.iter().find(limits_hosts).filter(|_| options.sandbox_network) {
            Some(layer) => Err(SetupError::new(
                "--sandbox-network",
                format!("it opens every host, and `sandbox.network` in {} forbids some", layer.name),
            )),
            None => Ok(()),
        }
    }

    pub(crate) fn refuse_sideload(&self, flag: &str) -> Result<(), SetupError> {
        match self.layers.iter().find(|layer| layer.settings.disable_sideload_flags == Some(true)) {
            Some(layer) => Err(SetupError::new(flag, format!("disableSideloadFlags in {} forbids it", layer.name))),
            None => Ok(()),
        }
    }
}
