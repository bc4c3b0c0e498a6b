mod attempts;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use crate::{
    Block, CostReport, Entry, Id, ItemKind, Message, Prefix, Record, Request, Role, StateChange, ToolResult, ToolUse,
    WorkState,
    attempts::AttemptChange,
    compaction::{CompactedHistory, CompactedItem},
    journal::Repair,
    model::PromptSize,
};

const OUTCOME_UNKNOWN: &str = "The run was cut off before this call's result was recorded, so its outcome is unknown: \
    it may have run in full, in part or not at all. Check its effects before you repeat it.";
const START_LOST: &str = "[The start of this conversation was lost.]";
const MEDIA_REMOVED: &str = "[An image or document was removed here, because the API could not accept it.]";

/// A message in history, with its id and kind.
#[derive(Clone, Debug, PartialEq, derive_more::Constructor)]
#[non_exhaustive]
pub struct Item {
    /// The id of the record that the message came from.
    pub id: Id,
    /// The message's kind, which decides whether compaction may drop it.
    pub kind: ItemKind,
    /// The message as it is sent to the model.
    pub message: Message,
}

/// For a history that no journal made. The item gets a new id, and the kind that its role and blocks suggest.
impl From<Message> for Item {
    fn from(message: Message) -> Self {
        let kind = match message.role() {
            Role::Assistant => ItemKind::Reply,
            Role::User if message.tool_results().next().is_some() => ItemKind::ToolResult,
            Role::User => ItemKind::Prompt,
        };
        Self { id: Id::random(), kind, message }
    }
}

/// The state that a list of records adds up to: the next request's content, the work state and the cost. Whatever
/// records are missing, tool calls and results stay paired, and no block is one that the API rejects.
#[derive(Clone, Debug, Default)]
pub struct History {
    prefix: Option<Arc<Prefix>>,
    items: Arc<Vec<Item>>,
    messages: Arc<Vec<Message>>,
    open_calls: Vec<ToolUse>,
    call_ids: HashSet<String>,
    size: PromptSize,
    state: Arc<WorkState>,
    cost: CostReport,
    tokens_dropped: u64,
    opening: Option<attempts::Opening>,
}

impl History {
    /// Applies the next record.
    pub fn apply(&mut self, record: &Record) {
        match &record.entry {
            Entry::Prefix(prefix) => {
                self.prefix = Some(prefix.clone());
                self.start_epoch(self.items.to_vec());
            }
            Entry::User(entry) => {
                self.push(Item { id: record.id, kind: entry.kind, message: entry.message.clone() });
                self.change(&entry.changes);
            }
            Entry::Reply(reply) => {
                self.push(Item { id: record.id, kind: ItemKind::Reply, message: reply.message.clone() });
                if let Some(measured) = reply.usage.context_size() {
                    self.size = PromptSize { measured, estimated: 0 };
                }
            }
            Entry::Compaction(compacted) => self.compact(record.id, compacted),
            Entry::Repair(repair) => self.repair(*repair),
            Entry::State(changes) => self.change(changes),
            Entry::Cost(cost) => self.cost = cost.clone(),
            Entry::TurnEnd(end) => self.end_attempts(end),
        }
    }

    /// A request for the next reply, with default parameters. It shares the messages rather than copying them.
    pub fn request(&self, model: impl Into<String>) -> Request {
        Request::sized(model.into(), self.prefix.clone().unwrap_or_default(), self.messages.clone(), self.size)
    }

    /// The system prompt and tools, once the conversation has begun.
    pub fn prefix(&self) -> Option<&Arc<Prefix>> {
        self.prefix.as_ref()
    }

    /// The messages, each with its id and kind.
    pub fn items(&self) -> &Arc<Vec<Item>> {
        &self.items
    }

    /// The messages of the next request.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// The tool calls of the last reply that have no result yet, in order.
    pub fn open_calls(&self) -> &[ToolUse] {
        &self.open_calls
    }

    /// Whether a tool call in history has this id.
    pub fn has_call(&self, id: &str) -> bool {
        self.call_ids.contains(id)
    }

    /// The size of the next request, in tokens.
    pub fn size(&self) -> PromptSize {
        self.size
    }

    /// The work state: files read and changed, the task list and so on.
    pub fn state(&self) -> &Arc<WorkState> {
        &self.state
    }

    /// The cost totals that were recorded last.
    pub fn cost(&self) -> &CostReport {
        &self.cost
    }

    /// The tokens that compaction has removed so far.
    pub fn tokens_dropped(&self) -> u64 {
        self.tokens_dropped
    }

    /// The error result that stands in for a tool call's result that was never recorded.
    pub fn unknown_outcome(call: &ToolUse) -> ToolResult {
        ToolResult::new(&call.id, vec![Block::text(OUTCOME_UNKNOWN)], true)
    }

    fn change(&mut self, changes: &[StateChange]) {
        for change in changes {
            if let StateChange::Attempt(AttemptChange::Started(start)) = change {
                self.start_attempt(start.number);
            }
            Arc::make_mut(&mut self.state).apply(change);
        }
    }

