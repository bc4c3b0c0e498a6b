//! The `hooks` value of settings.

use std::{ffi::OsString, path::PathBuf, sync::Arc, time::Duration};

use agent_core::hook::{HookPoint, HookedCall};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{
    OnFailure,
    hook::{Action, Hook, Project},
    matcher::{Matcher, has_tool_call},
};

/// The most hooks in one configuration. There is a limit because all that match run at once.
const MAX_HOOKS: usize = 1_000;

/// Events that only an interactive session, a team of agents or a flag that this program lacks would send. A hook for
/// one would not have run here anyway, so it needs no notice.
const QUIET_EVENTS: [&str; 6] =
    ["ConfigChange", "Interrupt", "MessageDisplay", "Notification", "Setup", "TeammateIdle"];

/// The hooks in a settings file are malformed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {cause}")]
#[non_exhaustive]
pub struct ConfigError {
    /// The path of the bad value, such as `hooks.PreToolUse[0].hooks[1].timeout`.
    pub place: String,
    /// What is wrong there.
    pub cause: String,
}

impl ConfigError {
    pub(crate) fn new(place: impl Into<String>, cause: impl Into<String>) -> Self {
        Self { place: place.into(), cause: cause.into() }
    }
}

/// The hooks that settings name.
#[derive(Clone, Debug, Default)]
pub struct HookConfig {
    pub(crate) hooks: Vec<Hook>,
    notices: Vec<String>,
}

/// A JSON object in the settings, with its path for error messages.
struct JsonObject<'a> {
    name: String,
    fields: &'a Map<String, Value>,
}

impl<'a> JsonObject<'a> {
    fn new(name: String, value: &'a Value) -> Result<Self, ConfigError> {
        let fields = value.as_object().ok_or_else(|| ConfigError::new(&name, "expected an object"))?;
        Ok(Self { name, fields })
    }

    fn error(&self, key: &str, cause: impl Into<String>) -> ConfigError {
        ConfigError::new(format!("{}.{key}", self.name), cause)
    }

    fn get<T: Deserialize<'a>>(&self, key: &str) -> Result<Option<T>, ConfigError> {
        self.fields.get(key).map_or(Ok(None), Option::deserialize).map_err(|error| self.error(key, error.to_string()))
    }

    fn objects(&self, key: &str) -> Result<Vec<Self>, ConfigError> {
        let list = self.fields.get(key).and_then(Value::as_array).ok_or_else(|| self.error(key, "expected a list"))?;
        list.iter().enumerate().map(|(at, value)| Self::new(format!("{}.{key}[{at}]", self.name), value)).collect()
    }
}

impl HookConfig {
    /// Reads the value of the `hooks` key. Unknown events and keys are accepted.
    pub fn parse(hooks: &Value) -> Result<Self, ConfigError> {
        let mut config = Self::default();
        if hooks.is_null() {
            return Ok(config);
        }
        let events = JsonObject::new("hooks".to_owned(), hooks)?;
        for (event, groups) in events.fields.iter().filter(|(_, groups)| !groups.is_null()) {
            let Ok(point) = HookPoint::deserialize(Value::from(event.as_str())) else {
                config.notices.extend(unknown_event(event, groups));
                continue;
            };
            for group in events.objects(event)? {
                let matcher = Matcher::parse(group.get("matcher")?.unwrap_or_default(), point);
                let matcher = matcher.map_err(|cause| group.error("matcher", cause))?;
                group.objects("hooks")?.iter().try_for_each(|hook| config.add(point, &matcher, hook))?;
            }
        }
        Ok(config)
    }

    /// Adds the hooks of another layer of settings, after these.
    pub fn merge(&mut self, other: Self) {
        self.hooks.extend(other.hooks);
        self.notices.extend(other.notices);
    }

    /// Gives these hooks a variable, such as the folder of the plugin that they come from. `${NAME}` in `args` is
    /// replaced by it too.
    #[must_use]
    pub fn variable(mut self, name: &str, value: impl Into<OsString>) -> Self {
        let value = value.into();
        self.hooks.iter_mut().for_each(|hook| hook.variables.push((name.to_owned(), value.clone())));
        self
    }

