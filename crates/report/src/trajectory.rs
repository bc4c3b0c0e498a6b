//! A session in ATIF, the Agent Trajectory Interchange Format that the Harbor benchmark runner reads.

use std::collections::HashMap;

use agent_core::{
    Block, CostReport, Entry, Id, ItemKind, Money, Prefix, Record, Reply, Timestamp, Tokens, TurnEnd, UserEntry,
    compaction::{CompactedHistory, CompactedItem},
};
use serde_json::{Value, json};

const SCHEMA_VERSION: &str = "ATIF-v1.8";

/// A whole session as an ATIF document, for programs to read. Unlike a [`Report`](crate::Report), it cuts no text.
#[derive(Clone, Debug, Default)]
pub struct Trajectory {
    session: Option<Id>,
    steps: Vec<Value>,
    /// The index of the step of each tool call, by the call's id.
    step_of_call: HashMap<String, usize>,
    model: Option<String>,
    tools: Vec<Value>,
    totals: Option<CostReport>,
    end: Option<TurnEnd>,
    subagents: Vec<Value>,
    notes: Vec<String>,
}

impl Trajectory {
    /// Names the session.
    pub fn set_session(&mut self, session: Id) {
        self.session = Some(session);
    }

    /// Adds the session's next record.
    pub fn add(&mut self, record: &Record) {
        match &record.entry {
            Entry::Prefix(prefix) => self.add_prefix(record.at, prefix),
            Entry::User(entry) => self.add_message(record.at, entry),
            Entry::Reply(reply) => self.add_reply(record.at, reply),
            Entry::Compaction(compacted) => self.add_compaction(record.at, compacted),
            Entry::Cost(totals) => self.totals = Some(totals.clone()),
            Entry::TurnEnd(end) => self.end = Some((**end).clone()),
            Entry::Repair(_) | Entry::State(_) => {}
        }
    }

    /// Whether the model made a tool call with this id.
    pub fn has_call(&self, call_id: &str) -> bool {
        self.step_of_call.contains_key(call_id)
    }

    /// Embeds the trajectory of a subagent, which the tool call `call_id` started. Add this session's records first.
    pub fn add_subagent(&mut self, id: &str, call_id: &str, subagent: Self) {
        let Some(mut document) = subagent.into_json() else { return };
        document["trajectory_id"] = id.into();
        self.subagents.push(document);
        if let Some(result) = self.result_of(call_id) {
            push(&mut result["subagent_trajectory_ref"], json!({"trajectory_id": id}));
        }
    }

    /// Adds a warning for the reader, such as that a part of the session could not be read.
    pub fn note(&mut self, text: &str) {
        self.notes.push(text.to_owned());
    }

    /// The document; `None` for a session without messages, which the format cannot express.
    pub fn into_json(self) -> Option<Value> {
        let mut totals = json!({"total_steps": self.steps.len()});
        if let Some(report) = &self.totals {
            let mut tokens = Tokens::default();
            report.models.values().for_each(|model| tokens += model.tokens);
            totals["total_prompt_tokens"] = tokens.prompt().into();
            totals["total_completion_tokens"] = tokens.output.into();
            totals["total_cached_tokens"] = tokens.cache_read.into();
            totals["total_cost_usd"] = report.total().map(Money::dollars).into();
            totals["extra"] = json!({"cost_estimated": report.is_estimate()});
        }
        let version = env!("CARGO_PKG_VERSION");
        let mut document = without_nulls(json!({
            "schema_version": SCHEMA_VERSION,
            "session_id": self.session,
            "agent": {"name": "agent", "version": version, "model_name": self.model, "tool_definitions": self.tools},
            "notes": unless_empty(self.notes.join("\n")),
            "final_metrics": without_nulls(totals),
            "extra": self.end.map(|end| json!({"terminal_reason": end.reason, "error": end.error})),
        }));
        if !self.subagents.is_empty() {
            document["subagent_trajectories"] = self.subagents.into();
        }
        let has_steps = !self.steps.is_empty();
        document["steps"] = self.steps.into();
        has_steps.then_some(document)
    }

    fn add_step(&mut self, at: Timestamp, source: &str, mut step: Value) {
        step["step_id"] = (self.steps.len() + 1).into();
        step["timestamp"] = format!("{at:.3}").into();
        step["source"] = source.into();
        self.steps.push(without_nulls(step));
    }

