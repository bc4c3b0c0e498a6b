//! The newest turns, which stay as messages and are shortened no further than needed.

use std::{collections::HashSet, ops::Range};

use agent_core::{
    Block, Item, ItemKind, ToolResult, ToolUse,
    message::estimate_bytes,
    text::{Limit, excerpt},
    tool::names,
};
use serde_json::Value;

use super::{
    archive::{Archive, to_text},
    cut::{NEWEST_RESULTS, is_assistant},
    is_pinned,
};
use crate::text::FRAMING_TOKENS;

/// A text or an argument longer than this is cut to half of it.
const LONG_BYTES: usize = 1_200;

pub(super) struct Tail<'a> {
    items: &'a [Item],
    /// The content of each item, once it differs.
    changed: Vec<Option<Vec<Block>>>,
    tokens: u64,
}

/// What compaction does to one block of the tail.
enum BlockEdit {
    Keep,
    Remove,
    Replace(Box<Block>),
}

impl BlockEdit {
    fn replace(block: Block) -> Self {
        Self::Replace(Box::new(block))
    }
}

impl<'a> Tail<'a> {
    /// Shortens the items toward `room` tokens, by the least harmful means first, and returns each with its new
    /// content. What the model has not yet seen is cut only as the `last_resort`.
    pub(super) fn fitted(
        items: &'a [Item],
        room: u64,
        last_resort: bool,
        archive: &mut Archive<'_>,
    ) -> impl Iterator<Item = (&'a Item, Option<Vec<Block>>)> + use<'a> {
        let tokens = items.iter().flat_map(|item| sendable(item.message.content())).map(Block::estimated_tokens).sum();
        let mut tail = Self { items, changed: vec![None; items.len()], tokens };
        let unseen_from = items.iter().rposition(is_assistant).map_or(0, |last| last + 1);
        let seen = 0..unseen_from;

        let mut calls: Vec<_> = items.iter().flat_map(|item| item.message.tool_uses()).collect();
        calls.reverse();
        let old: HashSet<_> = calls.iter().skip(NEWEST_RESULTS).map(|call| call.id.as_str()).collect();
        tail.edit_blocks(seen.clone(), 0, |_, block| match block {
            Block::ToolResult(result) if old.contains(result.tool_use_id.as_str()) => stub(result, archive),
            Block::ToolUse(call) if old.contains(call.id.as_str()) => shortened_call(call, archive),
            _ => BlockEdit::Keep,
        });

        let superseded = superseded_reads(&calls);
        tail.edit_blocks(seen.clone(), room, |at, block| match block {
            Block::ToolResult(result) if superseded.contains(result.tool_use_id.as_str()) => stub(result, archive),
            Block::ToolResult(_) => BlockEdit::Keep,
            // A note is kept if it is all that separates two replies.
            _ if items[at].kind == ItemKind::Note && !items[..at].last().is_none_or(is_assistant) => {
                archive.add("Note", &to_text(std::slice::from_ref(block)));
                BlockEdit::Remove
            }
            _ => BlockEdit::Keep,
        });

        tail.edit_blocks(seen.clone(), room, |at, block| match block {
            Block::ToolUse(call) => shortened_call(call, archive),
            Block::Text(words) if !is_pinned(&items[at]) && words.text.len() > LONG_BYTES => {
                BlockEdit::replace(Block::text(cut(&words.text, LONG_BYTES / 2, "Text", archive)))
            }
            _ => BlockEdit::Keep,
        });

        tail.edit_blocks(seen, room, |_, block| match block {
            Block::ToolResult(result) => stub(result, archive),
            _ => BlockEdit::Keep,
        });

        if last_resort && tail.tokens > room {
            tail.cut_to_equal_size(unseen_from, room, archive);
        }
        items.iter().zip(tail.changed)
    }

    /// Applies `edit` to each block of these items, oldest first, until the tail fits `room`.
    fn edit_blocks(&mut self, range: Range<usize>, room: u64, mut edit: impl FnMut(usize, &Block) -> BlockEdit) {
        for at in range {
            let content = self.changed[at].as_deref().unwrap_or(self.items[at].message.content());
            let mut edits = Vec::new();
            for block in sendable(content) {
                let edit = if self.tokens > room { edit(at, block) } else { BlockEdit::Keep };
                match &edit {
                    BlockEdit::Keep => {}
                    BlockEdit::Remove => self.tokens -= block.estimated_tokens(),
                    BlockEdit::Replace(new) => {
                        self.tokens = self.tokens - block.estimated_tokens() + new.estimated_tokens()
                    }
                }
                edits.push(edit);
            }
            if edits.iter().any(|edit| !matches!(edit, BlockEdit::Keep)) {
                let blocks = sendable(content).zip(edits).filter_map(|(block, edit)| match edit {
                    BlockEdit::Keep => Some(block.clone()),
                    BlockEdit::Remove => None,
                    BlockEdit::Replace(new) => Some(*new),
                });
                self.changed[at] = Some(blocks.collect());
            }
        }
    }

    /// Cuts the largest of the results and notes from `first` on to one size, the greatest at which all fit.
    fn cut_to_equal_size(&mut self, first: usize, room: u64, archive: &mut Archive<'_>) {
        let items = self.items;
        let may_cut = |at: usize, block: &Block| !is_pinned(&items[at]) || matches!(block, Block::ToolResult(_));
        let blocks = (first..items.len()).flat_map(|at| items[at].message.content().iter().map(move |b| (at, b)));
        let sizes: Vec<_> = blocks.filter(|(at, b)| may_cut(*at, b)).map(|(_, b)| b.estimated_tokens()).collect();
        let others = self.tokens.saturating_sub(sizes.iter().sum());
        let share = fair_share(sizes, room.saturating_sub(others)).max(archive.pointer_tokens());
        let bytes = estimate_bytes(share - FRAMING_TOKENS);
        self.edit_blocks(first..items.len(), 0, |at, block| match block {
            _ if !may_cut(at, block) || block.estimated_tokens() <= share => BlockEdit::Keep,
            Block::ToolResult(result) => replaced(result, cut(&to_text(&result.content), bytes, "Result", archive)),
            _ => BlockEdit::replace(Block::text(cut(&to_text(std::slice::from_ref(block)), bytes, "Note", archive))),
        });
    }
}

fn sendable(content: &[Block]) -> impl Iterator<Item = &Block> {
    content.iter().filter(|block| !block.is_thinking())
}

/// The size to which the largest must be cut, so that the small stay whole and all fit.
fn fair_share(mut sizes: Vec<u64>, mut room: u64) -> u64 {
    sizes.sort_unstable();
    for (at, size) in sizes.iter().enumerate() {
        let share = room / (sizes.len() - at) as u64;
        if *size > share {
            return share;
        }
        room -= size;
    }
    u64::MAX
}

/// The ids of the reads that were made again later, given the calls newest first.
fn superseded_reads<'a>(calls: &[&'a ToolUse]) -> HashSet<&'a str> {
    let mut later = HashSet::new();
    let reads = calls.iter().filter(|call| call.name == names::READ);
    reads.filter(|call| !later.insert(call.input.to_string())).map(|call| call.id.as_str()).collect()
}