    fn push(&mut self, item: Item) {
        let message = match item.message.role() {
            Role::User => self.sendable_user_message(item.id, &item.message),
            Role::Assistant => self.sendable_reply(&item.message),
        };
        if message.content().is_empty() {
            return;
        }
        if message.role() == Role::Assistant {
            self.close_open_calls(item.id);
            if self.items.is_empty() {
                self.store(item.id.of_block(1 << 21), ItemKind::Note, Message::user(START_LOST));
            }
            self.open_calls = message.tool_uses().cloned().collect();
            self.call_ids.extend(message.tool_uses().map(|call| call.id.clone()));
        }
        self.store(item.id, item.kind, message);
    }

    /// Drops results that match no open call, and closes the open calls before any content that is not a result.
    fn sendable_user_message(&mut self, id: Id, message: &Message) -> Message {
        let mut results = Vec::new();
        let mut rest = Vec::new();
        for block in message.content() {
            match block {
                Block::ToolResult(result) => {
                    if let Some(at) = self.open_calls.iter().position(|call| call.id == result.tool_use_id) {
                        self.open_calls.remove(at);
                        results.push(block);
                    }
                }
                Block::ToolUse(_) => {}
                _ if block.is_blank() || block.is_thinking() => {}
                _ => rest.push(block),
            }
        }
        if !rest.is_empty() {
            self.close_open_calls(id);
        }
        let kept = || results.iter().chain(&rest).copied();
        let unchanged = results.len() + rest.len() == message.content().len()
            && kept().zip(message.content()).all(|(a, b)| std::ptr::eq(a, b));
        if unchanged { message.clone() } else { Message::new(Role::User, kept().cloned().collect()) }
    }

    fn sendable_reply(&self, message: &Message) -> Message {
        let message = message.retaining(|block| match block {
            Block::Thinking(thinking) => !thinking.signature.is_empty() || block.provider_data().is_some(),
            Block::ToolUse(call) => !self.call_ids.contains(&call.id),
            Block::ToolResult(_) => false,
            _ => !block.is_blank(),
        });
        let end = message.content().iter().rposition(|block| !block.is_thinking()).map_or(0, |last| last + 1);
        if end == message.content().len() {
            message
        } else {
            Message::new(Role::Assistant, message.content()[..end].to_vec())
        }
    }

    fn close_open_calls(&mut self, before: Id) {
        let results: Vec<_> =
            self.open_calls.drain(..).map(|call| Block::ToolResult(Self::unknown_outcome(&call))).collect();
        if !results.is_empty() {
            self.store(before.of_block(1 << 20), ItemKind::ToolResult, Message::new(Role::User, results));
        }
    }

    fn store(&mut self, id: Id, kind: ItemKind, message: Message) {
        self.size.estimated += message.estimated_tokens();
        Arc::make_mut(&mut self.messages).push(message.clone());
        Arc::make_mut(&mut self.items).push(Item { id, kind, message });
    }

    /// Rebuilds history from `items`, without their thinking: its signature covers all earlier content, which has
    /// changed.
    fn start_epoch(&mut self, items: Vec<Item>) {
        self.items = Arc::default();
        self.messages = Arc::default();
        self.open_calls.clear();
        self.call_ids.clear();
        self.size = PromptSize { measured: 0, estimated: self.prefix.as_ref().map_or(0, |p| p.estimated_tokens()) };
        for item in items {
            self.push(Item { message: item.message.retaining(|block| !block.is_thinking()), ..item });
        }
    }

    fn compact(&mut self, id: Id, compacted: &CompactedHistory) {
        let known: HashMap<Id, &Item> = self.items.iter().map(|item| (item.id, item)).collect();
        let parts = compacted.parts.iter().enumerate().filter_map(|(at, part)| match part {
            CompactedItem::Keep(kept) => known.get(kept).map(|item| (*item).clone()),
            CompactedItem::Replace(replaced, message) => {
                known.get(replaced).map(|item| Item { id: item.id, kind: item.kind, message: message.clone() })
            }
            CompactedItem::Digest(message) => {
                Some(Item { id: id.of_block(at + 1), kind: ItemKind::Digest, message: message.clone() })
            }
        });
        self.start_epoch(parts.collect());
        self.tokens_dropped += compacted.pre_tokens.saturating_sub(compacted.post_tokens);
    }

    fn repair(&mut self, repair: Repair) {
        let mut items = self.items.to_vec();
        let first = match repair {
            Repair::Thinking => items.len(),
            Repair::NewMedia => items.iter().rposition(|item| item.kind == ItemKind::Reply).unwrap_or(0),
            Repair::AllMedia => 0,
        };
        for item in items[first..].iter_mut().filter(|item| item.message.content().iter().any(Block::holds_media)) {
            item.message =
                Message::new(item.message.role(), item.message.content().iter().map(without_media).collect());
        }
        self.start_epoch(items);
    }
}

impl<'a> FromIterator<&'a Record> for History {
    fn from_iter<I: IntoIterator<Item = &'a Record>>(records: I) -> Self {
        let mut history = Self::default();
        records.into_iter().for_each(|record| history.apply(record));
        history
    }
}

fn without_media(block: &Block) -> Block {
    match block {
        Block::Image(_) | Block::Document(_) => Block::text(MEDIA_REMOVED),
        Block::ToolResult(result) => {
            let content = result.content.iter().map(without_media).collect();
            Block::ToolResult(ToolResult::new(&result.tool_use_id, content, result.is_error))
        }
        _ => block.clone(),
    }
}
