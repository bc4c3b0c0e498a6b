//! One line of the tasks.

use std::{path::PathBuf, time::Duration};

use agent_core::{
    Money,
    attempts::Attempts,
    text::{parse_dollars, parse_duration},
};
use serde::Deserialize;
use serde_json::Value;
use uuid::Uuid;

const MAX_ID: usize = 100;
/// This must never change: stored fingerprints and the split into shards are made from it.
const NAMESPACE: Uuid = Uuid::from_u128(0x3b0e_7c41_d9a2_4f65_8c17_52e6_a4b8_90df);

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Task {
    pub line: usize,
    pub id: String,
    pub prompt: String,
    pub dir: PathBuf,
    /// The revision from which its own working tree is made, if it has one.
    pub worktree: Option<String>,
    pub setup: Vec<String>,
    pub until: Vec<String>,
    pub protect: Vec<String>,
    pub model: Option<String>,
    pub attempts: Option<Attempts>,
    pub max_turns: Option<u32>,
    pub max_budget: Option<Money>,
    pub timeout: Option<Duration>,
}

/// The fields as they are written. Those that are a [`Value`] have several forms.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Fields {
    id: Value,
    prompt: String,
    dir: Option<String>,
    worktree: Option<Value>,
    setup: Option<Value>,
    until: Option<Value>,
    protect: Option<Value>,
    model: Option<String>,
    attempts: Option<Value>,
    max_turns: Option<Value>,
    max_budget_usd: Option<Value>,
    timeout: Option<Value>,
}

impl Task {
    pub(crate) fn parse(line: usize, text: &str) -> Result<Self, String> {
        if !text.trim_start().starts_with('{') {
            return Err("expected one JSON object on each line; `jq -c` writes that".to_owned());
        }
        let mut reader = serde_json::Deserializer::from_str(text);
        let fields: Fields = serde_path_to_error::deserialize(&mut reader).map_err(|error| {
            let names_a_value = error.inner().is_data() && error.inner().to_string().starts_with("invalid");
            let field = if names_a_value { format!("`{}`: ", error.path()) } else { String::new() };
            field + &describe(error.inner())
        })?;
        reader.end().map_err(|error| describe(&error))?;
        Ok(Self {
            line,
            id: id(fields.id)?,
            prompt: non_blank("prompt", fields.prompt)?,
            dir: fields.dir.map_or(Ok(".".to_owned()), |dir| non_blank("dir", dir))?.into(),
            worktree: fields.worktree.map(worktree).transpose()?.flatten(),
            setup: one_or_many("setup", "command", fields.setup)?,
            until: one_or_many("until", "command", fields.until)?,
            protect: one_or_many("protect", "pattern", fields.protect)?,
            model: fields.model.map(|model| non_blank("model", model)).transpose()?,
            attempts: fields.attempts.map(attempts).transpose()?,
            max_turns: fields.max_turns.map(turns).transpose()?,
            max_budget: fields
                .max_budget_usd
                .map(|value| parse_like_flag("max_budget_usd", value, parse_dollars))
                .transpose()?,
            timeout: fields.timeout.map(|value| parse_like_flag("timeout", value, parse_duration)).transpose()?,
        })
    }

    /// Whether the task chooses a model, and does not leave that to the batch.
    pub(crate) fn names_model(&self) -> bool {
        self.model.is_some() || self.attempts.iter().flat_map(Attempts::models).any(Option::is_some)
    }
}

/// A hash that is the same on every machine and in every version.
pub(crate) fn stable_hash(text: &str) -> u64 {
    let (high, low) = Uuid::new_v5(&NAMESPACE, text.as_bytes()).as_u64_pair();
    high ^ low
}

/// A JSON error without its line number, which would always be 1 because each line is parsed by itself.
fn describe(error: &serde_json::Error) -> String {
    if error.is_eof() {
        return "the JSON does not end on this line; a task is one line, as `jq -c` writes it".to_owned();
    }
    let message = error.to_string();
    let words = message.rsplit_once(" at line ").map_or(&*message, |(words, _)| words);
    format!("{words:.300} (column {})", error.column())
}

/// An id names files, so it must be safe as a file's name and as a command's argument.
fn id(value: Value) -> Result<String, String> {
    let id = match value {
        Value::String(id) => id,
        Value::Number(number) if number.is_u64() => number.to_string(),
        _ => return Err("`id`: expected a string or a whole number".to_owned()),
    };
    let is_plain = id.chars().all(|character| character.is_ascii_alphanumeric() || "._-".contains(character));
    if is_plain && (1..=MAX_ID).contains(&id.len()) && !id.starts_with(['.', '-']) {
        return Ok(id);
    }
    let shown: String = id.chars().take(MAX_ID).collect();
    Err(format!("`id`: {shown:?} must be 1 to {MAX_ID} of A-Z a-z 0-9 _ . - and not start with . or -"))
}

fn non_blank(field: &str, text: String) -> Result<String, String> {
    if text.trim().is_empty() { Err(format!("`{field}` is blank")) } else { Ok(text) }
}

fn worktree(value: Value) -> Result<Option<String>, String> {
    match value {
        Value::Bool(wanted) => Ok(wanted.then(|| "HEAD".to_owned())),
        Value::String(revision) => non_blank("worktree", revision).map(Some),
        _ => Err("`worktree`: expected true, false, or a branch, tag or commit".to_owned()),
    }
}

fn one_or_many(field: &str, item: &str, value: Option<Value>) -> Result<Vec<String>, String> {
    let text = |value| match value {
        Value::String(text) => non_blank(field, text),
        _ => Err(format!("`{field}`: expected a {item} or a list of {item}s")),
    };
    match value {
        Some(Value::Array(list)) => list.into_iter().map(text).collect(),
        one => one.into_iter().map(text).collect(),
    }
}

fn attempts(value: Value) -> Result<Attempts, String> {
    let text = match value {
        Value::Number(count) => count.as_f64().unwrap_or_default().to_string(),
        models => one_or_many("attempts", "model", Some(models))?.join(","),
    };
    text.parse().map_err(|expected| format!("`attempts`: {expected}"))
}

/// Tables that were converted to JSON have numbers as text, and whole numbers with a decimal point.
fn turns(value: Value) -> Result<u32, String> {
    let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
    let count = number.filter(|count| count.fract() == 0.0 && (1.0..=u32::MAX.into()).contains(count));
    count.map(|count| count as u32).ok_or_else(|| "`max_turns`: expected a whole number above zero".to_owned())
}

/// Parses a string or a number as the flag of the same name would.
fn parse_like_flag<T>(field: &str, value: Value, parse: fn(&str) -> Result<T, &'static str>) -> Result<T, String> {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    parse(&text).map_err(|expected| format!("`{field}`: {expected}"))
}
