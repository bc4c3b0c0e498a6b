use agent_core::{SideWork, Tokens, Usage};
use serde_json::Value;

/// The API's `usage` object as it stands so far.
#[derive(Default)]
pub(super) struct Reported(Value);

impl Reported {
    /// Counts are cumulative: a field that is given replaces the earlier one.
    pub(super) fn update(&mut self, newer: Value) {
        let Value::Object(fields) = newer else { return };
        for (name, value) in fields.into_iter().filter(|(_, value)| !value.is_null()) {
            self.0[name] = value;
        }
    }

    pub(super) fn usage(&self) -> Usage {
        let mut usage = Usage::from(Tokens::from_api(&self.0));
        usage.fast = self.0["speed"] == "fast";
        usage.us_only = self.0["inference_geo"] == "us";
        for pass in self.0["iterations"].as_array().into_iter().flatten() {
            let tokens = Tokens::from_api(pass);
            match pass["type"].as_str() {
                Some("message" | "fallback_message") => {
                    usage.context_tokens = Some(tokens.prompt().saturating_add(tokens.output));
                }
                Some("compaction" | "advisor_message") => {
                    usage.side_work.push(SideWork::new(pass["model"].as_str().map(str::to_owned), tokens));
                }
                _ => {}
            }
        }
        usage
    }
}
