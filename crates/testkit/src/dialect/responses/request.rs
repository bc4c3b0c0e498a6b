//! A request of the Responses API as a Messages API body.

use serde_json::{Value, json};

use super::AFTER_REASONING;
use crate::{
    Rejection,
    dialect::openai::{check_schema, media_source, only},
    prompt::{block_type, blocks, string},
    rejection::require,
};

const DEFAULT_MAX_TOKENS: u64 = 4096;
const MIN_MAX_TOKENS: u64 = 16;
const PROMPT_FIELDS: &[&str] = &[
    "model",
    "input",
    "instructions",
    "tools",
    "tool_choice",
    "parallel_tool_calls",
    "reasoning",
    "text",
    "truncation",
];
const REPLY_FIELDS: &[&str] =
    &["include", "max_output_tokens", "metadata", "prompt_cache_key", "service_tier", "store", "stream", "user"];

pub(super) fn translate(request: &Value) -> Result<Value, Rejection> {
    let mut body = prompt(request, REPLY_FIELDS)?;
    let max_tokens = request["max_output_tokens"].as_u64().unwrap_or(DEFAULT_MAX_TOKENS);
    require!(max_tokens >= MIN_MAX_TOKENS, "Invalid 'max_output_tokens': integer below minimum value.");
    (body["max_tokens"], body["stream"]) = (max_tokens.into(), (request["stream"] == true).into());
    // The cache needs no markers here.
    body["cache_control"] = json!({"type": "ephemeral"});
    match request["reasoning"]["effort"].as_str() {
        None => {}
        Some("none") => body["thinking"] = json!({"type": "disabled"}),
        Some(effort) => body["output_config"] = json!({"effort": effort}),
    }
    Ok(body)
}

/// The model, tools, system prompt and messages of a request that may also have the fields `others`.
pub(super) fn prompt(request: &Value, others: &[&str]) -> Result<Value, Rejection> {
    only(request, &[PROMPT_FIELDS, others].concat())?;
    let tools = blocks(&request["tools"]).iter().map(tool).collect::<Result<Vec<_>, _>>()?;
    let mut system: Vec<_> = request["instructions"].as_str().map(text).into_iter().collect();
    let mut messages: Vec<Value> = Vec::new();
    for item in blocks(&request["input"]) {
        let (role, content) = if item.is_string() { ("user", vec![text(string(item))]) } else { item_content(item)? };
        let turn =
            messages.last_mut().filter(|last| last["role"] == role).and_then(|last| last["content"].as_array_mut());
        require!(
            !string(&item["id"]).ends_with(AFTER_REASONING)
                || turn.as_ref().is_some_and(|turn| turn.iter().any(|block| block["type"] == "thinking")),
            "Item '{}' of type '{}' was provided without its required 'reasoning' item.",
            string(&item["id"]),
            block_type(item)
        );
        match (role, turn) {
            ("system" | "developer", _) => system.extend(content),
            (_, Some(turn)) => turn.extend(content),
            (_, None) => messages.push(json!({"role": role, "content": content})),
        }
    }
    Ok(json!({"model": request["model"], "system": system, "tools": tools, "messages": messages}))
}

fn tool(tool: &Value) -> Result<Value, Rejection> {
    only(tool, &["type", "name", "description", "parameters", "strict"])?;
    require!(tool["type"] == "function" && tool["name"].is_string(), "Missing required parameter: 'tools[].name'.");
    check_schema(&tool["parameters"])?;
    // Unlike in Chat Completions, a tool is strict unless it says otherwise.
    let is_strict = tool["strict"] != false;
    Ok(
        json!({"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"], "strict": is_strict}),
    )
}

/// The role and the blocks of an input item.
fn item_content(item: &Value) -> Result<(&str, Vec<Value>), Rejection> {
    let parts =
        |content: &Value, role| blocks(content).iter().map(|given| part(given, role)).collect::<Result<Vec<_>, _>>();
    match block_type(item) {
        "" | "message" => {
            only(item, &["type", "id", "role", "status", "phase", "content"])?;
            let role = string(&item["role"]);
            Ok((role, parts(&item["content"], role)?))
        }
        "reasoning" => {
            only(item, &["type", "id", "summary", "content", "encrypted_content"])?;
            require!(item["summary"].is_array(), "Missing required parameter: 'input[].summary'.");
            if item["encrypted_content"].is_null() {
                let message =
                    format!("Item with id {} not found. Items are not persisted when `store` is false.", item["id"]);
                return Err(Rejection::new(404, message));
            }
            let thinking: String = blocks(&item["summary"]).iter().map(|part| string(&part["text"])).collect();
            Ok((
                "assistant",
                vec![json!({"type": "thinking", "thinking": thinking, "signature": item["encrypted_content"]})],
            ))
        }
        "function_call" => {
            only(item, &["type", "id", "call_id", "name", "arguments", "status"])?;
            let input = string(&item["arguments"]).parse::<Value>();
            let input = input.map_err(|_| Rejection::new(400, "'arguments' must be a string of JSON."))?;
            Ok((
                "assistant",
                vec![json!({"type": "tool_use", "id": item["call_id"], "name": item["name"], "input": input})],
            ))
        }
        "function_call_output" => {
            only(item, &["type", "id", "call_id", "output", "status"])?;
            let content = parts(&item["output"], "user")?;
            Ok(("user", vec![json!({"type": "tool_result", "tool_use_id": item["call_id"], "content": content})]))
        }
        kind => Err(Rejection::new(400, format!("Invalid value: '{kind}' is not a type of input item."))),
    }
}

fn part(part: &Value, role: &str) -> Result<Value, Rejection> {
    let source = |field: &str| media_source(string(&part[field]));
    match (block_type(part), role == "assistant") {
        _ if part.is_string() => Ok(text(string(part))),
        ("input_text", false) | ("output_text", true) => Ok(text(string(&part["text"]))),
        ("input_image", false) => Ok(json!({"type": "image", "source": source("image_url")})),
        ("input_file", false) if part["file_url"].is_string() => {
            Ok(json!({"type": "document", "source": source("file_url")}))
        }
        ("input_file", false) => {
            require!(part["filename"].is_string(), "Missing required parameter: 'filename'.");
            Ok(json!({"type": "document", "source": source("file_data")}))
        }
        (kind, _) => Err(Rejection::new(400, format!("Invalid value: '{kind}' is not allowed for the role '{role}'."))),
    }
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}
