//! A reply as the Messages API's events, with the script's pauses and faults between them.

use serde_json::{Value, json};

use crate::{
    Fault,
    answer::{Draft, Hold, Piece},
    prompt::block_type,
    reply::Reply,
};

/// A block comes in about so many deltas, unless that would make them longer than `MAX_DELTA_BYTES`.
const DELTAS: usize = 4;
const MAX_DELTA_BYTES: usize = 4096;

#[derive(Debug)]
pub(crate) enum StreamStep {
    Event(Value),
    Hold(Hold),
    /// Always the last.
    Fault(Fault),
}

pub(crate) fn beats(reply: &Reply) -> Vec<StreamStep> {
    let mut beats = vec![StreamStep::Event(message_start(reply))];
    if !reply.overlapping {
        beats.push(StreamStep::Event(json!({"type": "ping"})));
    }
    let (mut index, mut put_off) = (0, Vec::new());
    for piece in &reply.pieces {
        let fault = match piece {
            Piece::Block(draft) => {
                beats.extend(opening(draft, index, reply.overlapping).into_iter().map(StreamStep::Event));
                if draft.fault.is_none() {
                    let beats = if reply.overlapping { &mut put_off } else { &mut beats };
                    beats.extend(closing(draft, index).map(StreamStep::Event));
                }
                index += 1;
                draft.fault
            }
            Piece::Event(event) => {
                beats.push(StreamStep::Event(event.clone()));
                None
            }
            Piece::Hold(hold) => {
                beats.push(StreamStep::Hold(hold.clone()));
                None
            }
            Piece::Fault(fault) => Some(*fault),
        };
        if let Some(fault) = fault {
            beats.push(StreamStep::Fault(fault));
            return beats;
        }
    }
    beats.append(&mut put_off);
    beats.extend([message_delta(reply), json!({"type": "message_stop"})].map(StreamStep::Event));
    beats
}

fn keeping(mut usage: Value, keep: impl Fn(&str) -> bool) -> Value {
    if let Value::Object(fields) = &mut usage {
        fields.retain(|name, _| keep(name));
    }
    usage
}

fn message_start(reply: &Reply) -> Value {
    let mut message = reply.message();
    message["content"] = json!([]);
    message["stop_reason"] = Value::Null;
    message["stop_details"] = Value::Null;
    message["usage"] = keeping(reply.usage(), |name| !matches!(name, "server_tool_use" | "iterations"));
    message["usage"]["output_tokens"] = reply.tokens.output.min(1).into();
    json!({"type": "message_start", "message": message})
}

fn message_delta(reply: &Reply) -> Value {
    let usage = keeping(reply.usage(), |name| match name {
        "cache_creation" | "service_tier" | "speed" | "inference_geo" => false,
        name => !reply.overlapping || name == "output_tokens",
    });
    let delta = json!({"stop_reason": reply.stop_reason, "stop_sequence": null, "stop_details": reply.stop_details});
    json!({"type": "message_delta", "delta": delta, "usage": usage})
}

fn delta(index: usize, delta: Value) -> Value {
    json!({"type": "content_block_delta", "index": index, "delta": delta})
}

/// A block's start and its deltas; half of them if it is to break.
fn opening(draft: &Draft, index: usize, overlapping: bool) -> Vec<Value> {
    let (mut start, mut deltas) = (draft.block.clone(), Vec::new());
    if let Some((field, text)) = draft.streamed() {
        let (kind, key) = if field == "input" { ("input_json", "partial_json") } else { (field, field) };
        start[field] = if field == "input" { json!({}) } else { json!("") };
        if field == "thinking" {
            start["signature"] = "".into();
        }
        if overlapping {
            start = keeping(start, |name| name != "input");
        }
        let mut rest = if draft.fault.is_some() { &text[..text.floor_char_boundary(text.len() / 2)] } else { &text };
        while !rest.is_empty() {
            let piece;
            (piece, rest) = rest.split_at(rest.ceil_char_boundary(text.len().div_ceil(DELTAS).min(MAX_DELTA_BYTES)));
            deltas.push(delta(index, json!({"type": format!("{kind}_delta"), key: piece})));
        }
    }
    if let Some(citations) = start.get_mut("citations").and_then(Value::as_array_mut) {
        let cite = |citation| delta(index, json!({"type": "citations_delta", "citation": citation}));
        deltas.extend(citations.drain(..).map(cite));
    }
    deltas.insert(0, json!({"type": "content_block_start", "index": index, "content_block": start}));
    deltas
}

fn closing(draft: &Draft, index: usize) -> impl Iterator<Item = Value> {
    let signature = (block_type(&draft.block) == "thinking")
        .then(|| delta(index, json!({"type": "signature_delta", "signature": draft.block["signature"]})));
    signature.into_iter().chain([json!({"type": "content_block_stop", "index": index})])
}
