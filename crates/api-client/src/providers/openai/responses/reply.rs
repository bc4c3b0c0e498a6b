//! Translates the events of the Responses API into those of the Messages API. Each output item becomes one block.

use agent_core::{Message, ModelError, Reply, Role};
use serde_json::{Value, json};

use crate::providers::openai::events::{EventWriter, reported_cost};
use crate::{
    errors,
    json::{non_empty, take},
    provider_data::Origin,
    stream::Translator,
};

struct OutputItem {
    /// The type of its block.
    kind: &'static str,
    output_index: Option<u64>,
    /// The text or arguments that have been passed on.
    streamed: String,
    is_done: bool,
    /// The item as the server last gave it.
    fields: Value,
}

pub(crate) struct EventTranslator<'a> {
    writer: EventWriter<'a>,
    origin: Origin,
    /// In the order of their blocks.
    items: Vec<OutputItem>,
    refused: bool,
    usage: Value,
}

impl<'a> EventTranslator<'a> {
    pub(crate) fn new(history: &'a [Message], origin: Origin) -> Self {
        Self { writer: EventWriter::new(history), origin, items: Vec::new(), refused: false, usage: Value::Null }
    }

    /// The open item that an event is about. Gateways change ids between events, or give two items one index.
    fn find(&self, kind: &str, id: &Value, event: &Value) -> Option<usize> {
        let open = || self.items.iter().enumerate().rev().filter(|(_, item)| !item.is_done && item.kind == kind);
        let by_id = open().find(|(_, item)| id.is_string() && item.fields["id"] == *id);
        by_id.or_else(|| open().find(|(_, item)| item.output_index == event["output_index"].as_u64())).map(|(at, _)| at)
    }

    /// Starts the item's block. A call waits until it has a name.
    fn open(&mut self, kind: &'static str, fields: &Value, event: &Value) -> Option<usize> {
        let at = match kind {
            "tool_use" => self.writer.start_call(non_empty(&fields["call_id"]), non_empty(&fields["name"])?),
            _ => self.writer.start_text(kind),
        };
        let (output_index, fields) = (event["output_index"].as_u64(), fields.clone());
        self.items.push(OutputItem { kind, output_index, streamed: String::new(), is_done: false, fields });
        Some(at)
    }

    fn add_delta(&mut self, kind: &'static str, event: &Value, piece: &str) {
        let id = &event["item_id"];
        if let Some(at) = self.find(kind, id, event).or_else(|| self.open(kind, &json!({"id": id}), event)) {
            self.items[at].streamed.push_str(piece);
            self.writer.append(at, kind, piece);
        }
    }

    fn close(&mut self, fields: Value, event: &Value) -> Result<(), ModelError> {
        let Some(kind) = kind_of(&fields) else { return Ok(()) };
        let at = self.find(kind, &fields["id"], event).or_else(|| self.open(kind, &fields, event));
        let at = at.ok_or_else(|| errors::broken("the reply calls a tool without naming it"))?;
        let whole = match kind {
            "tool_use" => fields["arguments"].as_str().unwrap_or_default().to_owned(),
            "text" => texts(&fields["content"]).concat(),
            _ => [texts(&fields["summary"]), texts(&fields["content"])].concat().join("\n\n"),
        };
        self.refused |= fields["content"].as_array().into_iter().flatten().any(|part| part["type"] == "refusal");
        let item = &mut self.items[at];
        self.writer.append(at, kind, whole.strip_prefix(&item.streamed).unwrap_or_default());
        self.writer.stop_block(at);
        (item.is_done, item.fields) = (true, fields);
        Ok(())
    }

