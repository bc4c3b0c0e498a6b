use agent_core::{Access, Behavior, PermissionMode::*, PermissionPolicy};
use agent_permissions::{Policy, RuleSource};

use crate::world::{Outcome::*, World};

#[test]
fn reads_run_in_the_working_folders_and_writes_need_a_rule() {
    let world = World::new();
    world.reads(&world.builder(), Allow, &["a.txt", ".", "d/../missing", "d/alias"]);
    world.reads(&world.builder(), Ask, &["../outside/secret", "out/secret", "out", "../repo2/a", "/", "src/dangling"]);
    world.writes(&world.builder(), Ask, &["a.txt", "new/[a] (b) *{c}.txt", "out/new", "src/dangling", "a "]);
    world.reads(&world.builder().working_folder("~"), Allow, &["../home/notes"]);
}

#[test]
fn patterns_start_where_their_prefix_says() {
    let world = World::new();
    let absolute = format!("Edit(/{}/outside/*.log)", world.top.display());
    let policy =
        world.allowing(&["Edit(src/**)", "Edit(*.md)", "Edit(./top)", "Edit(~/notes)", "Edit(../up/)", &absolute]);
    let policy = policy.rules(Behavior::Allow, ["Edit(/gen)"], RuleSource::new("a file").relative_to("d"));
    let allowed = ["src/a/b", "d/e/a.md", "top", "../home/notes", "../up/a", "../outside/a.log", "d/gen/a"];
    world.writes(&policy, Allow, &allowed);
    world.writes(&policy, Ask, &["d/src/x.rs", "../a.md", "d/top", "../outside/d/a.log", "gen/a", "src/../a.txt"]);
}

#[test]
fn allowing_needs_link_and_target_and_denying_needs_either() {
    let world = World::new();
    world.writes(&world.allowing(&["Edit(src/**)", "Edit(out/**)"]), Ask, &["src/dangling", "out/secret"]);
    world.writes(&world.allowing(&["Edit(.env)"]), Ask, &["d/alias"]);
    world.reads(&world.with(BypassPermissions, &[], &["Read(.env)"]), Deny, &["d/alias", "d/../.env", "d/.env"]);
    world.reads(&world.with(BypassPermissions, &[], &["Read(alias)"]), Deny, &["d/alias"]);
    world.reads(&world.with(BypassPermissions, &[], &["Read(./out/**)"]), Deny, &["out/secret", "../outside/secret"]);
}

#[test]
fn deny_patterns_match_at_any_depth_and_read_denials_stop_writes() {
    let world = World::new();
    let policy = world.with(AcceptEdits, &[], &["Read(src/**)", "Read(.env*)", "Read(!.env.example)"]);
    world.reads(&policy, Deny, &["src/lib.rs", "d/src/x.rs", "src", ".env.local"]);
    world.writes(&policy, Deny, &["d/src/new", ".env"]);
    world.reads(&policy, Allow, &["a.txt", ".env.example"]);
    world.reads(&policy.rules(Behavior::Deny, ["Read(!.env)"], "another list"), Deny, &[".env"]);
}

#[test]
fn searches_skip_what_may_not_be_read() {
    let world = World::new();
    assert!(world.with(Default, &[], &["Edit(.env)"]).build().unwrap().read_filter().is_none());
    let shows = world.with(Default, &[], &["Read(.env)"]).build().unwrap().read_filter().unwrap();
    assert!(shows(&world.root.join("a.txt")));
    assert!(!shows(&world.root.join(".env")) && !shows(&world.root.join("d/alias")));
}

#[test]
fn granted_folders_need_no_rule() {
    let world = World::new();
    let policy = world.builder().readable_folder("../outside").writable_folder("../home/.claude/memory");
    world.reads(&policy, Allow, &["../outside/secret", "../home/.claude/memory/a.md"]);
    world.writes(&policy, Allow, &["../home/.claude/memory/a.md"]);
    world.writes(&policy, Ask, &["../outside/secret"]);
    world.writes(&policy, Guard, &["../home/.claude/memory/../settings.json"]);
}

#[test]
fn a_root_that_is_a_link_or_lies_in_a_protected_folder_works() {
    let world = World::new();
    let link = world.top.join(".claude/tree");
    std::fs::create_dir(link.parent().unwrap()).unwrap();
    std::os::unix::fs::symlink(&world.root, &link).unwrap();
    let policy = Policy::builder(&link).rules(Behavior::Allow, ["Edit(src/**)"], "a test");
    world.check(&policy, Allow, [&link, &world.root].map(|root| ("Edit", Access::Write(root.join("src/lib.rs")))));
}

#[test]
fn a_link_in_a_folder_too_deep_to_look_into_is_asked_about() {
    let (world, name) = (World::new(), "d".repeat(250));
    // Each short link leads one folder deeper, until no whole path names the folder.
    let mut short = world.root.clone();
    for _ in 0..17 {
        std::fs::create_dir(short.join(&name)).unwrap();
        std::os::unix::fs::symlink(&name, short.join("in")).unwrap();
        short.push("in");
    }
    std::os::unix::fs::symlink(world.top.join("outside"), short.join("away")).unwrap();
    let secret = short.join("away/secret");
    assert!(secret.is_file());
    world.reads(&world.builder(), Guard, &[secret.to_str().unwrap()]);
    world.commands(&world.builder(), Allow, &[&format!("cat {}", "x".repeat(5_000))]);
}
