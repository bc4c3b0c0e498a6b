//! Records as lines.

use std::{collections::HashMap, io};

use agent_core::{
    Block, Entry, Id, Message, Record, Reply, Role, Usage, UserEntry,
    compaction::{CompactedHistory, CompactedItem, CompactionTrigger},
};
use serde::Serialize;
use serde_json::json;

use crate::format::{FORMAT_VERSION, Payload, changes_to_json};

const NO_DIGEST: &str = "[Earlier tool results were shortened or removed.]";

/// What every line says of where it was written.
#[derive(Clone, Debug)]
pub(crate) struct Origin {
    pub(crate) cwd: String,
    pub(crate) git_branch: Option<String>,
    pub(crate) version: String,
    pub(crate) subagent: Option<String>,
}

/// What a new line must know of those before it.
#[derive(Debug, Default)]
pub(crate) struct Chain {
    pub(crate) last: Option<Id>,
    /// How many lines each message of this epoch takes.
    lines: HashMap<Id, usize>,
}

impl Chain {
    pub(crate) fn take_in(&mut self, record: &Record) {
        match &record.entry {
            Entry::User(_) => drop(self.lines.insert(record.id, 1)),
            Entry::Reply(reply) => drop(self.lines.insert(record.id, line_count(reply))),
            Entry::Compaction(rewrite) => self.lines = self.kept(rewrite).collect(),
            _ => {}
        }
    }

    fn kept(&self, rewrite: &CompactedHistory) -> impl Iterator<Item = (Id, usize)> {
        rewrite.parts.iter().filter_map(|part| match part {
            CompactedItem::Keep(id) | CompactedItem::Replace(id, _) => Some((*id, *self.lines.get(id)?)),
            _ => None,
        })
    }
}

fn line_count(reply: &Reply) -> usize {
    reply.message.content().len().max(1)
}

/// Builds the text of one append.
pub(crate) struct Batch<'a> {
    pub(crate) text: String,
    pub(crate) session: Id,
    pub(crate) origin: &'a Origin,
    pub(crate) chain: &'a mut Chain,
}

