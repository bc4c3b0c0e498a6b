//! A skill's front matter and template: arguments never become a command, and an untrusted skill grants nothing.

#![no_main]

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use agent_context::{Layout, Library, Skills};
use agent_core::{permission::PermissionUpdate, *};
use agent_fuzz::{block_on, scratch, two_texts, write};
use agent_process::Launcher;

/// Refuses every command, so that nothing runs.
#[derive(Default)]
struct Refusing {
    was_asked: AtomicBool,
}

impl PermissionPolicy for Refusing {
    fn judge(&self, _: &ToolUse, access: &Access, _: &Path) -> Decision {
        if !matches!(access, Access::Command(_)) {
            return Decision::Allow;
        }
        self.was_asked.store(true, Ordering::Relaxed);
        Decision::Deny(Question::new("Nothing runs."))
    }

    fn update(&self, _: &PermissionUpdate) -> Result<(), PartError> {
        Ok(())
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (skill, arguments) = two_texts(input);
    write("project/.claude/commands/c.md", &skill);
    write("project/.claude/agents/a.md", &skill);
    let root = scratch("project");
    for trusted in [true, false] {
        block_on(async {
            let Ok(library) = Library::discover(&Layout::new(&root).trusted(trusted)).await else { return };
            let (policy, launcher) = (Arc::new(Refusing::default()), Launcher::new([("PATH", "")]));
            let skills = Skills::new(library, policy.clone(), launcher);
            let expansion = skills.expand(&format!("/c {arguments}"), &Scope::new(&root)).await;
            assert!(!policy.was_asked.load(Ordering::Relaxed) || (trusted && skill.contains("!`")));
            if let Ok(Some(expansion)) = expansion {
                assert!(trusted || expansion.overrides.allowed_tools.is_empty());
            }
        });
    }
});
