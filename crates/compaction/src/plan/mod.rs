//! Plans a smaller history from plain values.
//!
//! History is cut before a reply. What lies before the cut becomes a digest, except for what is always kept. What lies
//! after it, the tail, is shortened as far as needed. If that is not enough, the cut moves later.

mod archive;
mod cut;
mod digest;
mod steps;
mod tail;

use std::path::Path;

use agent_core::{Block, Item, ItemKind, Message, ShrinkError, WorkState, compaction::CompactedItem};

use self::{archive::Archive, digest::Digest, tail::Tail};
pub(crate) use self::{cut::preferred_cut, digest::LOG_TOKENS};

/// The tokens that the smallest useful digest and tail take.
const MIN_ROOM: u64 = 1_000;
/// The largest ratio of measured to estimated tokens that is believed. A larger gap has another cause than the
/// tokenizer.
const MAX_DENSITY: f64 = 3.0;
const CLOSING: &str = "[Too large to keep: see the record of removed history above.]";

/// Works out a smaller history, without I/O or a model. The same values always give the same plan.
///
/// The plan fills at most half the window. Where what is always kept rules that out, it adds no more than a quarter
/// of the rest. Items must have distinct ids, and every call must have its result.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Planner<'a> {
    items: &'a [Item],
    window: u64,
    prefix_tokens: u64,
    measured_tokens: u64,
    state: Option<&'a WorkState>,
    summary: Option<&'a str>,
    archive_path: Option<&'a Path>,
}

/// A smaller history.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Plan {
    /// The new messages. They hold no thinking, which is signed over the history that it was part of.
    pub messages: Vec<Message>,
    /// The new messages as references to the old items, for a journal.
    pub parts: Vec<CompactedItem>,
    /// The estimated tokens of the new history, with the system prompt and tools.
    pub tokens: u64,
    /// The estimated tokens of the old history, with the system prompt and tools.
    pub tokens_before: u64,
    /// What was removed, as text to write to the archive path; empty without one.
    pub archive: String,
    /// Whether the digest had no room to list every removed step, so that a summary would be worth its price.
    pub steps_left_out: bool,
}

impl<'a> Planner<'a> {
    /// Plans for these messages and a usable window of so many tokens.
    pub fn new(items: &'a [Item], window: u64) -> Self {
        Self { items, window, prefix_tokens: 0, measured_tokens: 0, state: None, summary: None, archive_path: None }
    }

    /// Sets what the system prompt and the tools take of the window.
    pub fn prefix_tokens(self, tokens: u64) -> Self {
        Self { prefix_tokens: tokens, ..self }
    }

    /// Sets the prompt's size as a server counted it. If that is above the estimate, the plan aims lower in proportion.
    pub fn measured_tokens(self, tokens: u64) -> Self {
        Self { measured_tokens: tokens, ..self }
    }

    /// Sets the files changed and the task list, which the digest repeats.
    pub fn state(self, state: &'a WorkState) -> Self {
        Self { state: Some(state), ..self }
    }

    /// Sets a model's summary of the work. It takes the place of any earlier one, and of most of the list of steps.
    pub fn summary(self, summary: &'a str) -> Self {
        Self { summary: Some(summary), ..self }
    }

    /// Sets where the caller will write [`Plan::archive`], so that the new history can point into it.
    pub fn archive_path(self, path: &'a Path) -> Self {
        Self { archive_path: Some(path), ..self }
    }

