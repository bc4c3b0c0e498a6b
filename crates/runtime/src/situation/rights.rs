//! What the model may do. The policy is asked where it can be, so that the text cannot disagree with it.

use std::path::Path;

use agent_core::{
    Access, Decision, PermissionMode, PermissionPolicy, ToolUse,
    tool::names::{BASH, WRITE},
};
use agent_permissions::Policy;
use serde_json::json;

use super::list;

const MAX_RULE_BYTES: usize = 1_500;
/// A name that no rule mentions, for a file or a program.
const ANY_NAME: &str = "any-name";

pub(super) fn permissions(policy: &Policy, has_approver: bool, root: &Path) -> String {
    let mode = policy.mode();
    if mode == PermissionMode::BypassPermissions {
        return format!("Permission mode {mode}: calls need no approval.");
    }
    let program = ToolUse::new("", BASH, json!({"command": ANY_NAME}));
    let runs_anything = policy.judge(&program, &Access::Command(ANY_NAME.to_owned()), root) == Decision::Allow;
    let edits = if may_write_in(policy, root) { "read and edit" } else { "read" };
    let commands = if runs_anything { "any command" } else { "commands that only read" };
    let mut text = format!("Permission mode {mode}: you may {edits} the project's files and run {commands}.");
    // Plan mode ignores the rules that would let something change.
    let rules: Vec<_> = policy.allow_rules().iter().map(|rule| format!("`{rule}`")).collect();
    if !rules.is_empty() && mode != PermissionMode::Plan {
        text += &format!(" Allow rules: {}.", list(&rules, MAX_RULE_BYTES));
    }
    let is_asked = has_approver && mode != PermissionMode::DontAsk;
    text + if is_asked { " Other edits and commands need approval." } else { " Other edits and commands are denied." }
}

pub(super) fn scratch(policy: &Policy, folder: &Path, is_tmpdir: bool) -> Option<String> {
    let (path, variable) = (folder.display(), if is_tmpdir { " ($TMPDIR)" } else { "" });
    may_write_in(policy, folder)
        .then(|| format!("Scratch folder, yours to write and deleted after the run: {path}{variable}"))
}

fn may_write_in(policy: &Policy, folder: &Path) -> bool {
    let file = folder.join(ANY_NAME);
    let call = ToolUse::new("", WRITE, json!({"file_path": file.to_string_lossy()}));
    policy.judge(&call, &Access::Write(file), folder) == Decision::Allow
}
