use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use agent_core::{Access, Behavior, Decision, PermissionMode, PermissionPolicy, Question, ToolUse};
use agent_permissions::{Policy, PolicyBuilder};
use serde_json::json;
use tempfile::TempDir;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Outcome {
    Allow,
    /// It lacks an allow rule.
    Ask,
    /// It is asked about whatever the allow rules say.
    Guard,
    Deny,
}

/// A project, a home folder and a folder outside both.
pub(crate) struct World {
    _folder: TempDir,
    pub(crate) top: PathBuf,
    pub(crate) root: PathBuf,
}

impl World {
    pub(crate) fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let top = folder.path().canonicalize().unwrap();
        let files = "repo/a.txt repo/.env repo/src/lib.rs repo/d/src/x.rs repo/.git/HEAD home/notes outside/secret";
        for file in files.split(' ').map(|file| top.join(file)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "text\n").unwrap();
        }
        let root = top.join("repo");
        symlink("../outside", root.join("out")).unwrap();
        symlink("../../outside/new", root.join("src/dangling")).unwrap();
        symlink("../.env", root.join("d/alias")).unwrap();
        Self { _folder: folder, top, root }
    }

    pub(crate) fn builder(&self) -> PolicyBuilder {
        Policy::builder(&self.root).home(self.top.join("home"))
    }

    pub(crate) fn with(&self, mode: PermissionMode, allow: &[&str], deny: &[&str]) -> PolicyBuilder {
        let builder = self.builder().mode(mode).rules(Behavior::Allow, allow.iter().copied(), "a test");
        builder.rules(Behavior::Deny, deny.iter().copied(), "a test")
    }

    pub(crate) fn allowing(&self, allow: &[&str]) -> PolicyBuilder {
        self.with(PermissionMode::Default, allow, &[])
    }

    pub(crate) fn commands(&self, builder: &PolicyBuilder, expected: Outcome, commands: &[&str]) {
        self.check(builder, expected, commands.iter().map(|command| ("Bash", Access::Command((*command).to_owned()))));
    }

    pub(crate) fn reads(&self, builder: &PolicyBuilder, expected: Outcome, paths: &[&str]) {
        self.check(builder, expected, paths.iter().map(|path| ("Read", Access::Read(self.root.join(path)))));
    }

    pub(crate) fn writes(&self, builder: &PolicyBuilder, expected: Outcome, paths: &[&str]) {
        self.check(builder, expected, paths.iter().map(|path| ("Write", Access::Write(self.root.join(path)))));
    }

    /// Checks each outcome and, where a rule is lacking, that the rules named in the answer do allow the call.
    pub(crate) fn check<'a>(
        &self,
        builder: &PolicyBuilder,
        expected: Outcome,
        calls: impl IntoIterator<Item = (&'a str, Access)>,
    ) {
        let policy = builder.clone().build().unwrap();
        let mut failures = Vec::new();
        for (tool, access) in calls {
            let decision = judge(&policy, tool, &access, &self.root);
            if outcome(&decision) != expected {
                failures.push(format!("{access:?} is not {expected:?} but {decision:?}"));
            } else if let (Outcome::Ask, Decision::Ask(question)) = (expected, &decision) {
                let wider = builder.clone().rules(Behavior::Allow, &question.allow_rules, "a suggestion").build();
                let after = judge(&wider.unwrap(), tool, &access, &self.root);
                if after != Decision::Allow {
                    failures.push(format!("{access:?} with {:?} is still {after:?}", question.allow_rules));
                }
            }
        }
        assert!(failures.is_empty(), "{}", failures.join("\n"));
    }

    pub(crate) fn run(&self, policy: &Policy, command: &str) -> Decision {
        judge(policy, "Bash", &Access::Command(command.to_owned()), &self.root)
    }
}

pub(crate) fn call(tool: &str) -> ToolUse {
    ToolUse::new("toolu_1", tool, json!({}))
}

pub(crate) fn judge(policy: &Policy, tool: &str, access: &Access, cwd: &Path) -> Decision {
    policy.judge(&call(tool), access, cwd)
}

pub(crate) fn outcome(decision: &Decision) -> Outcome {
    match decision {
        Decision::Allow => Outcome::Allow,
        Decision::Ask(question) if question.binding => Outcome::Guard,
        Decision::Ask(_) => Outcome::Ask,
        Decision::Deny(_) => Outcome::Deny,
    }
}

pub(crate) fn question(decision: Decision) -> Question {
    match decision {
        Decision::Ask(question) | Decision::Deny(question) => question,
        Decision::Allow => panic!("the call was allowed"),
    }
}
