use agent_core::{Tokens, Usage, cost::ServerWork, model::StreamProgress};
use serde_json::Value;

/// The API's `usage` object as it stands so far.
#[derive(Default)]
pub(super) struct ReportedUsage(Value);

impl ReportedUsage {
    /// Counts are cumulative: a field that is given replaces the earlier one.
    pub(super) fn update(&mut self, newer: Value) {
        let counts_no_prompt = Tokens::from_api(&newer).prompt() == 0 && Tokens::from_api(&self.0).prompt() > 0;
        let Value::Object(fields) = newer else { return };
        // Some gateways end with zeros in place of the counts that they do not repeat.
        let is_filler = |name: &str| counts_no_prompt && (name.ends_with("input_tokens") || name == "cache_creation");
        for (name, value) in fields.into_iter().filter(|(name, value)| !value.is_null() && !is_filler(name)) {
            self.0[name] = value;
        }
    }

    /// Marks which token counts of the prompt have not been given.
    pub(super) fn mark_missing_counts(&self, received: &mut StreamProgress) {
        let lacks = |name: &str| !self.0[name].is_u64();
        received.lacks_input = lacks("input_tokens");
        received.lacks_cache_read = lacks("cache_read_input_tokens");
        received.lacks_cache_write = lacks("cache_creation_input_tokens") && !self.0["cache_creation"].is_object();
    }

    pub(super) fn usage(&self) -> Usage {
        let mut usage = Usage::from(Tokens::from_api(&self.0));
        usage.fast = self.0["speed"] == "fast";
        usage.us_only = self.0["inference_geo"] == "us";
        let passes = || self.0["iterations"].as_array().into_iter().flatten();
        let answered = passes().rfind(|pass| pass["type"] == "fallback_message");
        for pass in passes() {
            let tokens = Tokens::from_api(pass);
            match pass["type"].as_str() {
                // The top-level counts leave out a model that declined. Its attempt may be billed, so it is counted.
                Some("message" | "fallback_message") if answered.is_some_and(|last| last["model"] != pass["model"]) => {
                    usage.side_work.push(ServerWork::new(pass["model"].as_str().map(str::to_owned), tokens));
                }
                Some("message" | "fallback_message") => {
                    usage.context_tokens = Some(tokens.prompt().saturating_add(tokens.output));
                }
                Some("compaction" | "advisor_message") => {
                    usage.side_work.push(ServerWork::new(pass["model"].as_str().map(str::to_owned), tokens));
                }
                _ => {}
            }
        }
        usage
    }
}
