use std::hash::Hasher;

use fnv::FnvHasher;
use serde_json::Value;

/// A running FNV-1a hash. Unlike the standard hasher it never changes, so stored signatures stay valid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Digest(pub(crate) u64);

impl Digest {
    pub(crate) const START: Self = Self(0xcbf2_9ce4_8422_2325);

    fn bytes(self, bytes: &[u8]) -> Self {
        let mut hasher = FnvHasher::with_key(self.0);
        hasher.write(bytes);
        Self(hasher.finish())
    }

    pub(crate) fn number(self, number: u64) -> Self {
        self.bytes(&number.to_le_bytes())
    }

    pub(crate) fn text(self, text: &str) -> Self {
        self.number(text.len() as u64).bytes(text.as_bytes())
    }

    /// Key order does not count.
    pub(crate) fn value(self, value: &Value) -> Self {
        match value {
            Value::String(text) => self.text(text),
            Value::Array(items) => items.iter().fold(self.text("["), Self::value).text("]"),
            Value::Object(fields) => {
                self.unordered(fields.iter().map(|(key, field)| Self::START.text(key).value(field)))
            }
            scalar => self.bytes(scalar.to_string().as_bytes()),
        }
    }

    /// Hashes what a block means: its cache marker, its defaults and the short form of a result's text do not count.
    pub(crate) fn block(self, block: &Value) -> Self {
        let Value::Object(fields) = block else { return self.text(block.as_str().unwrap_or_default()) };
        let counts = |key: &str, field: &Value| key != "cache_control" && !field.is_null() && *field != false;
        let mut fields = fields.iter().filter(|(key, field)| counts(key, field));
        if block["type"] == "text" && fields.clone().count() == 2 {
            return self.block(&block["text"]);
        }
        self.unordered(fields.by_ref().map(|(key, field)| match key.as_str() {
            "content" => crate::prompt::blocks(field).iter().fold(Self::START, Self::block),
            _ => Self::START.text(key).value(field),
        }))
    }

    fn unordered(self, parts: impl Iterator<Item = Self>) -> Self {
        self.number(parts.fold(0, |sum, part| sum.wrapping_add(part.0)))
    }
}
