use std::sync::Arc;

use agent_core::{Scope, ToolContext, ToolExecutor, ToolUse};
use agent_testkit::FixedPolicy;
use agent_tools::{Executor, FileTools};
use serde_json::json;

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::io::Result<()> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("a.txt"), "colour\r\n")?;

    let policy = Arc::new(FixedPolicy::allow_all().deny("Write"));
    let executor = Executor::builder(policy).tools(FileTools::new().all()).build();
    let calls = vec![
        ToolUse::new("1", "Read", json!({"file_path": "a.txt"})),
        ToolUse::new("2", "Edit", json!({"file_path": "a.txt", "old_string": "colour", "new_string": "color"})),
        ToolUse::new("3", "Write", json!({"file_path": "b.txt", "content": "no"})),
    ];
    let outcomes = executor.run_all(calls, ToolContext::new(Scope::new(folder.path()), Arc::default())).await;

    assert_eq!(outcomes[0].output.to_text(), "1\tcolour");
    assert_eq!(std::fs::read(folder.path().join("a.txt"))?, b"color\r\n");
    assert!(outcomes[2].denial.is_some());
    Ok(())
}
