//! A chat completions request as a Messages API body.

use serde_json::{Value, json};

use crate::{
    Rejection,
    prompt::{block_type, blocks, string},
    rejection::require,
};

const DEFAULT_MAX_TOKENS: u64 = 4096;
const FIELDS: &[&str] = &[
    "max_completion_tokens",
    "max_tokens",
    "messages",
    "model",
    "parallel_tool_calls",
    "reasoning_effort",
    "response_format",
    "seed",
    "stop",
    "stream",
    "stream_options",
    "temperature",
    "tool_choice",
    "tools",
    "top_p",
    "user",
];

pub(super) fn translate(chat: &Value) -> Result<Value, Rejection> {
    only(chat, FIELDS)?;
    require!(
        chat["stream_options"].is_null() || chat["stream"] == true,
        "The 'stream_options' parameter is only allowed when 'stream' is enabled."
    );
    require!(chat["tools"] != json!([]), "Invalid 'tools': empty array.");
    let tools = blocks(&chat["tools"]).iter().map(tool).collect::<Result<Vec<_>, _>>()?;
    let (mut system, mut messages) = (Vec::new(), Vec::new());
    for message in blocks(&chat["messages"]) {
        only(message, &["role", "content", "name", "tool_calls", "tool_call_id"])?;
        let role = string(&message["role"]);
        let parts = blocks(&message["content"]).iter().filter(|content| *content != "");
        let mut content = parts.map(|content| part(content, role)).collect::<Result<Vec<_>, _>>()?;
        match role {
            "system" | "developer" if messages.is_empty() => system.extend(content),
            "user" | "assistant" => {
                for call in blocks(&message["tool_calls"]) {
                    content.push(tool_use(call)?);
                }
                messages.push(json!({"role": role, "content": content}));
            }
            "tool" => {
                let result = json!({"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": content});
                messages.push(json!({"role": "user", "content": [result]}));
            }
            _ => return Err(Rejection::new(400, format!("The role '{role}' is not allowed here."))),
        }
    }
    let max_tokens = chat["max_completion_tokens"].as_u64().or(chat["max_tokens"].as_u64());
    Ok(json!({
        "model": chat["model"],
        "stream": chat["stream"] == true,
        "max_tokens": max_tokens.unwrap_or(DEFAULT_MAX_TOKENS),
        "system": system,
        "tools": tools,
        "messages": messages,
    }))
}

fn only(object: &Value, known: &[&str]) -> Result<(), Rejection> {
    for (name, _) in object.as_object().into_iter().flatten() {
        require!(known.contains(&name.as_str()), "Unrecognized request argument supplied: {name}");
    }
    Ok(())
}

fn tool(tool: &Value) -> Result<Value, Rejection> {
    require!(tool["type"] == "function", "Missing required parameter: 'tools[].type'.");
    let function = &tool["function"];
    only(function, &["name", "description", "parameters", "strict"])?;
    Ok(
        json!({"name": function["name"], "description": function["description"], "input_schema": function["parameters"]}),
    )
}

fn tool_use(call: &Value) -> Result<Value, Rejection> {
    require!(call["type"] == "function", "Missing required parameter: 'tool_calls[].type'.");
    let input = string(&call["function"]["arguments"]).parse::<Value>();
    let input = input.map_err(|_| Rejection::new(400, "'function.arguments' must be a string of JSON."))?;
    Ok(json!({"type": "tool_use", "id": call["id"], "name": call["function"]["name"], "input": input}))
}

fn part(part: &Value, role: &str) -> Result<Value, Rejection> {
    only(part, &["type", "text", "image_url"])?;
    match (block_type(part), role) {
        ("text", _) => Ok(json!({"type": "text", "text": if part.is_string() { part } else { &part["text"] }})),
        ("image_url", "user") => {
            let url = string(&part["image_url"]["url"]);
            let source = match url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,")) {
                Some((media_type, data)) => json!({"type": "base64", "media_type": media_type, "data": data}),
                None => json!({"type": "url", "url": url}),
            };
            Ok(json!({"type": "image", "source": source}))
        }
        (kind, _) => Err(Rejection::new(400, format!("A part of type '{kind}' is not allowed for the role '{role}'."))),
    }
}
