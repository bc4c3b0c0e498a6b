//! The settings that an untrusted checkout may make: those that cannot run code, grant a permission or leak data.

use agent_core::message::ExtraFields;
use serde::Deserialize;
use serde_json::{Value, json};

use super::SettingsFile;
use crate::Provider;

/// The keys that an untrusted checkout may set to any value.
const HARMLESS_KEYS: [&str; 27] = [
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
    "sandbox.network.allowManagedDomainsOnly",
    "sandbox.network.deniedDomains",
    "sandbox.network.strictAllowlist",
    "sandbox.filesystem.denyRead",
    "sandbox.filesystem.denyWrite",
    // This key makes exceptions only to the `denyRead` of its own file.
    "sandbox.filesystem.allowRead",
];

/// The keys whose values hold further keys that an untrusted checkout may set.
const SECTIONS: [&str; 4] = ["permissions", "sandbox", "sandbox.filesystem", "sandbox.network"];

/// Removes what an untrusted checkout may not set, and returns the names of those keys.
pub(super) fn keep_harmless(settings: &mut ExtraFields) -> Vec<String> {
    retain(settings, "", &is_harmless)
}

/// Removes the malformed values that would be ignored anyway, so that they cannot stop the run, and returns the names
/// of their keys. A malformed restriction stays, and is an error.
pub(super) fn drop_malformed(settings: &mut ExtraFields) -> Vec<String> {
    retain(settings, "", &|path, value| {
        let alone = || path.rsplit('.').fold(value.clone(), |value, key| json!({key: value}));
        let may_restrict = SECTIONS.contains(&path) || path == "sandbox.enabled";
        may_restrict || is_harmless(path, value) || SettingsFile::deserialize(alone()).is_ok()
    })
}

fn retain(settings: &mut ExtraFields, prefix: &str, keep: &dyn Fn(&str, &Value) -> bool) -> Vec<String> {
    let mut dropped = Vec::new();
    settings.retain(|key, value| {
        let path = format!("{prefix}{key}");
        if let Some(section) = value.as_object_mut().filter(|_| SECTIONS.contains(&path.as_str())) {
            dropped.extend(retain(section, &format!("{path}."), keep));
            return true;
        }
        let is_kept = keep(&path, value);
        dropped.extend((!is_kept).then_some(path));
        is_kept
    });
    dropped
}

/// Whether an untrusted checkout may set the key at this dotted path to this value.
fn is_harmless(path: &str, value: &Value) -> bool {
    match path {
        // The provider decides who gets the code, and which credential is used.
        "model" => value.as_str().and_then(Provider::from_prefix).is_none(),
        "permissions.defaultMode" => value == "plan",
        "autoMemoryEnabled" => value == false,
        "sandbox.enabled" => value == true,
        _ => HARMLESS_KEYS.contains(&path),
    }
}
