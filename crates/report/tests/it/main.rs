//! Reports on sessions that are made up record by record.

mod batches;
mod figures;
mod inert;

use agent_core::{
    Block, CostReport, End, Entry, Id, Money, Record, Reply, Tokens, ToolResult, ToolUse, TurnEnd, TurnResult,
    UserEntry, cost::ModelTotals,
};
use agent_report::Report;
use serde_json::json;

fn report(entries: impl IntoIterator<Item = Entry>) -> Report {
    let mut report = Report::default();
    entries.into_iter().for_each(|entry| report.add(&Record::now(entry)));
    report
}

fn prompt(text: &str) -> Entry {
    Entry::User(UserEntry::prompt(vec![Block::text(text)]))
}

/// A reply with one call, and its result.
fn turn(id: &str, text: &str, context: u64, failed: bool) -> [Entry; 2] {
    let call = Block::ToolUse(ToolUse::new(id, "Bash", json!({"command": text})));
    let mut reply = Reply::new("model", vec![Block::text(text), call]);
    reply.usage = Tokens::new(context, 0).into();
    [Entry::Reply(reply), Entry::User(UserEntry::result(ToolResult::new(id, vec![Block::text(text)], failed)))]
}

fn total(dollars: Option<f64>) -> Entry {
    let (mut report, mut totals) = (CostReport::default(), ModelTotals::default());
    totals.cost = dollars.and_then(Money::from_dollars);
    report.models.insert("model".to_owned(), totals);
    Entry::Cost(report)
}

fn end(end: End, change: impl FnOnce(&mut TurnEnd)) -> Entry {
    let mut end = TurnEnd::of(&TurnResult::new(Id::random(), end));
    change(&mut end);
    Entry::TurnEnd(Box::new(end))
}
