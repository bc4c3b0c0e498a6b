//! Encodes records as JSON lines.

use std::{collections::HashMap, io};

use agent_core::{
    Block, Entry, Id, ItemKind, Message, Record, Reply, Role, Usage, UserEntry,
    compaction::{CompactedHistory, CompactedItem, CompactionTrigger},
};
use serde::Serialize;
use serde_json::json;

use crate::format::{AgentRecord, FORMAT_VERSION, changes_to_json};

const NO_SUMMARY: &str = "[Earlier tool results were shortened or removed.]";

/// The fields that every line repeats about the run that wrote it.
#[derive(Clone, Debug)]
pub(crate) struct LineContext {
    pub(crate) cwd: String,
    pub(crate) git_branch: Option<String>,
    pub(crate) version: String,
    pub(crate) subagent: Option<String>,
}

/// The state that links a new line to earlier ones, through `parentUuid` and compaction boundaries.
#[derive(Debug, Default)]
pub(crate) struct Chain {
    pub(crate) last: Option<Id>,
    /// How many lines each message in the current history takes.
    lines: HashMap<Id, usize>,
}

impl Chain {
    pub(crate) fn track(&mut self, record: &Record) {
        match &record.entry {
            Entry::User(_) => drop(self.lines.insert(record.id, 1)),
            Entry::Reply(reply) => drop(self.lines.insert(record.id, line_count(reply))),
            Entry::Compaction(compaction) => self.lines = self.kept(compaction).collect(),
            _ => {}
        }
    }

    fn kept(&self, compaction: &CompactedHistory) -> impl Iterator<Item = (Id, usize)> {
        compaction.parts.iter().filter_map(|part| match part {
            CompactedItem::Keep(id) | CompactedItem::Replace(id, _) => Some((*id, *self.lines.get(id)?)),
            _ => None,
        })
    }
}

fn line_count(reply: &Reply) -> usize {
    reply.message.content().len().max(1)
}

/// Builds the text of one append.
pub(crate) struct Encoder<'a> {
    pub(crate) text: String,
    pub(crate) session: Id,
    pub(crate) context: &'a LineContext,
    pub(crate) chain: &'a mut Chain,
}