    fn add_prefix(&mut self, at: Timestamp, prefix: &Prefix) {
        let definitions = prefix.tools().iter().map(|tool| {
            let function = json!({"name": tool.name, "description": tool.description, "parameters": tool.input_schema});
            json!({"type": "function", "function": without_nulls(function)})
        });
        self.tools = definitions.collect();
        let system = prefix.system();
        let parts = [&system.fixed, &system.appended, &system.snapshot].map(String::as_str);
        let text = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n");
        self.add_step(at, "system", json!({"message": text}));
    }

    fn add_message(&mut self, at: Timestamp, entry: &UserEntry) {
        for result in entry.message.tool_results() {
            if let Some(observed) = self.result_of(&result.tool_use_id) {
                observed["content"] = plain_text(&result.content).into();
                observed["extra"] = json!({"is_error": result.is_error});
            }
        }
        let is_prompt = entry.kind == ItemKind::Prompt;
        if is_prompt {
            self.end = None;
        }
        if let Some(text) = unless_empty(plain_text(entry.message.content())) {
            self.add_step(at, if is_prompt { "user" } else { "system" }, json!({"message": text}));
        }
    }

    fn add_reply(&mut self, at: Timestamp, reply: &Reply) {
        self.model.get_or_insert_with(|| reply.model.clone());
        let thoughts = reply.message.content().iter().filter_map(|block| match block {
            Block::Thinking(block) if !block.thinking.is_empty() => Some(block.thinking.as_str()),
            _ => None,
        });
        let tokens = reply.usage.tokens;
        let mut step = json!({
            "message": reply.message.text(),
            "model_name": reply.model,
            "reasoning_content": unless_empty(thoughts.collect::<Vec<_>>().join("\n")),
            "metrics": without_nulls(json!({
                "prompt_tokens": tokens.prompt(),
                "completion_tokens": tokens.output,
                "cached_tokens": tokens.cache_read,
                "cost_usd": reply.cost.map(Money::dollars),
                "extra": {"cache_creation_input_tokens": tokens.cache_write()},
            })),
            "extra": {"stop_reason": reply.stop_reason},
        });
        for call in reply.message.tool_uses() {
            self.step_of_call.insert(call.id.clone(), self.steps.len());
            let call = json!({"tool_call_id": call.id, "function_name": call.name, "arguments": call.input});
            push(&mut step["tool_calls"], call);
        }
        self.add_step(at, "agent", step);
    }

    fn add_compaction(&mut self, at: Timestamp, compacted: &CompactedHistory) {
        let digests = compacted.parts.iter().filter_map(|part| match part {
            CompactedItem::Digest(message) => Some(message.text()),
            _ => None,
        });
        let sizes = json!({"pre_tokens": compacted.pre_tokens, "post_tokens": compacted.post_tokens});
        let message = digests.collect::<Vec<_>>().join("\n\n");
        self.add_step(at, "system", json!({"message": message, "extra": {"compaction": sizes}}));
    }

    /// The result of this tool call, which the format keeps in the call's own step. It is added if it is missing.
    fn result_of(&mut self, call_id: &str) -> Option<&mut Value> {
        let results = &mut self.steps[*self.step_of_call.get(call_id)?]["observation"]["results"];
        let is_wanted = |result: &Value| result["source_call_id"] == call_id;
        if !results.as_array().is_some_and(|results| results.iter().any(is_wanted)) {
            push(results, json!({"source_call_id": call_id}));
        }
        results.as_array_mut()?.iter_mut().rfind(|result| is_wanted(result))
    }
}

/// The format holds media only as paths to files, so a word takes their place.
fn plain_text(blocks: &[Block]) -> String {
    let texts = blocks.iter().filter_map(|block| match block {
        Block::Image(_) => Some("[image]"),
        Block::Document(_) => Some("[document]"),
        _ => block.as_text(),
    });
    texts.collect::<Vec<_>>().join("\n")
}

fn unless_empty(text: String) -> Option<String> {
    Some(text).filter(|text| !text.is_empty())
}

/// Appends to a list, or makes one of a null.
fn push(list: &mut Value, item: Value) {
    match list.as_array_mut() {
        Some(items) => items.push(item),
        None => *list = Value::Array(vec![item]),
    }
}

fn without_nulls(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}
