use std::time::Duration;

use agent_context::Context;
use agent_core::ContextSource;
use agent_process::Launcher;

use crate::support::*;

fn repository() -> World {
    let world = World::with(&[("home/.gitconfig", "[user]\n\tname = Ada L\n\temail = ada@example.com\n")]);
    world.sh(
        "git init -qb main; for n in 1 2 3 4 5 6; do echo $n > file; git add file; git commit -qm \"step $n\"; done",
    );
    world
}

async fn snapshot(world: &World, root: &str) -> String {
    world.context(world.layout_at(root)).gather(&world.scope).await.system.snapshot
}

/// A context whose `git` is this script.
fn with_stand_in(world: &World, script: &str) -> Context {
    world.write("script", format!("#!/bin/sh\n{script}\n"));
    // A child makes the copy, so that no other test's fork holds the program open for writing.
    world.sh("mkdir ../bin; cp ../script ../bin/git; chmod +x ../bin/git");
    Context::new(world.layout(), Launcher::new([("PATH", format!("{}:/usr/bin:/bin", world.path("bin").display()))]))
}

#[tokio::test]
async fn tells_branch_user_status_and_five_commits() {
    let world = repository();
    world.sh("git checkout -qb topic; git pack-refs --all; echo more >> file; touch HEAD né");
    let text = snapshot(&world, "project").await;
    assert_has(
        &text,
        &["Branch: topic\nMain branch: main\nUser: Ada L\nStatus:\n M file\n?? HEAD\n?? né\n", "step 6", "step 2"],
    );
    assert!(!text.contains("step 1"));
}

#[tokio::test]
async fn works_in_a_subfolder_a_worktree_and_an_empty_repository() {
    let world = repository();
    world.sh("mkdir sub; git worktree add -q --detach ../linked; git init -qb trunk ../empty; git config user.name 'A \"B\" C'");
    assert_has(&snapshot(&world, "project/sub").await, &["Repository (", "Status: clean", "User: A \"B\" C"]);
    assert_has(&snapshot(&world, "linked").await, &["detached", "Main branch: main", "Status: clean", "step 6"]);
    assert_has(&snapshot(&world, "empty").await, &["Branch: trunk", "Status: clean"]);
    assert_eq!(world.notices(), "");
}

#[tokio::test]
async fn a_long_status_is_cut() {
    let world = repository();
    (0..400).for_each(|number| world.write(&format!("project/untracked-{number}"), ""));
    let text = snapshot(&world, "project").await;
    assert!(text.len() < 2_700);
    assert_has(&text, &["[cut;", "step 6"]);
}

#[tokio::test]
async fn no_configured_program_runs_and_the_index_is_left_alone() {
    let settings = [
        "git config core.fsmonitor \"$run\"",
        "git config filter.x.clean \"$run\"; git config filter.x.required true",
        "git config filter.x.process \"$run\"",
        "git config --global filter.x.clean \"$run\"",
        "git config -f .git/more filter.x.clean \"$run\"; git config include.path more",
        "git config extensions.worktreeConfig true; git config --worktree filter.x.clean \"$run\"",
        "echo '* filter=a=b' > .git/info/attributes; git config filter.a=b.clean \"$run\"",
        "mkdir -p .git/hooks; cp \"$run\" .git/hooks/post-index-change",
        "git init -q sub; (cd sub; echo '* filter=y' > .gitattributes; git add .; git commit -qm sub); git add sub
         (cd sub; git config filter.y.clean \"$run\"; touch -t 200101010000 .gitattributes)",
        "git cat-file commit HEAD | awk '/^$/ { print \"gpgsig -----BEGIN PGP SIGNATURE-----\" } 1' > ../signed
         git update-ref HEAD $(git hash-object -wt commit ../signed)
         git config log.showSignature true; git config gpg.program \"$run\"",
    ];
    for setting in settings {
        let world = repository();
        world.write("script", format!("#!/bin/sh\ntouch '{}'\n", world.path("ran").display()));
        world.sh(&format!(
            "run=$(dirname \"$PWD\")/run; cp ../script \"$run\"; chmod +x \"$run\"
             echo '* filter=x' > .gitattributes\n{setting}\ntouch -t 200101010000 file; rm -f ../ran"
        ));
        let index = std::fs::read(world.path("project/.git/index")).unwrap();
        let text = snapshot(&world, "project").await;
        assert!(!world.path("ran").exists(), "{setting}");
        assert_eq!(std::fs::read(world.path("project/.git/index")).unwrap(), index);
        assert_has(&text, &["step 6", if setting.contains("a=b") { "Status: unknown" } else { "?? .gitattributes" }]);

        world.sh("git status || true; git log -1 || true");
        assert!(world.path("ran").exists(), "plain git does not run it either: {setting}");
    }
}

#[tokio::test]
async fn git_is_not_started_outside_a_repository() {
    let world = World::new();
    let context = with_stand_in(&world, "touch \"$0.ran\"");
    assert!(!context.gather(&world.scope).await.system.snapshot.contains("Git"));
    assert!(!world.path("bin/git.ran").exists());
}

#[tokio::test]
async fn a_slow_or_missing_git_gives_a_partial_snapshot() {
    let world = repository();
    let slow = with_stand_in(&world, "exec sleep 600").git_deadline(Duration::from_secs(3));
    assert_has(&slow.gather(&world.scope).await.system.snapshot, &["Branch: main", "Status: unknown"]);
    assert_has(&world.notices(), &["partial"]);

    let missing =
        Context::new(world.layout(), Launcher::new([("PATH", world.path("home"))])).git_deadline(Duration::MAX);
    assert_has(&missing.gather(&world.scope).await.system.snapshot, &["Branch: main", "Status: unknown"]);
    assert_eq!(world.notices(), "");
}