    /// Makes these the hooks of the project in `folder`, such as a repository above the conversation's folder. They start
    /// there and get it as `CLAUDE_PROJECT_DIR`, and `rule_matcher` decides their `if` in place of the
    /// [runner's](crate::HookRunner::rule_matcher).
    #[must_use]
    pub fn of_project(
        mut self,
        folder: impl Into<PathBuf>,
        rule_matcher: impl Fn(&str, HookedCall<'_>) -> bool + Send + Sync + 'static,
    ) -> Self {
        let project = Project { folder: folder.into(), rule_matcher: Arc::new(rule_matcher) };
        self.hooks.iter_mut().for_each(|hook| hook.project = Some(project.clone()));
        self
    }

    /// Makes these the hooks of one kind of subagent, for which `Stop` means its own stop.
    #[must_use]
    pub fn of_subagent(mut self, kind: &str) -> Self {
        for hook in self.hooks.iter_mut().filter(|hook| hook.point == HookPoint::Stop) {
            (hook.point, hook.matcher) = (HookPoint::SubagentStop, Matcher::Names(vec![kind.to_owned()]));
        }
        self
    }

    /// Whether there is no hook to run.
    pub fn is_empty(&self) -> bool {
        self.hooks.is_empty()
    }

    /// Notices for the user about hooks that were accepted but will not run.
    pub fn notices(&self) -> &[String] {
        &self.notices
    }

    /// The permission rules of the `if` keys. This crate does not know their language, so the caller checks them.
    pub fn conditions(&self) -> impl Iterator<Item = &str> {
        self.hooks.iter().filter_map(|hook| hook.condition.as_deref())
    }

    fn add(&mut self, point: HookPoint, matcher: &Matcher, place: &JsonObject<'_>) -> Result<(), ConfigError> {
        let on_failure = place.get("onFailure")?;
        let kind = place.get("type")?.unwrap_or("command");
        if kind != "command" {
            if point == HookPoint::PreToolUse && on_failure != Some(OnFailure::Continue) {
                let cause = format!(
                    "hooks of type `{kind}` are not supported, and calls would run without this guard; \
                     make it a command, or add \"onFailure\":\"continue\" to go on without it"
                );
                return Err(place.error("type", cause));
            }
            self.notices.push(format!("{} never runs: hooks of type `{kind}` are not supported", place.name));
            return Ok(());
        }
        let command = place.get::<String>("command")?.filter(|command| !command.trim().is_empty());
        let command = command.ok_or_else(|| place.error("command", "expected a command"))?;
        let mut hook = Hook::new(point, matcher.clone(), Action::Command { command, args: place.get("args")? });
        if let Some(seconds) = place.get::<f64>("timeout")? {
            let timeout = Duration::try_from_secs_f64(seconds).ok().filter(|timeout| !timeout.is_zero());
            hook.timeout = timeout.ok_or_else(|| place.error("timeout", "expected a positive number of seconds"))?;
        }
        hook.on_failure = on_failure.unwrap_or(hook.on_failure);
        hook.is_async = place.get("async")?.unwrap_or(false);
        hook.has_run = (place.get("once")? == Some(true)).then(Arc::default);
        hook.condition = place.get::<String>("if")?.filter(|rule| !rule.trim().is_empty());
        if hook.condition.is_some() && !has_tool_call(point) {
            self.notices.push(format!("{} never runs: `if` needs an event that has a tool call", place.name));
        } else if self.hooks.len() == MAX_HOOKS {
            return Err(ConfigError::new(&place.name, format!("there may be {MAX_HOOKS} hooks at most")));
        } else {
            self.hooks.push(hook);
        }
        Ok(())
    }
}

/// The notice for hooks under a key that names none of our events.
fn unknown_event(event: &str, groups: &Value) -> Option<String> {
    let groups = groups.as_array()?;
    if event.replace(['_', '-', ' '], "").eq_ignore_ascii_case("PreToolUse") {
        return Some(format!("hooks.{event} never runs: the event is spelt PreToolUse"));
    }
    (!groups.is_empty() && !QUIET_EVENTS.contains(&event))
        .then(|| format!("hooks.{event} never runs: this program has no such event"))
}
