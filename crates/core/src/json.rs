//! Reads JSON as people write it: with comments and trailing commas.

use serde::{Deserializer, de::DeserializeOwned};

/// Why JSON cannot be read. The message names the key of a value that is wrong, and the line if there is one.
#[derive(Debug, thiserror::Error)]
#[error("{}{cause}", key.as_ref().map(|key| format!("`{key}`: ")).unwrap_or_default())]
pub struct JsonError {
    key: Option<String>,
    cause: serde_json::Error,
}

/// Parses JSON that may have comments and trailing commas.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, JsonError> {
    let text = to_strict(text);
    let mut reader = serde_json::Deserializer::from_str(&text);
    let value = deserialize(&mut reader)?;
    reader.end().map(|()| value).map_err(|cause| JsonError { key: None, cause })
}

/// Converts JSON that is already parsed, such as a [`serde_json::Value`].
pub fn deserialize<'a, T: DeserializeOwned>(
    json: impl Deserializer<'a, Error = serde_json::Error>,
) -> Result<T, JsonError> {
    serde_path_to_error::deserialize(json).map_err(|error| {
        let has_key = error.inner().is_data() && error.path().iter().next().is_some();
        JsonError { key: has_key.then(|| error.path().to_string()), cause: error.into_inner() }
    })
}

/// The text with spaces in place of its comments and trailing commas. All else keeps its line and column.
pub fn to_strict(text: &str) -> String {
    let mut bytes = text.as_bytes().to_vec();
    if json_strip_comments::strip_slice(&mut bytes).is_err()
        && let Some(stray) = bytes.iter().zip(text.as_bytes()).rposition(|(stripped, written)| stripped != written)
    {
        // Stripping stopped at a `/` that begins no comment. With that back in place, the parser names its line.
        bytes[stray] = b'/';
    }
    // The library also blanks the line breaks inside a block comment.
    text.match_indices('\n').for_each(|(at, _)| bytes[at] = b'\n');
    String::from_utf8(bytes).expect("comments are blanked whole")
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    type Lists = BTreeMap<String, Vec<String>>;

    #[test]
    fn comments_and_trailing_commas_are_dropped_except_in_strings() {
        let text = "// é\n{\"a\": [\"http://x/*,]\", /* é\n */ \"#\", // last\n],}";
        assert_eq!(parse::<Lists>(text).unwrap()["a"], ["http://x/*,]", "#"]);
    }

    #[test]
    fn an_error_names_its_key_and_line() {
        for (text, start, place) in [
            ("/*\n\n*/{\"a\": [\"b\", 1]}", "`a[1]`: invalid type", "line 3"),
            ("// x\n{\"a\": /[]}", "expected value", "line 2 column 7"),
            ("{\"a\": [] /* }", "EOF", "line 1"),
            ("{}\n{}", "trailing characters", "line 2"),
        ] {
            let error = parse::<Lists>(text).unwrap_err().to_string();
            assert!(error.starts_with(start) && error.contains(place), "{error}");
        }
    }
}