fn stub(result: &ToolResult, archive: &mut Archive<'_>) -> BlockEdit {
    if result.content.iter().map(Block::estimated_tokens).sum::<u64>() <= archive.pointer_tokens() {
        return BlockEdit::Keep;
    }
    let location_note = archive.location_note("Result", &to_text(&result.content));
    replaced(result, format!("[This result was removed to save room. {location_note}]"))
}

fn replaced(result: &ToolResult, text: String) -> BlockEdit {
    let result = ToolResult::new(&result.tool_use_id, vec![Block::text(text)], result.is_error);
    BlockEdit::replace(Block::ToolResult(result))
}

fn shortened_call(call: &ToolUse, archive: &mut Archive<'_>) -> BlockEdit {
    let mut shorter = call.clone();
    for value in shorter.input.as_object_mut().into_iter().flat_map(|arguments| arguments.values_mut()) {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        if text.len() > LONG_BYTES {
            // The note says so outright, or the model may take the gap for a fault in its call, or copy it into its
            // next.
            let location_note = archive.location_note("Argument", &text);
            let location_note = format!("The call had them all; only this record is cut. {location_note}");
            *value = Value::String(excerpt(&text, Limit::bytes(LONG_BYTES / 2), &location_note));
        }
    }
    if shorter == *call { BlockEdit::Keep } else { BlockEdit::replace(Block::ToolUse(shorter)) }
}

fn cut(text: &str, max_bytes: usize, title: &str, archive: &mut Archive<'_>) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    excerpt(text, Limit::bytes(max_bytes), &archive.location_note(title, text))
}
