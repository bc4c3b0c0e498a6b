//! JSON as servers really send it: with broken UTF-8, and with halves of surrogate pairs.

use serde_json::Value;

const ESCAPE_LEN: usize = r"\uD83D".len();

/// Parses one document. What is not Unicode becomes U+FFFD.
pub(crate) fn parse(bytes: &[u8]) -> serde_json::Result<Value> {
    Decoder::default().parse(bytes)
}

/// Parses the events of one stream. Gateways that count in UTF-16 cut characters in two between events.
#[derive(Default)]
pub(crate) struct Decoder {
    /// The high surrogate at the end of a string in an earlier event.
    dangling: Option<u16>,
    rejoined: bool,
}

impl Decoder {
    pub(crate) fn parse(&mut self, bytes: &[u8]) -> serde_json::Result<Value> {
        self.rejoined = false;
        serde_json::from_slice(bytes)
            .or_else(|_| serde_json::from_str(&self.repair_surrogates(&String::from_utf8_lossy(bytes))))
    }

    /// Whether the last event completed a surrogate pair whose first half an earlier event gave as U+FFFD.
    pub(crate) fn rejoined(&self) -> bool {
        self.rejoined
    }

    fn repair_surrogates(&mut self, mut rest: &str) -> String {
        let mut earlier = self.dangling.take();
        let mut repaired = String::with_capacity(rest.len());
        while let Some(at) = rest.find('\\') {
            repaired.push_str(&rest[..at]);
            rest = &rest[at..];
            let after = rest.get(ESCAPE_LEN..).unwrap_or_default();
            match (code_unit(rest), code_unit(after)) {
                (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => {
                    repaired.push_str(&rest[..2 * ESCAPE_LEN]);
                    rest = &after[ESCAPE_LEN..];
                }
                (Some(half @ 0xD800..=0xDFFF), _) => {
                    let is_high = half < 0xDC00;
                    let high = earlier.take().filter(|_| !is_high && repaired.ends_with('"'));
                    self.rejoined |= high.is_some();
                    self.dangling = (is_high && after.starts_with('"')).then_some(half);
                    repaired.push_str(&String::from_utf16_lossy(&high.into_iter().chain([half]).collect::<Vec<_>>()));
                    rest = after;
                }
                _ => {
                    let len = if rest.starts_with(r"\\") { 2 } else { 1 };
                    repaired.push_str(&rest[..len]);
                    rest = &rest[len..];
                }
            }
        }
        repaired + rest
    }
}

fn code_unit(text: &str) -> Option<u16> {
    u16::from_str_radix(text.strip_prefix(r"\u")?.get(..4)?, 16).ok()
}

/// The value as a string, unless it is empty or not a string.
pub(crate) fn non_empty(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

/// Takes a field out of what may not be an object at all.
pub(crate) fn take(value: &mut Value, field: &str) -> Value {
    value.get_mut(field).map(Value::take).unwrap_or_default()
}
