use std::{num::NonZeroU32, time::Duration};

use percent_encoding::percent_decode_str;

/// The standard variables that would change what is sent, and have no effect here.
const UNSUPPORTED: [&str; 7] = [
    "OTEL_ATTRIBUTE_COUNT_LIMIT",
    "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT",
    "OTEL_CONFIG_FILE",
    "OTEL_EXPORTER_OTLP_METRICS_DEFAULT_HISTOGRAM_AGGREGATION",
    "OTEL_LOGRECORD_ATTRIBUTE_VALUE_LENGTH_LIMIT",
    "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT",
    "OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT",
];

/// Reads variables, and keeps a list of what is wrong with them.
pub(super) struct Variables<'a> {
    lookup: &'a dyn Fn(&str) -> Option<String>,
    pub notices: Vec<String>,
}

impl<'a> Variables<'a> {
    pub(super) fn new(lookup: &'a dyn Fn(&str) -> Option<String>) -> Self {
        Self { lookup, notices: Vec::new() }
    }

    /// An empty variable counts as unset.
    pub(super) fn get(&self, name: &str) -> Option<String> {
        (self.lookup)(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    /// The value of a variable that names a choice.
    pub(super) fn word(&self, name: &str) -> Option<String> {
        self.get(name).map(|value| value.to_ascii_lowercase())
    }

    pub(super) fn flag(&self, name: &str) -> Option<bool> {
        self.word(name).map(|word| matches!(word.as_str(), "1" | "true" | "yes" | "on"))
    }

    pub(super) fn count(&mut self, name: &str, default: u32) -> u32 {
        let Some(value) = self.get(name) else { return default };
        value.parse().map(NonZeroU32::get).unwrap_or_else(|_| {
            self.ignore(name, &format!("it is not a whole number above zero, so {default} applies"));
            default
        })
    }

    pub(super) fn milliseconds(&mut self, name: &str, default: u32) -> Duration {
        Duration::from_millis(self.count(name, default).into())
    }

    /// `name=value,name=value`, with values percent-encoded. `None` if it is malformed.
    pub(super) fn pairs(&self, name: &str) -> Option<Vec<(String, String)>> {
        let pair = |item: &str| {
            let (name, value) = item.split_once('=').filter(|(name, _)| !name.trim().is_empty())?;
            Some((name.trim().to_owned(), percent_decode_str(value.trim()).decode_utf8().ok()?.into_owned()))
        };
        self.get(name).unwrap_or_default().split(',').filter(|item| !item.trim().is_empty()).map(pair).collect()
    }

    pub(super) fn name_unsupported(&mut self) {
        for name in UNSUPPORTED {
            if self.get(name).is_some() {
                self.ignore(name, "it is not supported");
            }
        }
    }

    pub(super) fn ignore(&mut self, name: &str, why: &str) {
        self.notice(format!("Ignored {name}: {why}."));
    }

    /// A notice never quotes an endpoint or a header, since either may hold a credential.
    pub(super) fn notice(&mut self, text: String) {
        if !self.notices.contains(&text) {
            self.notices.push(text);
        }
    }
}
