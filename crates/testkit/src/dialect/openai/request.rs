//! A chat completions request as a Messages API body.

use serde_json::{Value, json};

use super::{ChatServer, thought_signature};
use crate::{
    Rejection,
    prompt::{block_type, blocks, string},
    rejection::require,
};

const DEFAULT_MAX_TOKENS: u64 = 4096;
const GROQ_MAX_TOOLS: usize = 128;
const GROQ_TOKENS_A_MINUTE: u64 = 12_000;
/// `skip_thought_signature_validator` in base64.
const SKIPPED_SIGNATURE: &str = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I=";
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

pub(super) fn translate(chat: &Value, bytes: usize, server: ChatServer) -> Result<Value, Rejection> {
    only(chat, FIELDS)?;
    require!(
        chat["stream_options"].is_null() || chat["stream"] == true,
        "The 'stream_options' parameter is only allowed when 'stream' is enabled."
    );
    require!(chat["tools"] != json!([]), "Invalid 'tools': empty array.");
    let max_tokens =
        chat["max_completion_tokens"].as_u64().or(chat["max_tokens"].as_u64()).unwrap_or(DEFAULT_MAX_TOKENS);
    check_for_server(chat, (bytes as u64 / 4).saturating_add(max_tokens), server)?;
    let tools = blocks(&chat["tools"]).iter().map(|given| tool(given, server)).collect::<Result<Vec<_>, _>>()?;
    let (mut system, mut messages) = (Vec::new(), Vec::new());
    for message in blocks(&chat["messages"]) {
        only(
            message,
            &[&["role", "content", "name", "tool_calls", "tool_call_id"], reasoning_fields(server)].concat(),
        )?;
        let role = string(&message["role"]);
        let parts = blocks(&message["content"]).iter().filter(|content| *content != "");
        let mut content = reasoning(message);
        content.extend(parts.map(|content| part(content, role, server)).collect::<Result<Vec<_>, _>>()?);
        match role {
            "system" | "developer" if messages.is_empty() => system.extend(content),
            "user" | "assistant" => {
                for (at, call) in blocks(&message["tool_calls"]).iter().enumerate() {
                    require!(
                        server != ChatServer::DeepSeek || message["reasoning_content"].is_string(),
                        "The reasoning_content in the thinking mode must be passed back to the API."
                    );
                    content.push(tool_use(call, at == 0, server)?);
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
    Ok(json!({
        "model": chat["model"],
        "stream": chat["stream"] == true,
        "max_tokens": max_tokens,
        "system": system,
        "tools": tools,
        "messages": messages,
    }))
}

/// `tokens` is the prompt's size and `max_tokens` together.
fn check_for_server(chat: &Value, tokens: u64, server: ChatServer) -> Result<(), Rejection> {
    let (model, messages, tools) = (string(&chat["model"]), blocks(&chat["messages"]), blocks(&chat["tools"]));
    // Any gateway passes this on from OpenAI.
    require!(
        !(model.starts_with("gpt-6") || model.starts_with("gpt-5.6"))
            || tools.is_empty()
            || chat["reasoning_effort"] == "none",
        "Function tools with reasoning_effort are not supported for {model} in /v1/chat/completions. Use /v1/responses."
    );
    match server {
        ChatServer::OpenAi => {
            require!(
                chat["max_tokens"].is_null(),
                "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
            );
        }
        ChatServer::Groq => {
            require!(tools.len() <= GROQ_MAX_TOOLS, "'tools' : maximum number of items is {GROQ_MAX_TOOLS}");
            if tokens > GROQ_TOKENS_A_MINUTE {
                let message = format!(
                    "Request too large for model `{model}` on tokens per minute (TPM): Limit {GROQ_TOKENS_A_MINUTE}, \
                     Requested {tokens}, please reduce your message size and try again."
                );
                return Err(Rejection::new(413, message).with_code("rate_limit_exceeded"));
            }
        }
        ChatServer::Mistral => {
            if !chat["stream_options"].is_null() {
                return Err(Rejection::new(422, "body.stream_options: Extra inputs are not permitted"));
            }
            let follows_tool = messages.windows(2).any(|pair| pair[0]["role"] == "tool" && pair[1]["role"] == "user");
            require!(!follows_tool, "Unexpected role 'user' after role 'tool'");
        }
        _ => {}
    }
    Ok(())
}

fn reasoning_fields(server: ChatServer) -> &'static [&'static str] {
    match server {
        ChatServer::Local | ChatServer::Vllm => &["reasoning", "reasoning_content"],
        ChatServer::DeepSeek => &["reasoning_content"],
        ChatServer::Groq => &["reasoning"],
        ChatServer::OpenRouter => &["reasoning", "reasoning_details"],
        ChatServer::OpenAi | ChatServer::Gemini | ChatServer::Mistral => &[],
    }
}

/// A message's reasoning as thinking blocks. Only that in `reasoning_details` has a signature to check.
fn reasoning(message: &Value) -> Vec<Value> {
    let details = blocks(&message["reasoning_details"]).iter();
    let signed =
        details.map(|detail| json!({"type": "thinking", "thinking": detail["text"], "signature": detail["signature"]}));
    let plain = ["reasoning", "reasoning_content"].map(|field| string(&message[field]));
    signed.chain(plain.into_iter().filter(|text| !text.is_empty()).map(unsigned)).collect()
}

fn unsigned(thinking: &str) -> Value {
    json!({"type": "thinking", "thinking": thinking, "signature": "none"})
}

pub(crate) fn only(object: &Value, known: &[&str]) -> Result<(), Rejection> {
    for (name, _) in object.as_object().into_iter().flatten() {
        require!(known.contains(&name.as_str()), "Unrecognized request argument supplied: {name}");
    }
    Ok(())
}

fn tool(tool: &Value, server: ChatServer) -> Result<Value, Rejection> {
    require!(tool["type"] == "function", "Missing required parameter: 'tools[].type'.");
    let function = &tool["function"];
    only(function, &["name", "description", "parameters", "strict"])?;
    if server == ChatServer::OpenAi {
        check_schema(&function["parameters"])?;
    }
    Ok(
        json!({"name": function["name"], "description": function["description"], "input_schema": function["parameters"]}),
    )
}

/// What OpenAI asks of a schema even without `strict`.
pub(crate) fn check_schema(schema: &Value) -> Result<(), Rejection> {
    for (kind, keyword) in [("object", "properties"), ("array", "items")] {
        require!(
            schema["type"] != kind || !schema[keyword].is_null(),
            "Invalid schema for function: {kind} schema missing {keyword}."
        );
    }
    let properties = schema["properties"].as_object().into_iter().flat_map(|named| named.values());
    properties.chain(schema.get("items")).chain(blocks(&schema["anyOf"])).try_for_each(check_schema)
}

fn tool_use(call: &Value, is_first: bool, server: ChatServer) -> Result<Value, Rejection> {
    require!(call["type"] == "function", "Missing required parameter: 'tool_calls[].type'.");
    let (id, signature) = (string(&call["id"]), string(&call["extra_content"]["google"]["thought_signature"]));
    if server != ChatServer::Gemini {
        only(call, &["id", "type", "function"])?;
    } else if is_first {
        require!(!signature.is_empty(), "Function call is missing a thought_signature in functionCall parts.");
        require!(signature == thought_signature(id) || signature == SKIPPED_SIGNATURE, "Corrupted thought signature.");
    }
    require!(
        server != ChatServer::Mistral || (id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric())),
        "Tool call id was {id} but must be a-z, A-Z, 0-9, with a length of 9."
    );
    let input = string(&call["function"]["arguments"]).parse::<Value>();
    let input = input.map_err(|_| Rejection::new(400, "'function.arguments' must be a string of JSON."))?;
    Ok(json!({"type": "tool_use", "id": call["id"], "name": call["function"]["name"], "input": input}))
}

/// The `source` of an image or a document at this URL.
pub(crate) fn media_source(url: &str) -> Value {
    match url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,")) {
        Some((media_type, data)) => json!({"type": "base64", "media_type": media_type, "data": data}),
        None => json!({"type": "url", "url": url}),
    }
}

fn part(part: &Value, role: &str, server: ChatServer) -> Result<Value, Rejection> {
    let own_field = match server {
        ChatServer::Local | ChatServer::OpenRouter => "cache_control",
        ChatServer::Mistral => "thinking",
        _ => "type",
    };
    only(part, &["type", "text", "image_url", own_field])?;
    match (block_type(part), role) {
        ("text", _) if part.is_string() => Ok(json!({"type": "text", "text": part})),
        ("text", _) => Ok(part.clone()),
        ("thinking", "assistant") => Ok(unsigned(string(&part["thinking"][0]["text"]))),
        ("image_url", "user") => {
            Ok(json!({"type": "image", "source": media_source(string(&part["image_url"]["url"]))}))
        }
        (kind, _) => Err(Rejection::new(400, format!("A part of type '{kind}' is not allowed for the role '{role}'."))),
    }
}
