//! Judges one call.

mod command;
mod files;
mod findings;
mod folders;
mod guards;
mod loops;
mod paths;
mod reach;
mod suggestion;

use std::path::Path;

use agent_core::{
    Access, Behavior, Decision, PermissionMode, ToolUse,
    tool::names::{BASH, WEB_FETCH},
};

use self::{command::CommandJudge, findings::Findings};
use crate::{resolved_path::ResolvedPath, rule::Rule, state::PolicySnapshot};

pub(crate) fn call(policy: &PolicySnapshot, call: &ToolUse, access: &Access, cwd: &Path) -> Decision {
    let mut findings = Findings::default();
    let tool = call.name.as_str();
    let matches = |rule: &Rule| {
        rule.covers_call(call)
            || match access {
                Access::Fetch(host) => rule.covers_host(host),
                Access::Named(name) => rule.covers_name(tool, name),
                _ => false,
            }
    };
    if let Some(rule) = policy.deny_and_ask_rules().find(|rule| matches(rule)) {
        findings.matched_rule(rule, &format!("This call of {tool}"), None);
    }
    let allows = |rule: &Rule| matches(rule) && policy.config.mcp_prefixes.is_same_server(&rule.tool, tool);
    let is_allowed = policy.mode() == PermissionMode::BypassPermissions || policy.rules(Behavior::Allow).any(allows);
    match access {
        Access::Read(path) => {
            let file = ResolvedPath::new(&cwd.join(path));
            policy.guard_read(&file, &mut findings);
            policy.check_sandbox_read(&file, &mut findings);
            if !is_allowed {
                policy.require_read(&file, &mut findings);
            }
        }
        Access::Write(path) => {
            let file = ResolvedPath::new(&cwd.join(path));
            policy.guard_write(&file, &mut findings);
            policy.check_sandbox_write(&file, &mut findings);
            if !is_allowed {
                policy.require_write(&file, &mut findings);
            }
        }
        Access::Command(command) => CommandJudge::new(policy, tool, cwd, &mut findings).judge(command, is_allowed),
        Access::Named(_) | Access::Conversation => {}
        _ if is_allowed => {}
        Access::Fetch(host) => {
            let rule = format!("{WEB_FETCH}(domain:{host})");
            findings.need_rule(format!("No rule allows fetching from {host}."), Some(rule), None);
        }
        _ => findings.need_rule(format!("No rule allows the tool {tool}."), Some(tool.to_owned()), None),
    }
    findings.decide(tool, policy.never_asks())
}

/// Whether a deny or ask rule matches a part of the command, or could match a part that cannot be analysed.
pub(crate) fn may_match_a_rule(policy: &PolicySnapshot, call: &ToolUse, command: &str, cwd: &Path) -> bool {
    let mut findings = Findings::default();
    CommandJudge::new(policy, &call.name, cwd, &mut findings).judge(command, true);
    findings.may_match_rule
}

/// Whether the command is allowed, with no help from a rule for commands, from `bypassPermissions` or from a sandbox.
pub(crate) fn runs_without_rule(policy: &PolicySnapshot, command: &str, cwd: &Path) -> bool {
    let is_allowed = policy.mode() == PermissionMode::BypassPermissions
        || policy.rules(Behavior::Allow).any(|rule| rule.covers_tool(BASH));
    let mut findings = Findings::default();
    CommandJudge::new(policy, BASH, cwd, &mut findings).judge(command, is_allowed);
    !findings.used_rule && findings.count == 0
}
