use agent_core::{ModelFacts, Request};
use serde_json::{Value, json};

use crate::prompt::is_thinking;

/// The body that a careful client would send for this request's prompt.
pub(crate) fn body(request: &Request, facts: &ModelFacts) -> Value {
    let prompt = request.prefix.system();
    let parts = [&prompt.fixed, &prompt.appended, &prompt.snapshot].into_iter().filter(|part| !part.is_empty());
    let mut system: Vec<_> = parts.map(|text| json!({"type": "text", "text": text})).collect();
    mark(system.first_mut());

    // One marker at the end, and one where the request before this one ended.
    let mut messages: Vec<_> = request.messages.iter().map(|message| json!(message)).collect();
    let before_reply = messages.windows(2).rposition(|pair| pair[0]["role"] == "user" && pair[1]["role"] != "user");
    for index in [before_reply, messages.len().checked_sub(1)].into_iter().flatten() {
        mark(messages[index]["content"].as_array_mut().and_then(|content| content.last_mut()));
    }

    let max_tokens = request.max_tokens.min(facts.max_output);
    let mut body = json!({"model": facts.id, "max_tokens": max_tokens, "tools": request.prefix.tools()});
    body["system"] = system.into();
    body["messages"] = messages.into();
    body
}

fn mark(block: Option<&mut Value>) {
    if let Some(block) = block.filter(|block| block.is_object() && !is_thinking(block)) {
        block["cache_control"] = json!({"type": "ephemeral"});
    }
}
