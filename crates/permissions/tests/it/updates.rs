use agent_core::{Behavior, PermissionMode::*, PermissionPolicy, permission::PermissionUpdate::*};

use crate::world::{Outcome::*, World, outcome};

fn list(rule: &str) -> Vec<String> {
    vec![rule.to_owned()]
}

#[test]
fn updates_change_only_what_updates_added() {
    let world = World::new();
    let policy = world.with(Default, &[], &["Bash(c)"]).build().unwrap();
    let after = |update| {
        policy.update(&update).unwrap();
        ["a", "b", "c", "cat out/secret"].map(|command| outcome(&world.run(&policy, command)))
    };
    assert_eq!(after(AddRules(Behavior::Allow, list("Bash(a)"))), [Allow, Ask, Deny, Ask]);
    assert_eq!(after(ReplaceRules(Behavior::Allow, list("Bash(b)"))), [Ask, Allow, Deny, Ask]);
    assert_eq!(after(RemoveRules(Behavior::Deny, list("Bash(c)"))), [Ask, Allow, Deny, Ask]);
    assert_eq!(after(TurnRules(Behavior::Allow, list("Bash"))), [Allow, Allow, Deny, Allow]);
    assert_eq!(after(EndTurn), [Ask, Allow, Deny, Ask]);
    assert_eq!(after(AddDirectories(vec!["../outside".into()])), [Ask, Allow, Deny, Allow]);
    assert_eq!(after(RemoveDirectories(vec![world.top.join("outside")])), [Ask, Allow, Deny, Ask]);
    assert_eq!(after(RemoveRules(Behavior::Allow, list("Bash(b)"))), [Ask, Ask, Deny, Ask]);

    assert!(policy.update(&AddRules(Behavior::Allow, vec!["Bash(a)".into(), "Bash(".into()])).is_err());
    assert_eq!(outcome(&world.run(&policy, "a")), Ask);
}

#[test]
fn bypass_is_locked_out_unless_the_builder_allowed_it() {
    let world = World::new();
    let locked = world.builder().build().unwrap();
    assert!(locked.update(&SetMode(BypassPermissions)).is_err());
    assert_eq!(locked.mode(), Default);
    let open = world.builder().allow_bypass(true).build().unwrap();
    open.update(&SetMode(BypassPermissions)).unwrap();
    assert_eq!(open.mode(), BypassPermissions);
}

#[test]
fn a_subagent_follows_its_parent_and_can_only_narrow_it() {
    let world = World::new();
    let parent = world.builder().build().unwrap();
    let child = parent.narrowed(list("Bash(b)"), Some(BypassPermissions), "an agent").unwrap();
    let outcomes = |command| [&parent, &child].map(|policy| outcome(&world.run(policy, command)));
    assert_eq!(child.mode(), Default);

    child.update(&TurnRules(Behavior::Allow, list("Bash"))).unwrap();
    assert!(child.update(&AddRules(Behavior::Allow, list("Bash"))).is_err());
    assert!(child.update(&AddDirectories(vec!["/".into()])).is_err());
    assert_eq!(outcomes("a"), [Ask, Ask]);

    parent.update(&TurnRules(Behavior::Allow, list("Bash"))).unwrap();
    child.update(&TurnRules(Behavior::Deny, list("Bash(a)"))).unwrap();
    assert_eq!([outcomes("a"), outcomes("b")], [[Allow, Deny], [Allow, Deny]]);
    child.update(&EndTurn).unwrap();
    assert_eq!(outcomes("a"), [Allow, Allow]);

    parent.update(&SetMode(DontAsk)).unwrap();
    child.update(&SetMode(Plan)).unwrap();
    assert_eq!([outcomes("touch m"), outcomes("a")], [[Allow, Deny], [Allow, Deny]]);
}
