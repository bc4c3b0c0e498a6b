//! The `WWW-Authenticate` header of a refusal.

use http::{HeaderMap, header::WWW_AUTHENTICATE};

/// The parameters of all its challenges, with names in lower case.
pub(crate) struct Challenge(Vec<(String, String)>);

impl Challenge {
    pub(crate) fn of(headers: &HeaderMap) -> Self {
        let mut parameters = Vec::new();
        for value in headers.get_all(WWW_AUTHENTICATE) {
            let text = String::from_utf8_lossy(value.as_bytes());
            let mut rest = &*text;
            while let Some((before, after)) = rest.split_once('=') {
                let name = before.trim_end().rsplit([' ', ',']).next().unwrap_or_default();
                let value;
                (value, rest) = take_value(after.trim_start());
                parameters.push((name.to_ascii_lowercase(), value));
            }
        }
        Self(parameters)
    }

    pub(crate) fn parameter(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(given, _)| given == name).map(|(_, value)| value.as_str())
    }

    /// What the server says is wrong with the credential, if it says anything.
    pub(super) fn details(&self) -> Option<String> {
        let quote = |name: &str| Some(format!("{name}: {}", self.parameter(name)?));
        let details: Vec<_> = ["error", "error_description", "scope"].into_iter().filter_map(quote).collect();
        (!details.is_empty()).then(|| details.join(", "))
    }
}

/// A token or a quoted string, and what follows it.
fn take_value(text: &str) -> (String, &str) {
    let Some(quoted) = text.strip_prefix('"') else {
        let (token, rest) = text.split_once([',', ' ']).unwrap_or((text, ""));
        return (token.to_owned(), rest);
    };
    let (mut value, mut characters) = (String::new(), quoted.chars());
    while let Some(character) = characters.next().filter(|character| *character != '"') {
        value.extend(if character == '\\' { characters.next() } else { Some(character) });
    }
    (value, characters.as_str())
}