    fn finish(&mut self, mut response: Value) -> Result<(), ModelError> {
        let was_streamed = !self.items.is_empty();
        let output = if let Value::Array(output) = take(&mut response, "output") { output } else { Vec::new() };
        for fields in output {
            let known =
                self.items.iter_mut().find(|item| fields["id"].is_string() && item.fields["id"] == fields["id"]);
            match known {
                Some(item) if item.is_done && non_empty(&fields["encrypted_content"]).is_some() => item.fields = fields,
                Some(item) if item.is_done => {}
                None if was_streamed => {}
                _ => self.close(fields, &Value::Null)?,
            }
        }
        for (at, _) in self.items.iter().enumerate().filter(|(_, item)| !item.is_done) {
            self.writer.stop_block(at);
        }
        let stop_reason = match response["incomplete_details"]["reason"].as_str() {
            _ if self.refused => "refusal",
            Some("content_filter") => "refusal",
            Some("max_output_tokens") => "max_tokens",
            // The server ended the reply for a reason of its own, and the model can go on.
            Some(_) => "server_timeout",
            None if response["status"] == "incomplete" => "max_tokens",
            None if self.items.iter().any(|item| item.kind == "tool_use") => "tool_use",
            None => "end_turn",
        };
        self.usage = take(&mut response, "usage");
        self.writer.stop(stop_reason, &self.usage);
        Ok(())
    }
}

impl Translator for EventTranslator<'_> {
    fn translate(&mut self, mut event: Value) -> Result<Vec<Value>, ModelError> {
        // A server that does not stream gives the whole response.
        if event["object"] == "response" {
            event = json!({"type": "response.completed", "response": event});
        }
        let kind = take(&mut event, "type");
        let Some(kind) = kind.as_str().and_then(|kind| kind.strip_prefix("response.")) else { return Ok(Vec::new()) };
        self.writer.start(&event["response"], &Value::Null);
        let piece = event["delta"].as_str().unwrap_or_default();
        match kind {
            "output_item.added" => _ = kind_of(&event["item"]).and_then(|kind| self.open(kind, &event["item"], &event)),
            "output_text.delta" | "refusal.delta" => self.add_delta("text", &event, piece),
            "reasoning_summary_text.delta" | "reasoning_text.delta" => self.add_delta("thinking", &event, piece),
            "reasoning_summary_part.added" if event["summary_index"].as_u64() > Some(0) => {
                self.add_delta("thinking", &event, "\n\n");
            }
            "function_call_arguments.delta" => self.add_delta("tool_use", &event, piece),
            "output_item.done" => self.close(take(&mut event, "item"), &event)?,
            "failed" => return Err(errors::from_event(&json!({"error": failure(&event["response"])}))),
            "completed" | "incomplete" => self.finish(take(&mut event, "response"))?,
            _ => {}
        }
        Ok(self.writer.take())
    }

    fn complete(&mut self, reply: &mut Reply) {
        let mut blocks = reply.message.content().to_vec();
        // What an item held when it was added may be partial.
        for (block, item) in blocks.iter_mut().zip(&self.items).filter(|(_, item)| item.is_done) {
            let kept: &[&str] = match item.kind {
                "thinking" => &["type", "id", "summary", "content", "encrypted_content"],
                _ => &["id", "phase"],
            };
            let fields = kept.iter().map(|name| (*name, item.fields[name].clone()));
            let given = fields.filter(|(name, value)| !value.is_null() && (*name != "content" || *value != json!([])));
            self.origin.attach(block, given.collect());
        }
        reply.message = Message::new(Role::Assistant, blocks);
        reply.usage.reported_cost = reported_cost(&self.usage);
    }
}

/// The type of the item's block. Other items come only from server-side tools, of which we offer none.
fn kind_of(item: &Value) -> Option<&'static str> {
    match item["type"].as_str()? {
        "message" => Some("text"),
        "reasoning" => Some("thinking"),
        "function_call" => Some("tool_use"),
        _ => None,
    }
}

fn texts(parts: &Value) -> Vec<&str> {
    parts
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|part| part["text"].as_str().or(part["refusal"].as_str()))
        .collect()
}

fn failure(response: &Value) -> Value {
    if response["error"].is_null() { json!("the server failed during the reply") } else { response["error"].clone() }
}