impl Encoder<'_> {
    pub(crate) fn record(&mut self, record: &Record) -> io::Result<()> {
        let id = record.id;
        match &record.entry {
            Entry::User(entry) => self.user(record, entry),
            Entry::Reply(reply) => self.reply(record, reply),
            Entry::Compaction(compaction) => self.compaction(record, compaction),
            Entry::Prefix(prefix) => {
                self.system(record, "agent_prefix", &AgentRecord::Prefix { id, prefix: prefix.clone() })
            }
            Entry::Repair(repair) => self.system(record, "agent_repair", &AgentRecord::Repair { id, repair: *repair }),
            Entry::State(changes) => {
                self.system(record, "agent_state", &AgentRecord::State { id, changes: changes_to_json(changes) })
            }
            Entry::Cost(cost) => self.system(record, "agent_cost", &AgentRecord::Cost { id, cost: cost.clone() }),
            Entry::TurnEnd(end) => {
                self.system(record, "agent_turn_end", &AgentRecord::TurnEnd { id, end: end.clone() })
            }
        }?;
        self.chain.track(record);
        Ok(())
    }

    /// A line outside the chain, such as the session's name.
    pub(crate) fn metadata_line(&mut self, kind: &str, key: &str, value: &str) {
        let line = json!({"type": kind, "agentFormat": FORMAT_VERSION, key: value, "sessionId": self.session});
        self.text += &format!("{line}\n");
    }

    fn user(&mut self, record: &Record, entry: &UserEntry) -> io::Result<()> {
        self.begin_line("user", record.id, record)?;
        if entry.hidden {
            self.field("isMeta", &true)?;
        }
        self.message(&entry.message, entry.kind == ItemKind::Prompt)?;
        if !entry.details.is_null() {
            self.field("toolUseResult", &entry.details)?;
        }
        self.end_line(&AgentRecord::User { id: record.id, kind: entry.kind, changes: changes_to_json(&entry.changes) })
    }

    fn reply(&mut self, record: &Record, reply: &Reply) -> io::Result<()> {
        // Usage reports count a reply once by its two ids, so the record's stands in for a missing one.
        let placeholder = record.id.to_string();
        let lines = line_count(reply);
        for line in 0..lines {
            self.begin_line("assistant", record.id.of_block(line), record)?;
            self.field("requestId", reply.request_id.as_ref().unwrap_or(&placeholder))?;
            if let Some(cost) = reply.cost {
                self.field("costUSD", &cost.dollars())?;
            }
            let message = json!({
                "id": if reply.id.is_empty() { &placeholder } else { &reply.id },
                "type": "message",
                "role": "assistant",
                "model": reply.model,
                "content": reply.message.content().get(line..=line).unwrap_or_default(),
                "stop_reason": reply.stop_reason,
                "usage": reply.usage.tokens.to_api(),
            });
            self.field("message", &message)?;
            self.end_line(&AgentRecord::Reply {
                id: record.id,
                line,
                lines,
                full_usage: full_usage(reply),
                stop_details: reply.stop_details.clone(),
                limited_by_budget: reply.limited_by_budget,
                input_error: match reply.message.content().get(line) {
                    Some(Block::ToolUse(call)) => call.input_error.clone(),
                    _ => None,
                },
            })?;
        }
        Ok(())
    }

    fn compaction(&mut self, record: &Record, compaction: &CompactedHistory) -> io::Result<()> {
        let summary = record.id.of_block(1);
        let kept = self.chain.kept(compaction).flat_map(|(id, lines)| (0..lines).map(move |line| id.of_block(line)));
        let metadata = json!({
            "trigger": if compaction.trigger == CompactionTrigger::Manual { "manual" } else { "auto" },
            "preTokens": compaction.pre_tokens,
            "postTokens": compaction.post_tokens,
            "preservedMessages": {"anchorUuid": summary, "uuids": kept.collect::<Vec<_>>()},
        });
        let before = self.chain.last.take();
        self.begin_line("system", record.id, record)?;
        self.field("subtype", &"compact_boundary")?;
        self.field("logicalParentUuid", &before)?;
        self.field("compactMetadata", &metadata)?;
        self.end_line(&AgentRecord::Compaction { id: record.id, compaction: compaction.clone() })?;

        let summaries = compaction.parts.iter().filter_map(|part| match part {
            CompactedItem::Digest(message) => Some(message.content()),
            _ => None,
        });
        let mut content: Vec<Block> = summaries.flatten().cloned().collect();
        if content.is_empty() {
            content.push(Block::text(NO_SUMMARY));
        }
        self.begin_line("user", summary, record)?;
        self.field("isCompactSummary", &true)?;
        self.message(&Message::new(Role::User, content), true)?;
        self.end_line(&AgentRecord::Summary { id: record.id })
    }

    /// Our own entries are system lines because the SDKs keep those in a fork, and drop types that they do not know.
    fn system(&mut self, record: &Record, subtype: &str, payload: &AgentRecord) -> io::Result<()> {
        self.begin_line("system", record.id, record)?;
        self.field("subtype", &subtype)?;
        self.field("isMeta", &true)?;
        self.end_line(payload)
    }

    fn begin_line(&mut self, kind: &str, uuid: Id, record: &Record) -> io::Result<()> {
        let (context, session, parent) = (self.context, self.session, self.chain.last.replace(uuid));
        self.text += &format!(r#"{{"type":"{kind}","agentFormat":{FORMAT_VERSION}"#);
        self.field("uuid", &uuid)?;
        self.field("parentUuid", &parent)?;
        self.field("sessionId", &session)?;
        self.field("timestamp", &format!("{:.3}", record.at))?;
        self.field("cwd", &context.cwd)?;
        if let Some(branch) = &context.git_branch {
            self.field("gitBranch", branch)?;
        }
        self.field("version", &context.version)?;
        self.field("isSidechain", &context.subagent.is_some())?;
        context.subagent.as_ref().map_or(Ok(()), |id| self.field("agentId", id))
    }

    /// The SDKs' callers tell a prompt from a tool's result by its content being a string.
    fn message(&mut self, message: &Message, prefers_string: bool) -> io::Result<()> {
        let role = serde_json::to_string(&message.role())?;
        let string = match message.content() {
            [Block::Text(block)] if prefers_string && block.extra.is_empty() => {
                Some(serde_json::to_string(&block.text)?)
            }
            _ => None,
        };
        let content = string.as_deref().unwrap_or_else(|| message.content_json());
        self.text.extend([r#","message":{"role":"#, &role, r#","content":"#, content, "}"]);
        Ok(())
    }

    fn field(&mut self, name: &str, value: &impl Serialize) -> io::Result<()> {
        self.text.extend([",\"", name, "\":", &serde_json::to_string(value)?]);
        Ok(())
    }

    fn end_line(&mut self, payload: &AgentRecord) -> io::Result<()> {
        self.field("agentRecord", payload)?;
        self.text += "}\n";
        Ok(())
    }
}

fn full_usage(reply: &Reply) -> Option<Usage> {
    let mut usage = reply.usage.clone();
    // Usage reports drop a line that has a null model anywhere.
    for work in &mut usage.side_work {
        work.model.get_or_insert_with(|| reply.model.clone());
    }
    (usage != Usage::from(usage.tokens)).then_some(usage)
}
