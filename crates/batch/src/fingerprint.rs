//! Tells whether a stored result is still valid for its task.

use std::{
    fs,
    path::{Path, PathBuf},
};

use agent_runtime::{Environment, Input, Options};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    options::is_json,
    task::{Task, stable_hash},
};

/// The variables that choose a model, or how hard it works.
const VARIABLES: [&str; 7] = [
    "ANTHROPIC_DEFAULT_HAIKU_MODEL",
    "ANTHROPIC_DEFAULT_OPUS_MODEL",
    "ANTHROPIC_DEFAULT_SONNET_MODEL",
    "ANTHROPIC_MODEL",
    "CLAUDE_CODE_EFFORT_LEVEL",
    "CLAUDE_CODE_SUBAGENT_MODEL",
    "MAX_THINKING_TOKENS",
];

/// Hashes, joined by `-`, of what the task asks, of the task's own model and attempts, and of the batch's options.
///
/// Only the parts that both sides have are compared. A merge knows no options, and 0.1.0 stored the first part alone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Fingerprint(String);

/// What the options and variables of a batch add to its tasks' fingerprints.
pub(crate) struct BatchInputs {
    model: Option<String>,
    others: u64,
}

impl Fingerprint {
    pub(crate) fn of(task: &Task) -> Self {
        let mut asked =
            vec![json!(task.prompt), json!(task.dir.to_string_lossy()), json!(task.worktree), json!(task.until)];
        asked.extend(task.protect.iter().map(|pattern| json!(pattern)));
        asked.extend(task.setup.iter().map(|command| json!({"setup": command})));
        let model = task.attempts.as_ref().map_or_else(|| json!(task.model), |attempts| json!([task.model, attempts]));
        Self(format!("{:016x}-{:016x}", hash(&asked.into()), hash(&model)))
    }

    pub(crate) fn with_inputs(task: &Task, inputs: &BatchInputs) -> Self {
        let model = task.model.as_ref().or(inputs.model.as_ref());
        Self(format!("{}-{:016x}", Self::of(task).0, hash(&json!([model, inputs.others]))))
    }

    /// The part for what the task asks.
    pub(crate) fn of_question(&self) -> &str {
        self.0.split('-').next().unwrap_or_default()
    }

    pub(crate) fn matches(&self, other: &Self) -> bool {
        self.0.split('-').zip(other.0.split('-')).all(|(ours, theirs)| ours == theirs)
    }
}

impl BatchInputs {
    /// A file counts by its content and a folder by its path from `base`, since a retry may run in another place.
    /// This blocks.
    pub(crate) fn new(mut options: Options, environment: &Environment, base: &Path) -> Self {
        let model = options.model.take();
        let content = |path: &Path| {
            let in_home = path.strip_prefix("~").ok().zip(environment.get("HOME"));
            let path = in_home.map_or_else(|| path.to_owned(), |(below, home)| PathBuf::from(home).join(below));
            // A file that cannot be read fails each task as it is set up, with a message that names it.
            String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
        };
        let value = |(name, input)| {
            let value = match input {
                Input::Choice(value) => value,
                Input::File(path) => content(path).into(),
                Input::FileOrJson(given) => {
                    let text = if is_json(given) { given.clone() } else { content(Path::new(given)) };
                    let parsed = agent_core::json::parse(&text).unwrap_or(Value::String(text));
                    if name == "mcp_configs" { without_credentials(parsed) } else { parsed }
                }
                Input::Folder(path) => path.strip_prefix(base).unwrap_or(path).to_string_lossy().into(),
                Input::OtherPath(_) => return None,
            };
            Some((name, value))
        };
        let mut values: Vec<_> = options.inputs().into_iter().filter_map(value).collect();
        values.extend(VARIABLES.into_iter().filter_map(|name| Some((name, environment.get(name)?.into()))));
        values.sort_by_key(|(name, _)| *name);
        Self { model, others: hash(&json!(values)) }
    }
}

/// Removes the servers' `env` and `headers`, because a CI system gives each attempt new tokens.
fn without_credentials(mut config: Value) -> Value {
    let servers = config.get_mut("mcpServers").and_then(Value::as_object_mut);
    for server in servers.into_iter().flat_map(|servers| servers.values_mut()).filter_map(Value::as_object_mut) {
        server.retain(|key, _| key != "env" && key != "headers");
    }
    config
}

fn hash(value: &Value) -> u64 {
    stable_hash(&value.to_string())
}
