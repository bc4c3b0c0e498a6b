use std::{collections::HashSet, fmt::Display};

use serde_json::Value;

use super::is_identifier;
use crate::{
    Rejection,
    prompt::{Part, Prompt, block_text, block_type, blocks, is_blank, is_thinking, string},
    rejection::require,
};

pub(super) fn check(prompt: &Prompt<'_>, after_pause: bool) -> Result<(), Rejection> {
    for (index, message) in blocks(&prompt.body["messages"]).iter().enumerate() {
        require!(
            matches!(string(&message["role"]), "user" | "assistant" | "system"),
            "messages.{index}.role: Input should be 'user' or 'assistant'"
        );
        let only_configures = message["role"] == "system" && message["output_config"].is_object();
        require!(
            only_configures || (!blocks(&message["content"]).is_empty() && message["content"] != ""),
            "messages.{index}: all messages must have non-empty content"
        );
    }
    let mut ids = HashSet::new();
    prompt.parts.iter().try_for_each(|part| check_block(part, &mut ids))?;

    let turns = prompt.turns();
    for (index, turn) in turns.iter().enumerate() {
        let (previous, next) = (turns[..index].last().copied(), turns.get(index + 1).copied());
        check_results(previous.unwrap_or_default(), turn)?;
        check_calls(turn, next.unwrap_or_default())?;
        let last = &turn[turn.len() - 1];
        require!(
            !is_thinking(last.block),
            "{}: The final block in an assistant message cannot be `thinking`.",
            last.place
        );
        let is = |turn: &[Part<'_>], role| turn[0].role == role;
        require!(
            last.role != "system"
                || (previous.is_some_and(|turn| is(turn, "user")) && next.is_none_or(|turn| is(turn, "assistant"))),
            "{}: a system message must follow a user message, and be last or precede an assistant message",
            last.place
        );
    }
    require!(
        after_pause || turns.last().is_none_or(|turn| turn[0].role != "assistant"),
        "This model does not support assistant message prefill. The conversation must end with a user message."
    );
    if let ([.., reply, results], "enabled") = (&turns[..], string(&prompt.body["thinking"]["type"])) {
        require!(
            block_type(results[0].block) != "tool_result" || is_thinking(reply[0].block),
            "{}.type: Expected `thinking` or `redacted_thinking`, but found `{}`.",
            reply[0].place,
            block_type(reply[0].block)
        );
    }
    Ok(())
}

fn check_text(block: &Value, place: impl Display) -> Result<(), Rejection> {
    require!(block_text(block) != Some(""), "{place}: text content blocks must be non-empty");
    require!(!is_blank(block), "{place}: text content blocks must contain non-whitespace text");
    Ok(())
}

fn check_block<'a>(part: &Part<'a>, ids: &mut HashSet<&'a str>) -> Result<(), Rejection> {
    let Part { place, role, block, .. } = *part;
    let kind = block_type(block);
    let owner = match kind {
        "tool_use" | "thinking" | "redacted_thinking" => "assistant",
        "tool_result" | "image" => "user",
        _ => role,
    };
    require!(role == owner, "{place}: `{kind}` blocks can only appear in `{owner}` messages");
    match kind {
        "" => {
            require!(role.is_empty(), "{place}.type: Field required");
        }
        "text" => check_text(block, place)?,
        "tool_use" => {
            let id = string(&block["id"]);
            require!(is_identifier(id), "{place}.tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'");
            require!(ids.insert(id), "{place}: `tool_use` ids must be unique");
            require!(
                !string(&block["name"]).is_empty(),
                "{place}.tool_use.name: String should have at least 1 character"
            );
            require!(block["input"].is_object(), "{place}.tool_use.input: Input should be a valid dictionary");
        }
        "tool_result" => {
            let content = if block["content"] == "" { &[] } else { blocks(&block["content"]) };
            if block["is_error"] == true {
                require!(!content.is_empty(), "{place}.tool_result: content cannot be empty if `is_error` is true");
                require!(
                    content.iter().all(|inner| block_type(inner) == "text"),
                    "{place}.tool_result: all content must be type `text` if `is_error` is true"
                );
            }
            content.iter().try_for_each(|inner| check_text(inner, place))?;
        }
        _ => {}
    }
    Ok(())
}

fn ids<'a>(turn: &[Part<'a>], kind: &str, field: &str) -> Vec<&'a str> {
    turn.iter().filter(|part| block_type(part.block) == kind).map(|part| string(&part.block[field])).collect()
}

fn check_calls(turn: &[Part<'_>], next: &[Part<'_>]) -> Result<(), Rejection> {
    let answered: HashSet<_> = ids(next, "tool_result", "tool_use_id").into_iter().collect();
    let calls = ids(turn, "tool_use", "id");
    let open: Vec<_> = calls.iter().copied().filter(|id| !answered.contains(id)).collect();
    require!(
        open.is_empty(),
        "{}: `tool_use` ids were found without `tool_result` blocks immediately after: {}.",
        turn[0].place,
        open.join(", ")
    );
    require!(
        next.iter().take(calls.len()).all(|part| block_type(part.block) == "tool_result"),
        "{}: Did not find {} `tool_result` block(s) at the beginning of this message.",
        next[0].place,
        calls.len()
    );
    Ok(())
}

fn check_results(previous: &[Part<'_>], turn: &[Part<'_>]) -> Result<(), Rejection> {
    let mut open: HashSet<_> = ids(previous, "tool_use", "id").into_iter().collect();
    for part in turn.iter().filter(|part| block_type(part.block) == "tool_result") {
        let id = string(&part.block["tool_use_id"]);
        require!(open.remove(id), "{}: unexpected `tool_use_id` found in `tool_result` blocks: {id}.", part.place);
    }
    Ok(())
}