impl Batch<'_> {
    pub(crate) fn record(&mut self, record: &Record) -> io::Result<()> {
        let id = record.id;
        match &record.entry {
            Entry::User(entry) => self.user(record, entry),
            Entry::Reply(reply) => self.reply(record, reply),
            Entry::Compaction(rewrite) => self.rewrite(record, rewrite),
            Entry::Prefix(prefix) => {
                self.system(record, "agent_prefix", &Payload::Prefix { id, prefix: prefix.clone() })
            }
            Entry::Repair(repair) => self.system(record, "agent_repair", &Payload::Repair { id, repair: *repair }),
            Entry::State(changes) => {
                self.system(record, "agent_state", &Payload::State { id, changes: changes_to_json(changes) })
            }
            Entry::Cost(cost) => self.system(record, "agent_cost", &Payload::Cost { id, cost: cost.clone() }),
            Entry::TurnEnd(end) => self.system(record, "agent_turn_end", &Payload::TurnEnd { id, end: end.clone() }),
        }?;
        self.chain.take_in(record);
        Ok(())
    }

    /// A line outside the chain, such as the session's name.
    pub(crate) fn label(&mut self, kind: &str, key: &str, value: &str) {
        let line = json!({"type": kind, "agentFormat": FORMAT_VERSION, key: value, "sessionId": self.session});
        self.text += &format!("{line}\n");
    }

    fn user(&mut self, record: &Record, entry: &UserEntry) -> io::Result<()> {
        self.open("user", record.id, record)?;
        if entry.hidden {
            self.field("isMeta", &true)?;
        }
        self.message(&entry.message)?;
        if !entry.details.is_null() {
            self.field("toolUseResult", &entry.details)?;
        }
        self.close(&Payload::User { id: record.id, kind: entry.kind, changes: changes_to_json(&entry.changes) })
    }

    fn reply(&mut self, record: &Record, reply: &Reply) -> io::Result<()> {
        // Usage reports count a reply once by its two ids, so the record's stands in for a missing one.
        let stand_in = record.id.to_string();
        let lines = line_count(reply);
        for line in 0..lines {
            self.open("assistant", record.id.of_block(line), record)?;
            self.field("requestId", reply.request_id.as_ref().unwrap_or(&stand_in))?;
            if let Some(cost) = reply.cost {
                self.field("costUSD", &cost.dollars())?;
            }
            let message = json!({
                "id": if reply.id.is_empty() { &stand_in } else { &reply.id },
                "type": "message",
                "role": "assistant",
                "model": reply.model,
                "content": reply.message.content().get(line..=line).unwrap_or_default(),
                "stop_reason": reply.stop_reason,
                "usage": reply.usage.tokens.to_api(),
            });
            self.field("message", &message)?;
            self.close(&Payload::Reply {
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

    fn rewrite(&mut self, record: &Record, rewrite: &CompactedHistory) -> io::Result<()> {
        let summary = record.id.of_block(1);
        let kept = self.chain.kept(rewrite).flat_map(|(id, lines)| (0..lines).map(move |line| id.of_block(line)));
        let metadata = json!({
            "trigger": if rewrite.trigger == CompactionTrigger::Manual { "manual" } else { "auto" },
            "preTokens": rewrite.pre_tokens,
            "postTokens": rewrite.post_tokens,
            "preservedMessages": {"anchorUuid": summary, "uuids": kept.collect::<Vec<_>>()},
        });
        let before = self.chain.last.take();
        self.open("system", record.id, record)?;
        self.field("subtype", &"compact_boundary")?;
        self.field("logicalParentUuid", &before)?;
        self.field("compactMetadata", &metadata)?;
        self.close(&Payload::Rewrite { id: record.id, rewrite: rewrite.clone() })?;

        let digests = rewrite.parts.iter().filter_map(|part| match part {
            CompactedItem::Digest(message) => Some(message.content()),
            _ => None,
        });
        let mut content: Vec<Block> = digests.flatten().cloned().collect();
        if content.is_empty() {
            content.push(Block::text(NO_DIGEST));
        }
        self.open("user", summary, record)?;
        self.field("isCompactSummary", &true)?;
        self.message(&Message::new(Role::User, content))?;
        self.close(&Payload::Summary { id: record.id })
    }

    /// Our own entries are system lines because the SDKs keep those in a fork, and drop types that they do not know.
    fn system(&mut self, record: &Record, subtype: &str, payload: &Payload) -> io::Result<()> {
        self.open("system", record.id, record)?;
        self.field("subtype", &subtype)?;
        self.field("isMeta", &true)?;
        self.close(payload)
    }

    fn open(&mut self, kind: &str, uuid: Id, record: &Record) -> io::Result<()> {
        let (origin, session, parent) = (self.origin, self.session, self.chain.last.replace(uuid));
        self.text += &format!(r#"{{"type":"{kind}","agentFormat":{FORMAT_VERSION}"#);
        self.field("uuid", &uuid)?;
        self.field("parentUuid", &parent)?;
        self.field("sessionId", &session)?;
        self.field("timestamp", &format!("{:.3}", record.at))?;
        self.field("cwd", &origin.cwd)?;
        if let Some(branch) = &origin.git_branch {
            self.field("gitBranch", branch)?;
        }
        self.field("version", &origin.version)?;
        self.field("isSidechain", &origin.subagent.is_some())?;
        origin.subagent.as_ref().map_or(Ok(()), |id| self.field("agentId", id))
    }

    fn message(&mut self, message: &Message) -> io::Result<()> {
        let role = serde_json::to_string(&message.role())?;
        self.text.extend([r#","message":{"role":"#, &role, r#","content":"#, message.content_json(), "}"]);
        Ok(())
    }

    fn field(&mut self, name: &str, value: &impl Serialize) -> io::Result<()> {
        self.text.extend([",\"", name, "\":", &serde_json::to_string(value)?]);
        Ok(())
    }

    fn close(&mut self, payload: &Payload) -> io::Result<()> {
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
