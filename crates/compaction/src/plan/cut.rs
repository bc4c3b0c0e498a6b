//! Where history may be cut.

use agent_core::{Block, Item, ItemKind, Role};

/// How many of the newest tool results stay whole, as far as they fit.
pub(super) const NEWEST_RESULTS: usize = 10;
const NEWEST_REPLIES: usize = 2;

/// The latest cut that keeps the newest results and replies.
pub(crate) fn preferred_cut(items: &[Item]) -> usize {
    let newest_first = || items.iter().enumerate().rev();
    let calls = newest_first().flat_map(|(at, item)| item.message.tool_uses().map(move |_| at));
    let replies = newest_first().filter(|(_, item)| is_assistant(item)).map(|(at, _)| at);
    match calls.take(NEWEST_RESULTS).chain(replies.take(NEWEST_REPLIES)).min() {
        Some(oldest) => (0..=oldest).rev().find(|&at| starts_round(items, at)).unwrap_or(0),
        None => items.iter().rposition(|item| item.kind == ItemKind::Digest).map_or(0, |digest| digest + 1),
    }
}

/// The cuts to try in turn: the preferred one, then each keeping half as many rounds, down to one.
pub(super) fn candidates(items: &[Item]) -> Vec<usize> {
    let first = preferred_cut(items);
    let starts: Vec<_> = (first..items.len()).filter(|&at| at == first || starts_round(items, at)).collect();
    let rounds = std::iter::successors(Some(starts.len()), |rounds| Some(rounds / 2));
    rounds.take_while(|&rounds| rounds > 0).map(|rounds| starts[starts.len() - rounds]).collect()
}

pub(super) fn is_assistant(item: &Item) -> bool {
    item.message.role() == Role::Assistant
}

/// A reply starts a round unless it goes on from a paused one, or holds the result of an earlier server-side call.
fn starts_round(items: &[Item], at: usize) -> bool {
    let server_blocks = || {
        items[at].message.content().iter().filter_map(|block| match block {
            Block::Other(value) => Some(value),
            _ => None,
        })
    };
    let mut answered = server_blocks().filter_map(|block| block.get("tool_use_id"));
    is_assistant(&items[at])
        && !items[..at].last().is_some_and(is_assistant)
        && answered.all(|id| server_blocks().any(|block| block.get("id") == Some(id)))
}
