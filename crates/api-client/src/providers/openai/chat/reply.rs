//! Translates the chunks of a chat completion into the Messages API's events.

use std::collections::HashMap;

use agent_core::{Block, Message, ModelError, ModelErrorKind, Reply, Role};
use serde_json::{Value, json};

use crate::providers::openai::events::{EventWriter, reported_cost};
use crate::{
    errors,
    json::{self, non_empty, take},
    provider_data::Origin,
    stream::Translator,
};

#[derive(Default)]
struct PartialCall {
    id: Option<String>,
    name: Option<String>,
    /// The index of the call's block, which starts once the tool's name has arrived.
    block: Option<usize>,
    arguments: String,
    /// Whether the name came again since the last arguments, which may announce the next call.
    was_renamed: bool,
    /// Gemini's signature.
    extra_content: Value,
}

impl PartialCall {
    /// Whether a piece at this call's index belongs to a new call. Some servers put every call at one index, with no
    /// ids or all with the same, and others repeat the name in each piece of one call.
    fn is_followed_by(&self, id: Option<&str>, name: Option<&str>, arguments: &str) -> bool {
        let differs =
            |known: &Option<String>, given: Option<&str>| known.as_deref().zip(given).is_some_and(|(a, b)| a != b);
        let is_whole = || self.arguments.trim_end().ends_with('}') && json::parse(self.arguments.as_bytes()).is_ok();
        let starts_over = (name.is_some() || self.was_renamed) && arguments.trim_start().starts_with('{');
        differs(&self.id, id)
            || (differs(&self.name, name) && (self.arguments.is_empty() || is_whole()))
            || (starts_over && self.name.is_some() && is_whole())
    }

    /// Whether a piece only repeats all of this call, as some servers do at the end.
    fn is_repeated_by(&self, id: Option<&str>, name: Option<&str>, arguments: &str) -> bool {
        id.is_some()
            && (id, name) == (self.id.as_deref(), self.name.as_deref())
            && arguments.ends_with('}')
            && arguments == self.arguments
    }
}

pub(crate) struct ChunkTranslator<'a> {
    writer: EventWriter<'a>,
    origin: Origin,
    /// The type and index of the open text or thinking block.
    open_text: Option<(&'static str, usize)>,
    calls: Vec<PartialCall>,
    /// For each of the server's call indexes, the position in `calls` that it refers to now.
    by_index: HashMap<u64, usize>,
    /// The field that reasoning came in.
    reasoning_field: Option<&'static str>,
    /// OpenRouter's signed or encrypted reasoning.
    reasoning_details: Vec<Value>,
    finish_reason: Option<String>,
    refused: bool,
    usage: Value,
}

impl<'a> ChunkTranslator<'a> {
    pub(crate) fn new(history: &'a [Message], origin: Origin) -> Self {
        Self {
            writer: EventWriter::new(history),
            origin,
            open_text: None,
            calls: Vec::new(),
            by_index: HashMap::new(),
            reasoning_field: None,
            reasoning_details: Vec::new(),
            finish_reason: None,
            refused: false,
            usage: Value::Null,
        }
    }

    fn add_text(&mut self, kind: &'static str, piece: &Value) {
        let Some(piece) = non_empty(piece) else { return };
        let index = match self.open_text {
            Some((open, index)) if open == kind => index,
            _ => {
                self.stop_text();
                self.writer.start_text(kind)
            }
        };
        self.open_text = Some((kind, index));
        self.writer.append(index, kind, piece);
    }

    fn stop_text(&mut self) {
        if let Some((_, index)) = self.open_text.take() {
            self.writer.stop_block(index);
        }
    }

    fn add_reasoning(&mut self, field: &'static str, piece: &Value) {
        self.reasoning_field = Some(field);
        self.add_text("thinking", piece);
    }

    /// `content` is a string, or from Mistral a list of text and thinking.
    fn add_content(&mut self, content: &Value) {
        self.add_text("text", content);
        for chunk in items(content) {
            self.add_text("text", &chunk["text"]);
            items(&chunk["thinking"]).for_each(|inner| self.add_reasoning("content", &inner["text"]));
        }
    }

