use agent_compaction::Planner;
use agent_core::*;

fn main() -> Result<(), ShrinkError> {
    let item = |role, block| Item::from(Message::new(role, vec![block]));
    let mut items = vec![item(Role::User, Block::text("Fix the parser."))];
    for step in 0..50 {
        let call = ToolUse::new(format!("call_{step}"), "Bash", serde_json::json!({"command": "make test"}));
        let result = ToolResult::new(&call.id, vec![Block::text("a line of output\n".repeat(200))], false);
        items.push(item(Role::Assistant, Block::ToolUse(call)));
        items.push(item(Role::User, Block::ToolResult(result)));
    }

    let plan = Planner::new(&items, 40_000).archive_path("removed.txt".as_ref()).plan()?;
    assert!(plan.tokens <= 20_000);
    assert_eq!(plan.messages[0].text(), "Fix the parser.");
    // The new history points into this text, so write it to `removed.txt`.
    assert!(plan.archive.contains("a line of output"));
    Ok(())
}
