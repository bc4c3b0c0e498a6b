//! Decodes the lines that this crate wrote into records.

use std::{fs::File, io, path::Path};

use agent_core::{Block, Entry, Id, Message, Money, Record, Reply, Tokens, UserEntry};

use crate::{
    Damage,
    format::{AgentRecord, changes_from_json},
    lines::{Envelope, LineError, Lines, ReplyPart, required},
    reading::starts_epoch,
};

/// What was learned from reading a file, beside its records.
#[derive(Debug, Default)]
pub(crate) struct ReadReport {
    pub(crate) damage: Option<Damage>,
    /// The uuid of the last line of the last whole record.
    pub(crate) last: Option<Id>,
    /// The session's name, and the offset of the line that last set it.
    pub(crate) name: Option<(String, u64)>,
    /// Whether the message to stop at was there.
    pub(crate) found_up_to: bool,
    /// Whether a record was lost since the last prefix, compaction or repair.
    pub(crate) has_gap: bool,
}

/// The lines of a reply that have come so far.
struct PartialReply {
    id: Id,
    line_numbers: Vec<u64>,
    content: Vec<Block>,
}

struct Decoder<'a> {
    path: &'a Path,
    reply: Option<PartialReply>,
    report: ReadReport,
}

/// Passes the records to `each` in order, and stops after the one that holds the line `up_to`.
pub(crate) fn decode(
    file: &File,
    path: &Path,
    up_to: Option<Id>,
    each: &mut dyn FnMut(Record),
) -> io::Result<ReadReport> {
    let mut decoder = Decoder { path, reply: None, report: ReadReport::default() };
    let mut lines = Lines::of(file)?;
    while let Some(line) = lines.next()? {
        let decoded = Envelope::parse(line.bytes).and_then(|envelope| {
            decoder.report.found_up_to |= up_to.is_some() && envelope.id() == up_to;
            if let Some(name) = &envelope.custom_title {
                decoder.report.name = Some((name.clone(), line.offset));
            }
            decoder.line(&envelope, line.number)
        });
        match decoded {
            Ok(record) => record.into_iter().for_each(&mut *each),
            Err(error) => Damage::add(&mut decoder.report.damage, path, line.number, error),
        }
        if decoder.report.found_up_to && decoder.reply.is_none() {
            break;
        }
    }
    decoder.abandon_reply();
    Ok(decoder.report)
}

impl Decoder<'_> {
    fn line(&mut self, envelope: &Envelope<'_>, number: u64) -> Result<Option<Record>, LineError> {
        let is_metadata = envelope.agent_record.is_none() && envelope.uuid.is_none();
        if is_metadata || !envelope.is_native() {
            return Ok(None);
        }
        let payload = required(envelope.agent_record)?;
        if !matches!((&payload, &self.reply), (AgentRecord::Reply { id, line: 1.., .. }, Some(open)) if open.id == *id)
        {
            self.abandon_reply();
        }
        if self.reply.is_none() {
            let parent: Option<Id> = envelope.parent_uuid.as_ref().and_then(|uuid| uuid.parse().ok());
            self.report.has_gap |= parent != self.report.last;
        }
        let (id, entry) = match payload {
            AgentRecord::User { id, kind, changes } => {
                let mut entry = UserEntry::new(kind, required::<Message>(envelope.message)?);
                entry.hidden = envelope.is_meta;
                entry.changes = changes_from_json(changes);
                entry.details = required(envelope.tool_use_result).unwrap_or_default();
                (id, Some(Entry::User(entry)))
            }
            AgentRecord::Reply { id, line, lines, full_usage, stop_details, limited_by_budget, input_error } => {
                let mut part: ReplyPart = required(envelope.message)?;
                if let Some(Block::ToolUse(call)) = part.content.first_mut() {
                    call.input_error = input_error;
                }
                let open = self.reply.get_or_insert(PartialReply { id, line_numbers: Vec::new(), content: Vec::new() });
                open.line_numbers.push(number);
                open.content.append(&mut part.content);
                let Some(whole) = self.reply.take_if(|open| line + 1 == lines && open.line_numbers.len() == lines)
                else {
                    return Ok(None);
                };
                let mut reply = reply_of(envelope, part, whole.content, id);
                reply.usage = full_usage.unwrap_or(reply.usage);
                (reply.stop_details, reply.limited_by_budget) = (stop_details, limited_by_budget);
                (id, Some(Entry::Reply(reply)))
            }
            AgentRecord::Prefix { id, prefix } => (id, Some(Entry::Prefix(prefix))),
            AgentRecord::Compaction { id, compaction } => (id, Some(Entry::Compaction(compaction))),
            AgentRecord::Summary { id } => (id, None),
            AgentRecord::Repair { id, repair } => (id, Some(Entry::Repair(repair))),
            AgentRecord::State { id, changes } => (id, Some(Entry::State(changes_from_json(changes)))),
            AgentRecord::Cost { id, cost } => (id, Some(Entry::Cost(cost))),
            AgentRecord::TurnEnd { id, end } => (id, Some(Entry::TurnEnd(end))),
        };
        self.report.last = envelope.id().or(self.report.last);
        self.report.has_gap &= !entry.as_ref().is_some_and(starts_epoch);
        Ok(entry.map(|entry| Record::new(id, envelope.time(), entry)))
    }

    fn abandon_reply(&mut self) {
        for number in self.reply.take().into_iter().flat_map(|open| open.line_numbers) {
            Damage::add(&mut self.report.damage, self.path, number, "the rest of its reply is missing");
        }
    }
}

/// The reply of these blocks, as its last line describes it.
pub(crate) fn reply_of(envelope: &Envelope<'_>, last: ReplyPart, content: Vec<Block>, record: Id) -> Reply {
    let placeholder = record.to_string();
    let mut reply = Reply::new(last.model, content);
    reply.id = if last.id == placeholder { String::new() } else { last.id };
    reply.request_id = envelope.request_id.clone().filter(|id| *id != placeholder);
    reply.stop_reason = last.stop_reason.unwrap_or(reply.stop_reason);
    reply.usage = Tokens::from_api(&last.usage).into();
    reply.cost = envelope.cost_usd.and_then(Money::from_dollars);
    reply
}
