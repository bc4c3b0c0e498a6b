//! Another program's transcript as records. Its lines form a tree, of which the last leaf's branch is the conversation.

use std::{collections::HashMap, fs::File, io, path::Path};

use agent_core::{Entry, Id, ItemKind, Message, Record, StateChange, UserEntry};
use serde::Deserialize;

use crate::{
    Damage,
    decode::{ReadReport, reply_of},
    lines::{Envelope, LineError, Lines, ReplyPart, required},
};

/// A line's position in the file and its parent in the tree. Its content stays on disk until it is needed.
struct Node {
    number: u64,
    offset: u64,
    length: u64,
    parent: Option<usize>,
    role: NodeRole,
}

#[derive(Clone, Copy, PartialEq)]
enum NodeRole {
    User,
    /// A block of the reply at this index.
    Block(usize),
    Other,
}

/// A reply's blocks and their tool results. With parallel calls, some of those lie off the main branch.
#[derive(Default)]
struct Round {
    message_id: Option<String>,
    blocks: Vec<usize>,
    results: Vec<usize>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CompactMetadata {
    preserved_messages: Preserved,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Preserved {
    anchor_uuid: String,
    uuids: Vec<String>,
}

#[derive(Default)]
struct Tree {
    nodes: Vec<Node>,
    by_uuid: HashMap<String, usize>,
    rounds: Vec<Round>,
    /// Whether a block with the last round's message id belongs to it.
    round_is_open: bool,
    preserved: Option<Preserved>,
    leaf: Option<usize>,
    cwd: Option<String>,
}

/// Gives the conversation that ends at `up_to`, or else at the last message.
pub(crate) fn import(
    file: &File,
    path: &Path,
    up_to: Option<Id>,
    each: &mut dyn FnMut(Record),
) -> io::Result<ReadReport> {
    let mut report = ReadReport::default();
    let mut tree = Tree::default();
    let mut lines = Lines::of(file)?;
    while let Some(line) = lines.next()? {
        match Envelope::parse(line.bytes) {
            Ok(envelope) => {
                report.found_up_to = up_to.is_some() && envelope.id() == up_to;
                // Room for the white space and the byte order mark that a line may begin with.
                let length = line.bytes.len() as u64 + 64;
                let node =
                    Node { number: line.number, offset: line.offset, length, parent: None, role: NodeRole::Other };
                tree.add(envelope, node);
            }
            Err(error) => Damage::add(&mut report.damage, path, line.number, error),
        }
        if report.found_up_to {
            break;
        }
    }
    tree.reattach_preserved();
    if let Some(cwd) = tree.cwd.take() {
        each(Record::now(Entry::State(vec![StateChange::Root(cwd.into())])));
    }
    for group in tree.conversation() {
        let mut texts = Vec::new();
        for node in group.iter().map(|index| &tree.nodes[*index]) {
            texts.extend(Lines::within(file, node.offset, node.length)?.next()?.map(|line| line.bytes.to_vec()));
        }
        match record_of(&texts) {
            Ok(record) => each(record),
            Err(error) => Damage::add(&mut report.damage, path, tree.nodes[group[0]].number, error),
        }
    }
    Ok(report)
}

impl Tree {
    fn add(&mut self, envelope: Envelope<'_>, mut node: Node) {
        let is_linked = envelope.is_message() || matches!(envelope.kind.as_str(), "system" | "attachment" | "progress");
        let Some(uuid) = envelope.uuid.clone().filter(|_| is_linked && !envelope.is_sidechain) else { return };
        let index = self.nodes.len();
        // A parent that was lost to damage is replaced by the last line that was read.
        node.parent =
            envelope.parent_uuid.as_ref().and_then(|id| self.by_uuid.get(id).copied().or(index.checked_sub(1)));
        if self.by_uuid.contains_key(&uuid) {
            return;
        }
        if envelope.subtype.as_deref() == Some("compact_boundary") {
            self.preserved = required::<CompactMetadata>(envelope.compact_metadata).ok().map(|m| m.preserved_messages);
        }
        if envelope.is_message() {
            node.role = self.classify(&envelope, index, node.parent);
            self.leaf = Some(index);
            self.cwd = self.cwd.take().or(envelope.cwd);
        }
        self.by_uuid.insert(uuid, index);
        self.nodes.push(node);
    }

    fn classify(&mut self, envelope: &Envelope<'_>, index: usize, parent: Option<usize>) -> NodeRole {
        if envelope.kind == "user" {
            let is_result = required::<Message>(envelope.message).is_ok_and(|m| m.tool_results().next().is_some());
            self.round_is_open &= is_result;
            if let (true, Some(NodeRole::Block(round))) = (is_result, parent.map(|parent| self.nodes[parent].role)) {
                self.rounds[round].results.push(index);
            }
            return NodeRole::User;
        }
        #[derive(Default, Deserialize)]
        struct Head {
            id: Option<String>,
            model: Option<String>,
        }
        let head: Head = required(envelope.message).unwrap_or_default();
        if envelope.is_api_error_message || head.model.as_deref() == Some("<synthetic>") {
            return NodeRole::Other;
        }
        let continues_reply = head.id.is_some() && self.rounds.last().is_some_and(|round| round.message_id == head.id);
        if !(self.round_is_open && continues_reply) {
            self.rounds.push(Round { message_id: head.id, ..Round::default() });
            self.round_is_open = true;
        }
        let round = self.rounds.len() - 1;
        self.rounds[round].blocks.push(index);
        NodeRole::Block(round)
    }

    /// Moves the messages that the last compaction kept between its summary and what followed.
    fn reattach_preserved(&mut self) {
        let Some(preserved) = self.preserved.take() else { return };
        let Some(&anchor) = self.by_uuid.get(&preserved.anchor_uuid) else { return };
        let kept: Vec<usize> = preserved.uuids.iter().filter_map(|uuid| self.by_uuid.get(uuid).copied()).collect();
        let Some(&last) = kept.last() else { return };
        for link in self.nodes.iter_mut().map(|node| &mut node.parent).chain([&mut self.leaf]) {
            if *link == Some(anchor) {
                *link = Some(last);
            }
        }
        for (node, parent) in kept.iter().zip([&anchor].into_iter().chain(&kept)) {
            self.nodes[*node].parent = Some(*parent);
        }
    }

    /// The lines of each record, in order.
    fn conversation(&mut self) -> Vec<Vec<usize>> {
        let mut seen = vec![false; self.nodes.len()];
        let ancestors = std::iter::successors(self.leaf, |node| self.nodes[*node].parent);
        let branch: Vec<usize> = ancestors.take_while(|node| !std::mem::replace(&mut seen[*node], true)).collect();
        let mut emitted = vec![false; self.nodes.len()];
        let mut groups = Vec::new();
        for node in branch.into_iter().rev() {
            let users = match self.nodes[node].role {
                NodeRole::User => vec![node],
                NodeRole::Block(round) => {
                    let Round { blocks, results, .. } = std::mem::take(&mut self.rounds[round]);
                    groups.extend((!blocks.is_empty()).then_some(blocks));
                    results
                }
                NodeRole::Other => continue,
            };
            let new = users.into_iter().filter(|user| !std::mem::replace(&mut emitted[*user], true));
            groups.extend(new.map(|user| vec![user]));
        }
        groups
    }
}

/// One user line, or the lines of one reply.
fn record_of(lines: &[Vec<u8>]) -> Result<Record, LineError> {
    let envelopes = lines.iter().map(|line| Envelope::parse(line)).collect::<Result<Vec<_>, _>>()?;
    let (first, last) = envelopes.first().zip(envelopes.last()).ok_or("the file changed while it was read")?;
    let id = first.id().unwrap_or_else(Id::random);
    let entry = if first.kind == "user" {
        let message: Message = required(first.message)?;
        let kind = match first {
            _ if message.tool_results().next().is_some() => ItemKind::ToolResult,
            Envelope { is_compact_summary: true, .. } => ItemKind::Digest,
            Envelope { is_meta: true, .. } => ItemKind::Note,
            _ => ItemKind::Prompt,
        };
        Entry::User(UserEntry::new(kind, message))
    } else {
        let mut content = Vec::new();
        for envelope in &envelopes {
            content.extend(required::<ReplyPart>(envelope.message)?.content);
        }
        Entry::Reply(reply_of(last, required(last.message)?, content, id))
    };
    Ok(Record::new(id, first.time(), entry))
}
