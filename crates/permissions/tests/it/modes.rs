use agent_core::{Decision, PermissionMode::*};

use crate::world::{Outcome::*, World};

#[test]
#[rustfmt::skip]
fn accept_edits_covers_file_commands_in_the_working_folders() {
    let world = World::new();
    let policy = world.with(AcceptEdits, &[], &[]);
    world.writes(&policy, Allow, &["a.txt", "new/b"]);
    world.writes(&policy, Ask, &["out/new", "src/dangling"]);
    world.commands(&policy, Allow, &[
        "mkdir -p e/{f,g} && touch e/f/a", "rm -rf d/src *.txt", "rmdir e", "mv a.txt src/", "cp -r src e", "echo a > m",
        "sed -i 's/a[[:digit:]]/w e/g; 3d' a.txt", "sed -i.bak -e 's|a|b|' -e '/x/d' a.txt", "sed -n 1,5p a.txt",
    ]);
    world.commands(&policy, Ask, &[
        "touch ../m", "rm out/secret", "mv a.txt out", "cp out/secret .", "cp -t out a.txt", "cp -s a.txt b", "rm $X", "make",
        "sed -i s/a/b/ out/secret", "sed 's/a/b/w ../m' a.txt", "sed 1etouch a.txt", "sed s/a/b/e a.txt", "sed -f a.txt",
        "sed 'r ../outside/secret' a.txt", "sed -i'../*' p a.txt", "echo > ../m", "ln -s a.txt b", "cp d/src/dangling src",
    ]);
}

#[test]
fn plan_mode_edits_nothing_whatever_is_allowed() {
    let world = World::new();
    let policy = world.with(Plan, &["Write", "Edit", "Bash", "Bash(touch *)", "Bash(make test)"], &[]);
    world.writes(&policy, Deny, &["a.txt"]);
    world.commands(&policy, Deny, &["touch m", "echo > m", "sed -i p a.txt"]);
    world.commands(&policy, Ask, &["make"]);
    world.commands(&policy, Allow, &["git diff", "make test"]);
    world.reads(&policy, Allow, &["a.txt"]);
}

#[test]
fn dont_ask_denies_and_still_names_the_rule() {
    let world = World::new();
    let policy = world.with(DontAsk, &[], &[]).build().unwrap();
    let Decision::Deny(question) = world.run(&policy, "make") else { panic!("it must be denied") };
    assert_eq!((question.allow_rules, question.binding), (vec!["Bash(make)".to_owned()], false));
    assert_eq!(world.run(&policy, "ls"), Decision::Allow);
}

#[test]
fn bypass_and_a_rule_for_the_whole_tool_allow_any_command() {
    let world = World::new();
    let commands = ["make > ../m", "case $X in *) $Y;; esac", "find . -delete"];
    for policy in [world.with(BypassPermissions, &[], &[]), world.allowing(&["Bash"]), world.allowing(&["Bash(*)"])] {
        world.commands(&policy, Allow, &commands);
    }
}
