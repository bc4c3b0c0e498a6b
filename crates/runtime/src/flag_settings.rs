//! Settings that a caller changes while an agent runs.

use std::path::PathBuf;

use agent_core::{
    Behavior, PartError, PermissionMode, PermissionPolicy, ThinkingChoice, json, message::ExtraFields,
    permission::PermissionUpdate,
};
use agent_permissions::Policy;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    Controls, SetupError,
    error::{ResultExt, reject_if},
    sources::{EffortLevel, Sources, Trust},
};

const SUBJECT: &str = "the settings";

/// The keys that can change. All others are read once, at the start.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Changes {
    model: Option<String>,
    effort_level: Option<EffortLevel>,
    always_thinking_enabled: Option<bool>,
    permissions: Option<Permissions>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Permissions {
    allow: Vec<String>,
    ask: Vec<String>,
    deny: Vec<String>,
    additional_directories: Vec<PathBuf>,
    default_mode: Option<PermissionMode>,
}

/// The single values that managed settings fix.
pub(crate) struct ManagedKeys(Vec<&'static str>);

impl ManagedKeys {
    pub(crate) fn resolve(sources: &Sources) -> Self {
        let managed = || sources.layers.iter().filter(|layer| layer.trust == Trust::Managed);
        let keys = ["model", "effortLevel", "alwaysThinkingEnabled"].into_iter();
        Self(keys.filter(|key| managed().any(|layer| layer.written.contains_key(*key))).collect())
    }
}

pub(crate) struct FlagSettings {
    policy: Policy,
    managed: ManagedKeys,
    /// The last `permissions`, which the next replace.
    applied: Mutex<Permissions>,
}

impl FlagSettings {
    pub(crate) fn new(policy: Policy, managed: ManagedKeys) -> Self {
        Self { policy, managed, applied: Mutex::default() }
    }

    /// Replaces the earlier permissions, or changes nothing. At no moment is more allowed than by the old or the new.
    fn replace(&self, new: Permissions) -> Result<(), PartError> {
        use PermissionUpdate::{AddDirectories, AddRules, RemoveDirectories, RemoveRules, SetMode};
        let (policy, mut old) = (&self.policy, self.applied.lock());
        // Building a narrower policy checks the rules without applying them.
        policy.narrowed(new.deny.iter().chain(&new.ask), None, "permissions").map_err(|error| error.to_string())?;
        let apply = |new: &Permissions, old: &Permissions| {
            let gone =
                |old: &[String], new: &[String]| old.iter().filter(|rule| !new.contains(rule)).cloned().collect();
            let updates = [
                Some(AddRules(Behavior::Deny, new.deny.clone())),
                Some(AddRules(Behavior::Ask, new.ask.clone())),
                Some(RemoveRules(Behavior::Allow, old.allow.clone())),
                Some(RemoveDirectories(old.additional_directories.clone())),
                (!new.allow.is_empty()).then(|| AddRules(Behavior::Allow, new.allow.clone())),
                new.default_mode.map(SetMode),
                Some(AddDirectories(new.additional_directories.clone())),
                Some(RemoveRules(Behavior::Deny, gone(&old.deny, &new.deny))),
                Some(RemoveRules(Behavior::Ask, gone(&old.ask, &new.ask))),
            ];
            updates.iter().flatten().try_for_each(|update| policy.update(update))
        };
        if let Err(error) = apply(&new, &old) {
            // The mode was the last step that could fail, so it has not changed.
            let new = Permissions { additional_directories: Vec::new(), ..new };
            return apply(&old, &new).and(Err(error));
        }
        *old = Permissions { default_mode: None, ..new };
        Ok(())
    }
}

impl Controls {
    /// Changes `model`, `effortLevel`, `alwaysThinkingEnabled` or `permissions`, written as in a settings file, from
    /// the next request or tool call on. Each key replaces what an earlier call gave, and null clears it, except that a
    /// `defaultMode` stays until another mode is set. Any other key is an error. After an error nothing has changed.
    pub async fn apply_settings(&self, settings: ExtraFields) -> Result<(), SetupError> {
        for key in &self.flag_settings.managed.0 {
            reject_if(settings.contains_key(*key), key, "managed settings fix it")?;
        }
        let changes: Changes = json::deserialize(Value::Object(settings.clone())).context(SUBJECT)?;
        let model = changes.model.filter(|name| name != "default");
        if let Some(name) = &model {
            self.check_model(name).await.context("model")?;
        }
        if settings.contains_key("permissions") {
            let replaced = self.flag_settings.replace(changes.permissions.unwrap_or_default());
            replaced.map_err(|error| SetupError::new("permissions", error))?;
        }
        if settings.contains_key("model") {
            self.set_model(model);
        }
        if settings.contains_key("effortLevel") {
            self.set_effort(changes.effort_level.and_then(|level| level.0));
        }
        if settings.contains_key("alwaysThinkingEnabled") {
            let is_off = changes.always_thinking_enabled == Some(false);
            self.set_thinking(if is_off { ThinkingChoice::Off } else { ThinkingChoice::default() });
        }
        Ok(())
    }
}
