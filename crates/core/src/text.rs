//! Helpers for text: cutting it to a limit, and parsing names, durations and dollars.

use serde::de::{DeserializeOwned, value::StrDeserializer};

/// Text that names none of an enum's values. Its message lists them.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct UnknownName(String);

/// The value of an enum that has this name in JSON, for its `FromStr`.
pub fn from_name<T: DeserializeOwned>(name: &str) -> Result<T, UnknownName> {
    T::deserialize(StrDeserializer::new(name)).map_err(|error: serde::de::value::Error| UnknownName(error.to_string()))
}
