use agent_core::{Access, PermissionMode::*, PermissionPolicy};
use agent_permissions::PolicyBuilder;

use crate::world::{Outcome::*, World, judge, question};

/// Writes in the project, and reads anywhere but in the home folder.
fn bounded(world: &World, builder: PolicyBuilder) -> PolicyBuilder {
    let (root, home) = (world.root.clone(), world.top.join("home"));
    builder.may_read(move |path| !path.starts_with(&home)).may_write(move |path| path.starts_with(&root))
}

#[test]
fn inside_the_bounds_only_refusals_count() {
    let world = World::new();
    let policy =
        bounded(&world, world.with(Default, &[], &["Bash(curl *)", "Read(.env)"])).commands_are_contained(true);
    world.commands(&policy, Allow, &["make > m", "case $X in a) b;; esac"]);
    world.reads(&policy, Allow, &["out/secret"]);
    world.writes(&policy, Allow, &["src/new"]);
    world.commands(&policy, Deny, &["curl a", "cat .env"]);
    world.commands(&policy, Guard, &["echo > .git/config", "rm -rf ."]);
    world.writes(&policy, Guard, &[".claude/settings.json"]);
    world.writes(&policy.mode(Plan), Deny, &["src/new"]);
}

#[test]
fn outside_the_bounds_every_mode_denies() {
    let world = World::new();
    for mode in [Default, AcceptEdits, BypassPermissions] {
        let builder = bounded(&world, world.with(mode, &["Read", "Write", "Bash"], &[]));
        world.reads(&builder, Deny, &["../home/notes", "out/../home/notes"]);
        world.writes(&builder, Deny, &["../m", "out/new", "src/dangling"]);
        world.commands(&builder, Deny, &["cat ~/notes", "echo > out/new"]);
        let policy = builder.build().unwrap();
        let denial = question(judge(&policy, "Write", &Access::Write(world.top.join("m")), &world.root));
        assert!(denial.reason.contains("sandbox") && denial.allow_rules.is_empty(), "{denial:?}");
        assert!(!policy.read_filter().unwrap()(&world.top.join("home/notes")));
    }
}

#[test]
fn commands_need_a_rule_unless_they_are_contained() {
    let world = World::new();
    world.commands(&bounded(&world, world.builder()), Ask, &["make"]);
}

#[test]
fn a_granted_folder_stays_readable_but_not_writable() {
    let world = World::new();
    let policy = bounded(&world, world.builder()).readable_folder("../home/saved").writable_folder("../home/memory");
    world.reads(&policy, Allow, &["../home/saved/a", "../home/memory/a"]);
    world.writes(&policy, Deny, &["../home/memory/a"]);
}
