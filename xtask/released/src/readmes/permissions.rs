use agent_core::{Access, Behavior, Decision, PermissionPolicy, ToolUse};
use agent_permissions::Policy;

fn main() -> Result<(), agent_permissions::RuleError> {
    let root = std::env::temp_dir();
    let policy = Policy::builder(&root)
        .rules(Behavior::Allow, ["Bash(cargo test *)", "Edit(src/**)"], "--allowedTools")
        .rules(Behavior::Deny, ["Read(.env)"], "--disallowedTools")
        .build()?;
    let judge = |command: &str| {
        let call = ToolUse::new("toolu_1", "Bash", serde_json::json!({ "command": command }));
        policy.judge(&call, &Access::Command(command.to_owned()), &root)
    };

    assert_eq!(judge("cargo test --quiet 2>&1 | tail -5"), Decision::Allow);
    assert!(matches!(judge("cat .env"), Decision::Deny(_)));
    let Decision::Ask(question) = judge("cargo test && cargo publish") else { panic!("it needs a rule") };
    assert_eq!(question.allow_rules, ["Bash(cargo publish)"]);
    Ok(())
}
