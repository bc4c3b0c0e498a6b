//! Judges one call.

mod command;
mod files;
mod findings;
mod folders;
mod guards;
mod paths;
mod suggestion;

use std::path::Path;

use agent_core::{Access, Behavior, Decision, PermissionMode, ToolUse};

use self::{command::CommandJudge, findings::Findings};
use crate::{place::Place, rule::Rule, state::View};

pub(crate) fn call(view: &View, call: &ToolUse, access: &Access, cwd: &Path) -> Decision {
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
    if let Some(rule) = view.refusing_rules().find(|rule| matches(rule)) {
        findings.rule(rule, &format!("This call of {tool}"), None);
    }
    let allows = |rule: &Rule| matches(rule) && view.setup.mcp_prefixes.is_same_server(&rule.tool, tool);
    let is_allowed = view.mode() == PermissionMode::BypassPermissions || view.rules(Behavior::Allow).any(allows);
    match access {
        Access::Read(path) => {
            let place = Place::new(&cwd.join(path));
            view.guard_read(&place, &mut findings);
            view.bound_read(&place, &mut findings);
            if !is_allowed {
                view.require_read(&place, &mut findings);
            }
        }
        Access::Write(path) => {
            let place = Place::new(&cwd.join(path));
            view.guard_write(&place, &mut findings);
            view.bound_write(&place, &mut findings);
            if !is_allowed {
                view.require_write(&place, &mut findings);
            }
        }
        Access::Command(command) => CommandJudge::new(view, tool, cwd, &mut findings).judge(command, is_allowed),
        Access::Named(_) | Access::Conversation => {}
        _ if is_allowed => {}
        Access::Fetch(host) => {
            findings.need(
                format!("No rule allows fetching from {host}."),
                Some(format!("WebFetch(domain:{host})")),
                None,
            );
        }
        _ => findings.need(format!("No rule allows the tool {tool}."), Some(tool.to_owned()), None),
    }
    findings.decide(tool, view.never_asks())
}

/// Whether a deny or ask rule matches a part of the command, or might for all that can be seen.
pub(crate) fn may_match_a_rule(view: &View, call: &ToolUse, command: &str, cwd: &Path) -> bool {
    let mut findings = Findings::default();
    CommandJudge::new(view, &call.name, cwd, &mut findings).judge(command, true);
    findings.may_match_rule
}