    /// The plan, or [`ShrinkError::CannotFit`] if what is always kept leaves no room for one.
    pub fn plan(&self) -> Result<Plan, ShrinkError> {
        let tokens_before = self.prefix_tokens + tokens_of(self.items.iter());
        if self.items.is_empty() && tokens_before <= self.window {
            return Ok(Plan { tokens: tokens_before, tokens_before, ..Plan::default() });
        }
        let fixed = self.prefix_tokens + tokens_of(self.items.iter().filter(|item| is_pinned(item)));
        if fixed > self.window {
            return Err(ShrinkError::CannotFit { needed: fixed, window: self.window });
        }
        let density = (self.measured_tokens as f64 / tokens_before.max(1) as f64).clamp(1.0, MAX_DENSITY);
        let window = (self.window as f64 / density) as u64;
        let room = match (window / 2).checked_sub(fixed) {
            Some(room) if room >= MIN_ROOM => room,
            _ => window.saturating_sub(fixed) / 4,
        };

        let cuts = cut::candidates(self.items);
        let mut drafts = cuts.iter().map(|cut| self.draft(*cut, room, fixed + room, Some(cut) == cuts.last()));
        let plan = drafts.find(|plan| plan.tokens <= fixed + room).unwrap_or_else(|| self.without_tail(room));
        if plan.tokens > self.window {
            return Err(ShrinkError::CannotFit { needed: plan.tokens, window: self.window });
        }
        Ok(Plan { tokens_before, ..plan })
    }

    fn draft(&self, cut: usize, room: u64, target: u64, is_last_cut: bool) -> Plan {
        let mut archive = Archive::new(self.archive_path);
        let mut plan = self.head(&self.items[..cut], cut, room, &mut archive);
        let tail = Tail::fitted(&self.items[cut..], target.saturating_sub(plan.tokens), is_last_cut, &mut archive);
        tail.for_each(|(item, changed)| plan.add(item, changed));
        Plan { archive: archive.into_text(), ..plan }
    }

    /// Moves everything into the digest. The last item still closes the history, so that the same role speaks next.
    fn without_tail(&self, room: u64) -> Plan {
        let mut archive = Archive::new(self.archive_path);
        let (last, before) = self.items.split_last().expect("an empty history needs no plan");
        let mut plan = self.head(before, self.items.len(), room, &mut archive);
        if is_pinned(last) {
            plan.add_pinned(last);
        } else {
            plan.add(last, Some(vec![Block::text(CLOSING)]));
        }
        Plan { archive: archive.into_text(), ..plan }
    }

    /// What is always kept of `leading`, then the digest of all before `cut`.
    fn head(&self, leading: &[Item], cut: usize, room: u64, archive: &mut Archive<'_>) -> Plan {
        let mut plan = Plan { tokens: self.prefix_tokens, ..Plan::default() };
        leading.iter().filter(|item| is_pinned(item)).for_each(|item| plan.add_pinned(item));
        let digest = Digest::write(self, &self.items[..cut], room, archive);
        plan.steps_left_out = digest.steps_left_out;
        plan.push(CompactedItem::Digest(digest.message.clone()), digest.message);
        plan
    }
}

impl Plan {
    fn push(&mut self, part: CompactedItem, message: Message) {
        if !message.content().is_empty() {
            self.tokens += message.estimated_tokens();
            self.parts.push(part);
            self.messages.push(message);
        }
    }

    fn add(&mut self, item: &Item, changed: Option<Vec<Block>>) {
        match changed.map(|content| Message::new(item.message.role(), content)) {
            Some(message) => self.push(CompactedItem::Replace(item.id, message.clone()), message),
            None => self.push(CompactedItem::Keep(item.id), item.message.retaining(|block| !block.is_thinking())),
        }
    }

    /// Adds a pinned item without its tool results. An imported transcript may mix those with the user's words.
    fn add_pinned(&mut self, item: &Item) {
        let words = item.message.retaining(|block| !matches!(block, Block::ToolResult(_)));
        self.add(item, (words != item.message).then(|| words.content().to_vec()));
    }
}

/// Whether an item is always kept, word for word.
pub(crate) fn is_pinned(item: &Item) -> bool {
    matches!(item.kind, ItemKind::Prompt | ItemKind::Rules)
}

fn tokens_of<'a>(items: impl Iterator<Item = &'a Item>) -> u64 {
    items.map(|item| item.message.estimated_tokens()).sum()
}
