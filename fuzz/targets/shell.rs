//! The shell analysis never panics, and no text gets a command past the rules. Nothing is run.

#![no_main]

use std::{path::PathBuf, sync::LazyLock};

use agent_core::{Behavior, CommandAnalysis, Decision, PermissionMode};
use agent_fuzz::{judge, write};
use agent_permissions::{Policy, PolicyBuilder, ShellAnalysis};

static ROOT: LazyLock<PathBuf> = LazyLock::new(|| write("project/a.txt", "").with_file_name(""));

fn policy(behavior: Behavior, rules: &[&str]) -> PolicyBuilder {
    Policy::builder(&*ROOT).rules(behavior, rules.iter().copied(), "a rule")
}

libfuzzer_sys::fuzz_target!(|command: &str| {
    let decide = |policy: PolicyBuilder, command: &str| judge(&policy.build().unwrap(), command, &ROOT);

    if let Decision::Ask(question) = decide(policy(Behavior::Allow, &[]), command)
        && !question.binding
    {
        let rules: Vec<_> = question.allow_rules.iter().map(String::as_str).collect();
        assert_eq!(decide(policy(Behavior::Allow, &rules), command), Decision::Allow, "with {rules:?}");
    }

    // Bash runs the first line before it reads the rest.
    let after_bad = format!("bad\n{command}");
    assert!(!ShellAnalysis::new().is_read_only(&after_bad));
    assert_ne!(decide(policy(Behavior::Allow, &["Bash(ok *)"]), &after_bad), Decision::Allow);
    let denying = policy(Behavior::Deny, &["Bash(bad *)", "Read(.env)"]).mode(PermissionMode::BypassPermissions);
    assert!(matches!(decide(denying, &after_bad), Decision::Deny(_)));
});
