use serde::Deserialize;
use serde_json::Value;

/// Reads a call's arguments. The error is for the model.
pub(crate) fn parse<'a, T: Deserialize<'a>>(input: &'a Value) -> Result<T, String> {
    T::deserialize(input)
        .map_err(|error| format!("Invalid arguments: {error}. Check the tool's schema and call it again."))
}
