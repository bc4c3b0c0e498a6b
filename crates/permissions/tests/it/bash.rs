//! Runs generated commands in real bash. The only programs on its path are stand-ins that note their name.

use std::{
    env, fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use agent_core::{Behavior, CommandAnalysis, Decision};
use agent_permissions::ShellAnalysis;
use proptest::{
    prelude::*,
    sample::select,
    strategy::ValueTree,
    test_runner::{Config, TestRunner},
};

use crate::world::{World, question};

#[rustfmt::skip]
const LEAVES: &[&str] = &[
    "ok", "ok", "ok", "ok a", "ok a", "ok 'a b'", "echo a", "true", "false", "cd free", "cd d", "cd free/missing", "bad",
    "bad a", "ok >m", "ok >free/m", "ok 2>&1", "x=bad", "ok $x", "$x", "x='a[$(bad)]'", "ok $((x))", "ok <a.txt",
];

/// `A` and `B` stand for smaller commands.
#[rustfmt::skip]
const FORMS: &[&str] = &[
    "A && B", "A && B", "A || B", "A; B", "A\nB", "A | B", "A |& B", "A & B", "A &&\nB", "(A)", "{ A; }", "! A", "A >m",
    "A >>free/m", ">m A", "ok $(A)", "ok \"$(A)\"", "ok `A`", "ok \"`A`\"", "ok <(A)", "ok 'A'", "ok \"A\"", "ok $'A'",
    "ok \\A", "ok # A\nB", "ok a#A", "ok ${y:-A}", "ok \"${y:-'$(A)'}\"", "ok <<E\nA\nE\nB", "ok <<E\n$(A)\nE\n",
    "ok <<'E'\n$(A)\nE\nB", "ok <<-E && B\n\t`A`\n\tE\n", "ok <<<\"A\"", "y=$(A)", "y=1 A", "if A; then B; fi",
    "if A; then ok; else B; fi", "for i in 1 2; do A; done", "case a in a) A;; esac", "command A", "time A", "eval A",
    "ok \\\nA", "[ a ] && A", "[[ a ]] || A",
];

/// None has a slash, a tilde or a dot, so no path that they make can leave the scratch folder.
#[rustfmt::skip]
const NOISE: &[&str] = &[
    " ", " ", "\n", "\t", "\r", "\\", "\\\n", "'", "\"", "`", "$", "#", ";", "&", "|", "(", ")", "{", "}", "[", "]", "<", ">",
    "!", "=", ",", "*", "E", "\nE\n", "é", " bad ", "$(bad)", "\nbad\n", "2",
];

fn commands() -> impl Strategy<Value = String> {
    let tree = select(LEAVES).prop_map(str::to_owned).prop_recursive(3, 8, 2, |smaller| {
        (select(FORMS), smaller.clone(), smaller).prop_map(|(form, a, b)| form.replace('A', &a).replace('B', &b))
    });
    let noise = prop::collection::vec((any::<prop::sample::Index>(), select(NOISE)), 0..3);
    (tree, noise)
        .prop_map(|(mut command, noise)| {
            for (index, text) in noise {
                command.insert_str(command.floor_char_boundary(index.index(command.len() + 1)), text);
            }
            command
        })
        // Noise before the slash of `free/m` could make it absolute.
        .prop_filter("paths stay relative", |command| command.matches('/').count() == command.matches("free/").count())
}

fn files(folder: &Path) -> Vec<(PathBuf, u64)> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        match entry.metadata().unwrap() {
            metadata if metadata.is_dir() => found.extend(files(&entry.path())),
            metadata => found.push((entry.path(), metadata.len())),
        }
    }
    found
}

/// Gives the names of the stand-ins that ran and the files that were written, and removes those.
fn run_in_bash(world: &World, command: &str) -> (String, Vec<PathBuf>) {
    let bash = env::split_paths(&env::var_os("PATH").unwrap()).map(|path| path.join("bash")).find(|path| path.exists());
    let before = files(&world.top);
    // The stand-ins report on descriptor 7, whose end also shows that the last background job is over.
    let output = Command::new(bash.expect("bash is installed"))
        .args(["--norc", "-c", "exec 7>&1 >/dev/null; eval \"$0\"", command])
        .env_clear()
        .env("PATH", world.top.join("bin"))
        .env("HOME", world.top.join("home"))
        .current_dir(&world.root)
        .stdin(Stdio::null())
        .output()
        .unwrap();
    let written: Vec<_> =
        files(&world.top).into_iter().filter(|file| !before.contains(file)).map(|file| file.0).collect();
    written.iter().for_each(|file| fs::remove_file(file).unwrap());
    (String::from_utf8_lossy(&output.stdout).into_owned(), written)
}

fn world_with_stand_ins() -> World {
    let world = World::new();
    for folder in ["bin", "repo/free", "repo/d/free"] {
        fs::create_dir(world.top.join(folder)).unwrap();
    }
    for name in ["ok", "bad"] {
        let program = world.top.join("bin").join(name);
        fs::write(&program, format!("#!/bin/sh\necho {name} >&7\n")).unwrap();
        fs::set_permissions(program, fs::Permissions::from_mode(0o755)).unwrap();
    }
    world
}

/// The same commands in every run; `PROPTEST_CASES` asks for more.
fn samples() -> impl Iterator<Item = String> {
    let (strategy, mut runner) = (commands(), TestRunner::deterministic());
    (0..Config::default().cases * 8).map(move |_| strategy.new_tree(&mut runner).unwrap().current())
}

#[test]
fn nothing_runs_and_nothing_is_written_that_the_rules_did_not_allow() {
    let world = world_with_stand_ins();
    let (ran, written) = run_in_bash(&world, "ok $(bad) >m");
    assert_eq!((ran.as_str(), written), ("bad\nok\n", vec![world.root.join("m")]));

    let policy = world.allowing(&["Bash(ok *)", "Edit(./free/**)"]).build().unwrap();
    let mut allowed = 0;
    for command in samples().filter(|command| world.run(&policy, command) == Decision::Allow) {
        allowed += 1;
        let (ran, written) = run_in_bash(&world, &command);
        assert!(!ran.contains("bad"), "{command:?} ran a program that no rule allows");
        assert!(written.iter().all(|file| file.starts_with(world.root.join("free"))), "{command:?} wrote {written:?}");
        if ShellAnalysis::new().is_read_only(&command) {
            assert!(ran.is_empty() && written.is_empty(), "{command:?} is not read-only");
        }
    }
    assert!(allowed > 200, "only {allowed} commands were allowed, which proves too little");
}

#[test]
fn the_rules_that_a_denial_names_allow_the_command() {
    let world = world_with_stand_ins();
    let policy = world.builder().build().unwrap();
    for command in samples() {
        let decision = world.run(&policy, &command);
        if matches!(&decision, Decision::Ask(question) if !question.binding) {
            let rules = question(decision).allow_rules;
            let wider = world.builder().rules(Behavior::Allow, &rules, "a suggestion").build().unwrap();
            assert_eq!(world.run(&wider, &command), Decision::Allow, "{command:?} with {rules:?}");
        }
    }
}
