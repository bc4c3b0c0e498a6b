//! The settings that an untrusted checkout may make: those that cannot run code, grant a permission or leak data.

use agent_core::message::ExtraFields;
use serde_json::Value;

use crate::Provider;

/// The keys that an untrusted checkout may set to any value.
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
    // This key makes exceptions only to the `denyRead` of its own file.
    "sandbox.filesystem.allowRead",
];

/// Removes what an untrusted checkout may not set, and returns the names of those keys.
pub(super) fn keep_harmless(settings: &mut ExtraFields, prefix: &str) -> Vec<String> {
    let mut dropped = Vec::new();
    settings.retain(|key, value| {
        let path = format!("{prefix}{key}");
        if let ("permissions" | "sandbox" | "sandbox.filesystem", Value::Object(section)) = (path.as_str(), &mut *value)
        {
            dropped.extend(keep_harmless(section, &format!("{path}.")));
            return true;
        }
        let harmless = is_harmless(&path, value);
        dropped.extend((!harmless).then_some(path));
        harmless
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
