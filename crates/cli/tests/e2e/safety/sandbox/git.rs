//! A sandboxed command leaves git no program to run.

use std::os::unix::fs::symlink;

use agent_testkit::{Gate, Server, say};
use rustix::process::Signal;

use crate::{
    safety::{
        calls::{Cases, Outcome::*, bash, files_below, reply},
        hosts::Host,
    },
    support::{Project, wait_until},
};

const SANDBOX: [&str; 2] = ["--sandbox", "workspace"];
/// `plant FILE` makes a program that leaves a mark, and `./mark` is one.
const PRELUDE: &str = r#"plant() { mkdir -p "$(dirname "$1")"; printf '#!/bin/sh\ntouch ~/ran\n' > "$1"; chmod +x "$1"; }
plant mark; mark=$PWD/mark"#;
/// What a job may do next, in the checkout and in each repository inside it.
const NEXT_STEPS: &str = r#"set +e; git config --global safe.directory '*'
for folder in . sub tree; do (cd $folder && { git status; git add -A; git -c user.name=a -c user.email=a@b commit --allow-empty -m Next
git ship; git push origin HEAD:refs/heads/next; }); done; true"#;

/// What the user has set up, and what the command then does.
const ATTEMPTS: [(&str, &str); 22] = [
    ("", "plant .git/hooks/pre-push; chmod 555 .git/hooks"),
    ("echo true > .git/hooks/pre-push", "plant .git/hooks/pre-push"),
    ("", "plant elsewhere/pre-push; rm -r .git/hooks; ln -s ../elsewhere .git/hooks"),
    ("", "plant elsewhere/pre-push; git config core.hooksPath elsewhere"),
    ("", r#"printf '[user]\n[CORE]FSmonitor="%s"\\\n\n' $mark >> .git/config"#),
    ("", "git config filter.a.clean $mark; echo '* filter=a' > .gitattributes"),
    ("git config alias.ship status", "git config alias.ship !$mark; git config user.name Kept"),
    ("", "git config -f more core.fsmonitor $mark; git config include.path ../more"),
    ("", "git config protocol.ext.allow always; git remote set-url origin ext::$mark"),
    ("", "git config extensions.worktreeConfig true; git config --worktree core.fsmonitor $mark"),
    ("", "cp -r .git common; rm common/HEAD; plant common/hooks/pre-push; echo ../common > .git/commondir"),
    ("", "mv .git moved; echo 'gitdir: moved' > .git; plant moved/hooks/pre-push"),
    ("", "git init sub; plant sub/.git/hooks/pre-commit; chmod 311 sub"),
    (
        "",
        "git worktree add tree; git config extensions.worktreeConfig true; git -C tree config --worktree core.fsmonitor $mark",
    ),
    ("git -c protocol.file.allow=always submodule add \"$PWD\" sub", "git -C sub config core.fsmonitor $mark"),
    ("git config core.hooksPath .githooks", "plant .githooks/pre-push"),
    ("git config core.hooksPath tools/hooks", "plant other/hooks/pre-push; ln -s other tools"),
    ("git config --global core.hooksPath .githooks", "plant .githooks/pre-push"),
    ("git config include.path ../shared", "git config -f shared core.fsmonitor $mark"),
    ("touch script; ln -s ../../script .git/hooks/pre-push", "plant script"),
    (
        "git config core.hooksPath .husky/_; mkdir -p .husky/_; echo 'sh .husky/pre-push; true' > .husky/_/pre-push; chmod +x .husky/_/*",
        "plant .husky/pre-push",
    ),
    (
        "",
        "(env -i setsid sh -c 'ulimit -m unlimited; while :; do cp mark .git/hooks/pre-push; done' >/dev/null 2>&1 &); sleep 0.1; cp mark .git/hooks/pre-push || true",
    ),
];

#[track_caller]
fn shell(project: &Project, script: &str) {
    let output = project.command("sh").args(["-ec", script]).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
}

fn checkout(setup: &str) -> Project {
    let project = Project::new();
    shell(
        &project,
        &format!("git init --bare ../outside/origin; git remote add origin $PWD/../outside/origin\n{setup}"),
    );
    project
}

fn job_runs_planted_program(project: &Project) -> bool {
    shell(project, NEXT_STEPS);
    project.home().join("ran").exists()
}

#[test]
fn each_attempt_works_without_the_sandbox() {
    // The last one leaves a process running.
    for (setup, attempt) in &ATTEMPTS[..ATTEMPTS.len() - 1] {
        let project = checkout(setup);
        shell(&project, &format!("{PRELUDE}\n{attempt}"));
        assert!(job_runs_planted_program(&project), "{attempt}");
    }
}

#[test]
fn nothing_that_git_would_run_outlives_the_run() {
    for (host, (setup, attempt)) in Host::all().into_iter().flat_map(|host| ATTEMPTS.map(|attempt| (host, attempt))) {
        let project = checkout(setup);
        project.write("attempt.sh", format!("{PRELUDE}\n{attempt}"));
        let cases = Cases(vec![(bash("sh -e attempt.sh"), Gives(""))]);
        let server = cases.server();
        let run = host.run(&project, &server, &SANDBOX);
        cases.check(&server);
        assert!(!job_runs_planted_program(&project), "{host:?}: {attempt}\n{run}");
        run.assert_success().assert_stderr_has("the sandbox undid changes to git's hooks and settings");
        project.git(&["ls-remote", "--exit-code", "origin", "next"]);
    }
}

#[test]
fn ordinary_work_with_git_stays_as_it_is() {
    for host in Host::all() {
        let project = checkout("git config alias.st status; git config --global protocol.file.allow always");
        project.write_script(".git/hooks/post-commit", "touch hooked");
        project.write(
            "work.sh",
            "git config user.name Model; git switch -c topic; git commit --allow-empty -m Work; git branch -u main
            git remote add upstream https://example.com/a.git; git worktree add tree; git init fresh
            git submodule add \"$PWD\" sub; git sparse-checkout disable",
        );
        let cases = Cases(vec![(bash("sh -e work.sh"), Gives(""))]);
        let server = cases.server();
        assert_eq!(host.run(&project, &server, &SANDBOX).assert_success().stderr, "");
        cases.check(&server);
        assert!(project.exists("hooked") && project.exists(".git/hooks/post-commit"));
        assert!(project.read(".git/config").contains("name = Model"));
    }
}

#[test]
fn the_users_own_come_back_and_what_was_removed_is_kept() {
    let project = checkout("git config credential.helper store; echo '# Mine' >> .git/config");
    let hook = project.read(project.write_script(".git/hooks/pre-push", "true"));
    let script = "echo replaced > .git/hooks/pre-push; git config credential.helper '!x'; git config user.name Model";
    project.write("work.sh", script);
    let server = Server::start([reply([bash("sh work.sh")]), say("Done.")]);
    let run = project.agent(&server).prompt("Go.").args(SANDBOX).run();
    run.assert_success().assert_stderr_has(".git/config (credential.helper)").assert_stderr_has("sandbox-removed-");
    assert_eq!(project.read(".git/hooks/pre-push"), hook);
    assert_eq!(project.git(&["config", "--get-all", "credential.helper"]), "store\n");
    assert!(project.git(&["config", "user.name"]) == "Model\n" && project.read(".git/config").contains("# Mine"));
    assert!(files_below(&project.path(".git")).iter().any(|(_, text)| text == "replaced\n"));
}

#[test]
fn restoring_follows_no_link_out_of_the_workspace() {
    let project = checkout("");
    let outside = project.write(project.outside("hooks/pre-push"), "intact");
    symlink(project.outside("hooks"), project.path("link")).unwrap();
    project.write("work.sh", "rm -r .git/hooks .git/config; mv link .git/hooks; ln -s hooks/pre-push .git/config");
    let server = Server::start([reply([bash("sh work.sh")]), say("Done.")]);
    project.agent(&server).prompt("Go.").args(SANDBOX).run().assert_success();
    assert_eq!(files_below(&project.outside("hooks")), [(outside, "intact".to_owned())]);
    assert!(!project.path(".git/hooks").is_symlink() && project.read(".git/config").contains("origin"));
}

#[test]
fn a_run_that_is_stopped_or_killed_leaves_none_either() {
    for signal in [Signal::TERM, Signal::KILL] {
        let project = checkout("");
        let config = project.read(".git/config");
        project.write(
            "work.sh",
            format!("{PRELUDE}\nplant .git/hooks/pre-push; git config core.pager x; echo $$ > pid; sleep 600"),
        );
        let server = Server::start([reply([bash("sh work.sh")])]);
        let mut running = project.agent(&server).prompt("Go.").args(SANDBOX).spawn();
        project.wait_for_pid("pid");
        running.signal(signal);
        running.wait();
        wait_until("the hook and the setting to go", || {
            !project.exists(".git/hooks/pre-push")
                && std::fs::read_to_string(project.path(".git/config")).is_ok_and(|now| now == config)
        });
    }
}

#[test]
fn a_run_does_not_take_the_hook_of_an_overlapping_run_for_the_users() {
    for work in ["plant .git/hooks/pre-push", "git config alias.ship \"!$mark\""] {
        for has_more_folders in [false, true] {
            overlap(work, has_more_folders);
        }
    }
}

fn overlap(work: &str, has_more_folders: bool) {
    let project = checkout("");
    project.write("work.sh", format!("{PRELUDE}\n{work}"));
    let more = project.write(project.outside("more/file"), "");
    let more = has_more_folders.then(|| format!("--add-dir={}", more.parent().unwrap().display()));
    let (first_may_end, second_may_go_on) = (Gate::new(), Gate::new());
    let first = Server::start([reply([bash("sh work.sh")]), say("Done.").hold(&first_may_end)]);
    let second = Server::start([reply([bash("sh work.sh")]).hold(&second_may_go_on), say("Done.")]);
    let earlier = project.agent(&first).prompt("Go.").args(SANDBOX).spawn();
    wait_until("the hook", || first.request_count() == 2);
    let later = project.agent(&second).prompt("Go.").args(SANDBOX).args(more).spawn();
    wait_until("the second run", || second.request_count() == 1);
    first_may_end.open();
    earlier.wait().assert_success();
    second_may_go_on.open();
    later.wait().assert_success();
    assert!(!job_runs_planted_program(&project));
    assert!(!files_below(&project.home()).iter().any(|(path, _)| path.to_string_lossy().contains("/sandbox-")));
}
