use serde::de::{DeserializeOwned, value::StrDeserializer};

/// Tools that were renamed, each with its former name, which models, rules and hosts still use.
const RENAMED_TOOLS: [(&str, &str); 1] = [("Agent", "Task")];

/// The name that a tool has today, given that or its former one.
pub fn current_tool_name(name: &str) -> &str {
    RENAMED_TOOLS.iter().find(|(_, former)| *former == name).map_or(name, |(current, _)| current)
}

/// The name that this tool once had, if it had another.
pub fn former_tool_name(name: &str) -> Option<&'static str> {
    RENAMED_TOOLS.iter().find(|(current, _)| *current == name).map(|(_, former)| *former)
}

/// Text that names none of an enum's values. Its message lists them.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct UnknownName(String);

/// The value of an enum that has this name in JSON, for its `FromStr`.
pub fn from_name<T: DeserializeOwned>(name: &str) -> Result<T, UnknownName> {
    T::deserialize(StrDeserializer::new(name)).map_err(|error: serde::de::value::Error| UnknownName(error.to_string()))
}