    /// Joins the pieces of one detail, whose signature covers its whole text.
    fn add_detail(&mut self, piece: &Value) {
        let Value::Object(fields) = piece else { return };
        let goes_on = |last: &&mut Value| {
            let is_same = last["type"] == piece["type"] && last["index"] == piece["index"];
            is_same && piece["data"].is_null() && non_empty(&last["signature"]).is_none()
        };
        let Some(last) = self.reasoning_details.last_mut().filter(goes_on) else {
            return self.reasoning_details.push(piece.clone());
        };
        for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
            match (name.as_str(), &mut last[name], value.as_str()) {
                ("text" | "summary", Value::String(text), Some(more)) => text.push_str(more),
                (_, field, _) => *field = value.clone(),
            }
        }
    }

    fn add_to_call(&mut self, piece: &Value) {
        let (index, id) = (piece["index"].as_u64().unwrap_or(0), non_empty(&piece["id"]));
        let name = non_empty(&piece["function"]["name"]);
        let arguments = match &piece["function"]["arguments"] {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            parsed => parsed.to_string(),
        };
        let at = match self.by_index.get(&index).map(|at| (*at, &self.calls[*at])) {
            Some((_, call)) if call.is_repeated_by(id, name, &arguments) => return,
            Some((at, call)) if !call.is_followed_by(id, name, &arguments) => at,
            earlier => {
                let announced = earlier.filter(|(_, call)| call.was_renamed && id.is_none());
                let name = name.map(str::to_owned).or_else(|| announced?.1.name.clone());
                self.calls.push(PartialCall { name, ..PartialCall::default() });
                self.by_index.insert(index, self.calls.len() - 1);
                self.calls.len() - 1
            }
        };

        let mut call = std::mem::take(&mut self.calls[at]);
        call.was_renamed = arguments.is_empty() && (call.was_renamed || (name.is_some() && call.block.is_some()));
        (call.id, call.name) = (call.id.or(id.map(str::to_owned)), call.name.or(name.map(str::to_owned)));
        if !piece["extra_content"].is_null() {
            call.extra_content = piece["extra_content"].clone();
        }
        call.arguments.push_str(&arguments);
        match (call.block, &call.name) {
            (Some(block), _) => self.writer.append(block, "tool_use", &arguments),
            (None, Some(name)) => {
                self.stop_text();
                let block = *call.block.insert(self.writer.start_call(call.id.as_deref(), name));
                self.writer.append(block, "tool_use", &call.arguments);
            }
            (None, None) => {}
        }
        self.calls[at] = call;
    }

    fn stop_reason(&self) -> &str {
        match self.finish_reason.as_deref() {
            _ if self.refused => "refusal",
            Some("content_filter") => "refusal",
            Some("length" | "model_length") => "max_tokens",
            _ if !self.calls.is_empty() => "tool_use",
            Some("tool_calls" | "function_call") => "tool_use",
            None | Some("stop") => "end_turn",
            Some(other) => other,
        }
    }
}

impl Translator for ChunkTranslator<'_> {
    fn translate(&mut self, mut chunk: Value) -> Result<Vec<Value>, ModelError> {
        if chunk["usage"].is_object() {
            self.usage = take(&mut chunk, "usage");
        }
        let Some(choice) = chunk["choices"].get(0) else { return Ok(Vec::new()) };
        self.writer.start(&chunk, &self.usage);
        if !choice["error"].is_null() {
            return Err(errors::from_event(choice));
        }

        // A server that does not stream gives the whole `message` in place of a `delta`.
        let delta = if choice["delta"].is_object() { &choice["delta"] } else { &choice["message"] };
        if let Some(field) =
            ["reasoning_content", "reasoning"].into_iter().find(|field| non_empty(&delta[field]).is_some())
        {
            self.add_reasoning(field, &delta[field]);
        }
        items(&delta["reasoning_details"]).for_each(|piece| self.add_detail(piece));
        self.add_content(&delta["content"]);
        self.refused |= non_empty(&delta["refusal"]).is_some();
        self.add_text("text", &delta["refusal"]);
        items(&delta["tool_calls"]).for_each(|piece| self.add_to_call(piece));
        match non_empty(&choice["finish_reason"]) {
            Some("error") => return Err(ModelError::new(ModelErrorKind::Server, "the server failed during the reply")),
            Some(reason) => self.finish_reason = Some(reason.to_owned()),
            None => {}
        }
        Ok(self.writer.take())
    }

    fn end(&mut self, saw_done: bool) -> Result<Vec<Value>, ModelError> {
        if !self.writer.has_started() || !(saw_done || self.finish_reason.is_some()) {
            return Ok(Vec::new());
        }
        self.stop_text();
        for call in &self.calls {
            self.writer
                .stop_block(call.block.ok_or_else(|| errors::broken("the reply calls a tool without naming it"))?);
        }
        let stop_reason = self.stop_reason().to_owned();
        self.writer.stop(&stop_reason, &self.usage);
        Ok(self.writer.take())
    }

    fn complete(&mut self, reply: &mut Reply) {
        let mut blocks = reply.message.content().to_vec();
        for call in self.calls.iter().filter(|call| !call.extra_content.is_null()) {
            if let Some(block) = call.block.and_then(|index| blocks.get_mut(index)) {
                self.origin.attach(block, json!({"extra_content": call.extra_content}));
            }
        }
        if self.reasoning_details.is_empty() {
            for block in blocks.iter_mut().filter(|block| block.is_thinking()) {
                self.origin.attach(block, json!({"field": self.reasoning_field}));
            }
        } else {
            // The details stand for all of the reasoning, and may come without any text or after the calls.
            if !blocks.first().is_some_and(Block::is_thinking) {
                blocks.insert(0, Block::thinking("", ""));
            }
            self.origin.attach(&mut blocks[0], json!({"details": self.reasoning_details}));
        }
        reply.message = Message::new(Role::Assistant, blocks);
        reply.usage.reported_cost = reported_cost(&self.usage);
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
