//! Cost tracking and compaction for a conversation that another program keeps, in the shape of the Messages API.
//! It needs `agent-core`, `agent-compaction` and `agent-cost-tracker`, and no network, model or async runtime.

#![allow(clippy::print_stdout)]

use std::error::Error;

use agent_compaction::Planner;
use agent_core::{Catalog, CostMeter, Item, Message, Money, Tokens};
use agent_cost_tracker::{Ledger, charges};
use serde_json::{Value, json};

const MODEL: &str = "claude-opus-5-6";

/// What the other program has: its messages, and the `usage` of each reply.
fn conversation() -> (Value, Vec<Value>) {
    let mut messages = vec![json!({"role": "user", "content": "Find out why the import is slow."})];
    let mut usages = Vec::new();
    for step in 0..40 {
        let id = format!("call_{step}");
        let call = json!({"type": "tool_use", "id": id, "name": "run_query", "input": {"page": step}});
        let result = json!({"type": "tool_result", "tool_use_id": id, "content": "a row of the table\n".repeat(200)});
        messages
            .extend([json!({"role": "assistant", "content": [call]}), json!({"role": "user", "content": [result]})]);
        usages.push(json!({"input_tokens": 1_000, "cache_read_input_tokens": step * 1_000, "output_tokens": 50}));
    }
    (messages.into(), usages)
}

fn main() -> Result<(), Box<dyn Error>> {
    let (messages, usages) = conversation();

    let (catalog, ledger) = (Catalog::default(), Ledger::default());
    for charge in usages.iter().flat_map(|usage| charges(&catalog, MODEL, &Tokens::from_api(usage).into())) {
        ledger.record(&charge, &catalog.facts(&charge.model));
    }
    let cost = ledger.report().total().ok_or("the model has no price")?;

    let items: Vec<Item> = serde_json::from_value::<Vec<Message>>(messages)?.into_iter().map(Item::from).collect();
    let plan = Planner::new(&items, 30_000).plan()?;
    let next_messages = serde_json::to_value(&plan.messages)?;
    println!("It has cost {cost}, and is compacted from {} to {} tokens.", plan.tokens_before, plan.tokens);

    assert!(cost > Money::ZERO);
    assert!(plan.tokens_before > 30_000 && plan.tokens <= 15_000);
    assert_eq!(next_messages[0]["content"][0]["text"], "Find out why the import is slow.");
    Ok(())
}

#[test]
fn runs() -> Result<(), Box<dyn Error>> {
    main()
}
